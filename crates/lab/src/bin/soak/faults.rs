//! The faults, each followed by a check that the server has come through it.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use keelgate_lab::{Client, Metrics, Protocol, Reply, StsFault};

use crate::ledger::Failure;
use crate::rig::{POLICY_FILE, Rig, der, policy, write_certificate};
use crate::tokens::{BARRED_USER, USER};
use crate::traffic::{Outcome, Worker};
use crate::upstream::Health;
use crate::{expiry, oidc, remote};

pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
pub(crate) const OUTAGE: Duration = Duration::from_secs(2);
const CUTS: usize = 4;
const RELOADS_WHILE_BLOCKED: usize = 3;

type Fault = fn(&Rig) -> bool;

/// Each says whether the server recovered.
const FAULTS: [(&str, Fault); 21] = [
    ("good Policy", reload_policy),
    ("STS unavailable", |rig| break_sts(rig, StsFault::Unavailable)),
    ("rules expiring", expiry::outlive_rules),
    ("issuer down", |rig| oidc::break_issuer(rig, Reply::raw(503, ""))),
    ("remote webhook failing", |rig| remote::break_remote(rig, Reply::raw(500, ""))),
    ("upstream down", |rig| break_upstream(rig, Health::Down)),
    ("broken Policy", break_policy),
    ("new certificate", rotate_certificate),
    ("OIDC token expiring", oidc::outlive_token),
    ("remote webhook denying", |rig| remote::break_remote(rig, Reply::Deny)),
    ("STS throttling", |rig| break_sts(rig, StsFault::Throttle)),
    ("upstream stalled", |rig| break_upstream(rig, Health::Stalled)),
    ("blocked log", block_log),
    ("STS garbled", |rig| break_sts(rig, StsFault::Reply(200, "<html>Welcome</html>".into()))),
    ("issuer garbled", |rig| oidc::break_issuer(rig, Reply::raw(200, "<html>Welcome</html>"))),
    ("remote webhook stalled", |rig| remote::break_remote(rig, Reply::Hang)),
    ("first IAM token shown", expiry::show_first_iam_token),
    ("remote webhook garbled", |rig| remote::break_remote(rig, Reply::raw(200, "<html>Welcome</html>"))),
    ("upstream hanging up", |rig| break_upstream(rig, Health::HangingUp)),
    ("Policy cut and written in place", cut_policy),
    ("audit log rotated", rotate_audit_log),
];

pub(crate) fn inflict(rig: &Rig, turn: usize) {
    let (name, fault) = FAULTS[turn % FAULTS.len()];
    rig.ledger.count(format_args!("fault: {name}"));
    if !fault(rig) {
        rig.ledger.fail(Failure::NoRecovery, name);
    }
}

pub(crate) fn comes_true(mut look: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !look() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        sleep(Duration::from_millis(50));
    }
    true
}

pub(crate) fn reload_policy(rig: &Rig) -> bool {
    let (version, worker) = (rig.version.load(SeqCst) + 1, Worker::new(rig, Protocol::Http1));
    rig.scratch.write(POLICY_FILE, policy(version));
    let is_in_force =
        comes_true(|| matches!(worker.review(USER, &format!("closed-{version}"), "pods"), Outcome::Refused));
    rig.version.fetch_add(is_in_force.into(), SeqCst);
    is_in_force
}

/// The file stays broken until the next good one, and the traffic shows that the last good one holds.
fn break_policy(rig: &Rig) -> bool {
    let failures = || Metrics::scrape(&rig.monitor).reloads("failure");
    let (before, good) = (failures(), policy(0));
    let broken = [
        String::new(),
        format!("{good}- ["),
        good.replace("Deny", "Dney"),
        good.replace("request.user", "request.usr"),
    ];
    rig.scratch.write(POLICY_FILE, &broken[fastrand::usize(..broken.len())]);
    comes_true(|| failures() > before)
}

