//! Keeps one `keelgate serve` under load, as webhook and gateway, while one fault follows another.
//!
//! Its checks hang on time and on Linux's `/proc`, so it is a program and not a test. `scripts/soak` runs it.

#![allow(clippy::expect_used, clippy::indexing_slicing, reason = "a soak that cannot be set up must fail")]

mod expiry;
mod faults;
mod leavers;
mod ledger;
mod oidc;
mod remote;
mod rig;
mod tokens;
mod traffic;
mod upstream;
mod usage;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use keelgate_lab::{Metrics, Protocol, wait_for};

use crate::ledger::Failure;
use crate::rig::Rig;

/// Any shorter, and a round of faults would not fit.
const MIN_SECONDS: u64 = 120;
const WORKERS: [Protocol; 4] = [Protocol::Http1, Protocol::Http2, Protocol::Http1, Protocol::Http2];
const REQUEST_INTERVAL: Duration = Duration::from_millis(80);
const LEAVER_INTERVAL: Duration = Duration::from_millis(200);
const FAULT_INTERVAL: Duration = Duration::from_millis(1500);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(500);

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [binary, seconds] = &arguments[..] else { return Err("usage: soak BINARY SECONDS".into()) };
    let seconds = seconds.parse().ok().filter(|seconds| *seconds >= MIN_SECONDS);
    let length = Duration::from_secs(seconds.ok_or(format!("a soak takes at least {MIN_SECONDS} seconds"))?);
    let mut rig = Rig::start(&Path::new(binary).canonicalize()?);

    let samples = run(&rig, Instant::now() + length);
    usage::judge(&samples, &rig.ledger);
    check_the_end(&mut rig);
    Ok(if rig.ledger.report() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run(rig: &Rig, end: Instant) -> Vec<usage::Sample> {
    let mut samples = Vec::new();
    thread::scope(|scope| {
        for protocol in WORKERS {
            let worker = traffic::Worker::new(rig, protocol);
            scope.spawn(move || repeat(end, REQUEST_INTERVAL, |_| worker.ask()));
        }
        scope.spawn(|| repeat(end, LEAVER_INTERVAL, |turn| leavers::come_and_go(rig, turn)));
        scope.spawn(|| repeat(end, FAULT_INTERVAL, |turn| faults::inflict(rig, turn)));
        repeat(end, SAMPLE_INTERVAL, |_| samples.extend(usage::Sample::of(rig.server.id())));
    });
    samples
}

/// Starts a turn at most once an `interval`, and does not catch up after a slow one.
fn repeat(end: Instant, interval: Duration, mut work: impl FnMut(usize)) {
    for turn in (0..).take_while(|_| Instant::now() < end) {
        let started = Instant::now();
        work(turn);
        thread::sleep(interval.saturating_sub(started.elapsed()));
    }
}

fn check_the_end(rig: &mut Rig) {
    if rig.server.status().is_none() {
        let open_streams = || Metrics::scrape(&rig.monitor).sum("keelgate_gateway_open_streams", &[]);
        if !faults::comes_true(|| open_streams() == 0.0 && rig.upstream.open_streams() == 0) {
            rig.ledger.fail(Failure::Growth, "a stream outlived its client");
        }
        rig.server.signal("TERM");
    }
    let status = wait_for("the server to exit", || rig.server.status());
    let log = rig.server.log();
    let panic = log.lines().find(|line| line.contains("panicked"));
    if !status.success() || panic.is_some() {
        rig.ledger.fail(Failure::Crash, panic.map_or(status.to_string(), str::to_owned));
    }
}
