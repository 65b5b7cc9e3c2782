//! Spreads independent work over the machine's cores.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Runs `work` on each item, on as many threads as there are cores. The results are in the order of the items.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    /// As much as a main thread has, since the work may go down a tree as deep as the limit on nesting.
    const STACK_BYTES: usize = 8 << 20;
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        turns.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    let threads =
        if items.len() > 1 { std::thread::available_parallelism().map_or(1, usize::from).min(items.len()) } else { 1 };
    let mut done = std::thread::scope(|scope| {
        // Whatever a thread that cannot be started would have done is left to this one.
        let start = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, take_turns).ok();
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        let mut done = take_turns();
        done.extend(
            others.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        );
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