/// Leaves the file as a writer would that has paused. Whatever the server makes of it, nothing refused may get through.
fn cut_policy(rig: &Rig) -> bool {
    let whole = policy(rig.version.load(SeqCst));
    let line_ends: Vec<_> = whole.match_indices('\n').map(|(index, _)| index).collect();
    let (worker, closed) = (Worker::new(rig, Protocol::Http1), rig.latest_closed_namespace());
    let verdicts = || {
        let metrics = Metrics::scrape(&rig.monitor);
        [("held or invalid", metrics.reloads("failure")), ("applied", metrics.reloads("success"))]
    };
    let is_held = || Metrics::scrape(&rig.monitor).sum("keelgate_reload_held", &[("part", "authorization")]) > 0.0;
    rig.cut_epoch.fetch_add(1, SeqCst);
    let mut was_noticed = true;
    for turn in 0..CUTS {
        // Every other cut is at the end of a line, where what is left is most often valid.
        let length =
            if turn % 2 == 0 { fastrand::usize(..whole.len()) } else { line_ends[fastrand::usize(..line_ends.len())] };
        let (path, before) = (rig.scratch.path(POLICY_FILE), verdicts());
        if rig.scratch.read(POLICY_FILE).as_bytes() == &whole.as_bytes()[..length] {
            continue;
        }
        fs::write(path, &whole.as_bytes()[..length]).expect("write the Policy in place");
        was_noticed &= comes_true(|| {
            let verdict = verdicts().into_iter().zip(before).find(|(now, before)| now != before);
            verdict.inspect(|((name, _), _)| rig.ledger.count(format_args!("cut Policy: {name}"))).is_some()
        });
        for (user, namespace, resource) in
            [(BARRED_USER, "shop", "pods"), (USER, "shop", "secrets"), (USER, &closed, "pods")]
        {
            if matches!(worker.review(user, namespace, resource), Outcome::Allowed | Outcome::NoOpinion) {
                rig.ledger
                    .fail(Failure::WrongAllow, format_args!("the Policy cut at byte {length} let {user} through"));
            }
        }
    }
    if is_held() {
        rig.ledger.count("cut Policy: held until the rename");
    }
    // A cut form may refuse everything, so only an allow shows that the whole one is back.
    let is_back = reload_policy(rig) && comes_true(|| matches!(worker.review(USER, "shop", "pods"), Outcome::Allowed));
    rig.cut_epoch.fetch_add(1, SeqCst);
    was_noticed && is_back && comes_true(|| !is_held())
}

/// Each reload has a line to log. The traffic has no excuse to fail meanwhile, and the lines must arrive afterwards.
fn block_log(rig: &Rig) -> bool {
    rig.log.block();
    let logged = rig.server.log().lines().count();
    let has_followed = (0..RELOADS_WHILE_BLOCKED).all(|_| reload_policy(rig));
    // So does a request without TLS, on the threads that serve requests.
    let _ = Client::plain(&format!("http://{}", rig.gateway)).send("GET", "/", "");
    let is_healthy = rig.monitor.send("GET", "/healthz", "").is_ok_and(|response| response.status == 200);
    rig.log.unblock();
    has_followed && is_healthy && comes_true(|| rig.server.log().lines().count() >= logged + RELOADS_WHILE_BLOCKED)
}

fn rotate_certificate(rig: &Rig) -> bool {
    let credential = rig.ca.server();
    // A key that does not fit its certificate must leave the old pair in use.
    rig.scratch.write("tls.key", &credential.key);
    sleep(Duration::from_millis(500));
    write_certificate(&rig.scratch, &credential);
    let shown = |address: &str| {
        let mut stream = rig.connect(address, "http/1.1").ok()?;
        stream.conn.complete_io(&mut stream.sock).ok()?;
        stream.conn.peer_certificates()?.first().cloned()
    };
    comes_true(|| [&rig.webhook, &rig.gateway].iter().all(|it| shown(it) == Some(der(&credential.certificate))))
}

fn rotate_audit_log(rig: &Rig) -> bool {
    let path = rig.scratch.path("audit.jsonl");
    let was_there = fs::remove_file(&path).is_ok();
    rig.server.signal("HUP");
    was_there && comes_true(|| fs::metadata(&path).is_ok_and(|file| file.len() > 0))
}

fn break_sts(rig: &Rig, fault: StsFault) -> bool {
    let begin = || {
        rig.sts.fault(Some(fault));
        rig.signer.renew();
    };
    outage(rig, begin, || rig.sts.fault(None))
}

fn break_upstream(rig: &Rig, health: Health) -> bool {
    outage(rig, || rig.upstream.restart(health), || rig.upstream.restart(Health::Up))
}

fn outage(rig: &Rig, begin: impl FnOnce(), end: impl FnOnce()) -> bool {
    rig.epoch.fetch_add(1, SeqCst);
    begin();
    sleep(OUTAGE);
    end();
    let (worker, tokens) = (Worker::new(rig, Protocol::Http1), rig.signer.latest());
    let has_recovered = comes_true(|| {
        matches!((worker.authenticate(&tokens.good), worker.pass(&tokens.good)), (Outcome::Allowed, Outcome::Allowed))
    });
    rig.epoch.fetch_add(1, SeqCst);
    has_recovered
}
