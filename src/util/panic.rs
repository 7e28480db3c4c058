//! Keeping a bug in one job from taking other work with it.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

use super::text::clean_line;

/// The error is the panic, as [`describe`] puts it.
pub async fn caught<T>(job: impl Future<Output = T>) -> Result<T, String> {
    let mut job = pin!(job);
    poll_fn(|context| match catch_unwind(AssertUnwindSafe(|| job.as_mut().poll(context))) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => Poll::Ready(Err(describe(panic))),
    })
    .await
}

/// Turns a panic into a sentence for the user. The panic hook has logged the place by then.
pub fn describe(panic: Box<dyn Any + Send>) -> String {
    let message = panic.downcast_ref::<String>().map(String::as_str);
    let message = message.or(panic.downcast_ref().copied()).unwrap_or("no message");
    format!("a bug in km-agent-dispatch; please report it: {}", clean_line(message, 200))
}
