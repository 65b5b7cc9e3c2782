//! The server's memory and open files over time.

use std::fs;

use crate::ledger::{Failure, Ledger};

/// The run is cut into this many periods. The first is the warm-up, and the last is held against the second.
const PERIODS: usize = 5;
/// Room for the allocator, and for the cache of IAM tokens, which fills for the first 22.5 minutes.
const MEMORY_SLACK_KIB: usize = 2048;
/// The number of idle upstream connections varies with how many requests happened to overlap.
const FILE_SLACK: usize = 6;

pub(crate) struct Sample {
    memory_kib: usize,
    files: usize,
}

impl Sample {
    /// None once the process has ended.
    pub(crate) fn of(process: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        // The binary's own pages come and go with the page cache, so only anonymous memory counts.
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
        let files = fs::read_dir(format!("/proc/{process}/fd")).ok()?.count();
        Some(Self { memory_kib: memory.trim().parse().ok()?, files })
    }
}

pub(crate) fn judge(samples: &[Sample], ledger: &Ledger) {
    if samples.len() < PERIODS {
        return ledger.fail(Failure::Crash, "the server's use of memory and files could not be read");
    }
    let compare = |name: &str, slack: usize, read: fn(&Sample) -> usize| {
        let periods = samples.chunks_exact(samples.len() / PERIODS).take(PERIODS);
        let medians: Vec<_> = periods.map(|period| median(period.iter().map(read).collect())).collect();
        println!("{name}, the median of each period: {medians:?}");
        let (warm, last) = (medians[1], medians[PERIODS - 1]);
        if last > warm + slack {
            ledger.fail(Failure::Growth, format!("{name} went from {warm} to {last}"));
        }
    };
    compare("KiB of memory", MEMORY_SLACK_KIB, |sample| sample.memory_kib);
    compare("open files", FILE_SLACK, |sample| sample.files);
}

fn median(mut values: Vec<usize>) -> usize {
    values.sort_unstable();
    values[values.len() / 2]
}
