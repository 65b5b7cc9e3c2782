//! The faults, each followed by a check that the server has come through it.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use keelgate_lab::{Metrics, Protocol, StsFault};

use crate::ledger::Failure;
use crate::rig::{POLICY_FILE, Rig, der, policy, write_certificate};
use crate::tokens::USER;
use crate::traffic::{Outcome, Worker};
use crate::upstream::Health;

pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
const OUTAGE: Duration = Duration::from_secs(2);

type Fault = fn(&Rig) -> bool;

/// Each says whether the server recovered.
const FAULTS: [(&str, Fault); 12] = [
    ("good Policy", reload_policy),
    ("STS unavailable", |rig| break_sts(rig, StsFault::Unavailable)),
    ("upstream down", |rig| break_upstream(rig, Health::Down)),
    ("broken Policy", break_policy),
    ("new certificate", rotate_certificate),
    ("STS throttling", |rig| break_sts(rig, StsFault::Throttle)),
    ("upstream stalled", |rig| break_upstream(rig, Health::Stalled)),
    ("good Policy", reload_policy),
    ("STS garbled", |rig| break_sts(rig, StsFault::Reply(200, "<html>Welcome</html>".into()))),
    ("upstream hanging up", |rig| break_upstream(rig, Health::HangingUp)),
    ("broken Policy", break_policy),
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

fn reload_policy(rig: &Rig) -> bool {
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
        good.split_at(good.len() / 2).0.to_owned(),
        good.replace("Deny", "Dney"),
        good.replace("request.user", "request.usr"),
    ];
    rig.scratch.write(POLICY_FILE, &broken[fastrand::usize(..broken.len())]);
    comes_true(|| failures() > before)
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
