//! Keeps a future that is seldom ready, such as a timer, from being polled each time a busy one in its task is woken.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

/// Polls `future` at first, and then only after it has itself been woken.
pub(super) fn when_woken<F: Future>(mut future: Pin<&mut F>) -> impl Future<Output = F::Output> {
    let mut current: Option<Arc<Flag>> = None;
    poll_fn(move |context| {
        let flag = match &current {
            Some(flag) if flag.task.will_wake(context.waker()) => flag,
            _ => current.insert(Arc::new(Flag { is_woken: true.into(), task: context.waker().clone() })),
        };
        if flag.is_woken.load(Ordering::Relaxed) && flag.is_woken.swap(false, Ordering::Acquire) {
            future.as_mut().poll(&mut Context::from_waker(&Arc::clone(flag).into()))
        } else {
            Poll::Pending
        }
    })
}

struct Flag {
    is_woken: AtomicBool,
    task: Waker,
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}
