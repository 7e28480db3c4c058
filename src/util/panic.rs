//! Keeping a bug in one job from taking other work with it.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

use super::text::clean_line;

/// Turns a panic into a sentence for the user. The panic hook has logged the place by then.
pub async fn caught<T>(job: impl Future<Output = T>) -> Result<T, String> {
    let mut job = pin!(job);
    poll_fn(|context| match catch_unwind(AssertUnwindSafe(|| job.as_mut().poll(context))) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            let message = message.or(panic.downcast_ref().copied()).unwrap_or("no message");
            Poll::Ready(Err(format!(
                "a bug in km-agent-dispatch; please report it: {}",
                clean_line(message, 200)
            )))
        }
    })
    .await
}
