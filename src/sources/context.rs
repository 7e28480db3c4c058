//! What every source works with: the config, the run folders, and the way to the scheduler.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{oneshot, watch};

use crate::config::{Config, Paths};
use crate::core::{Input, Machine, Sweep};
use crate::run::spool::Spool;

pub type Question = Box<dyn FnOnce(&Machine) -> Box<dyn FnOnce()> + Send>;

/// The way to the scheduler's thread.
pub trait Scheduler: Send + Sync {
    fn tell(&self, input: Input);

    /// Runs `question` after every earlier input. What that returns gives the answer, and is dropped if a read has failed.
    fn consult(&self, question: Question);

    /// Runs `then` once every earlier input is committed.
    fn after_commit(&self, then: Box<dyn FnOnce() + Send>);
}

pub struct Context {
    pub config: watch::Receiver<Arc<Config>>,
    /// Absolute.
    pub config_file: PathBuf,
    pub paths: Paths,
    pub spool: Spool,
    /// This program, as it was found at start-up.
    pub exe: PathBuf,
    pub scheduler: Box<dyn Scheduler>,
}

impl Context {
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// Never returns if the scheduler has stopped: the daemon is then exiting, and no answer would be true.
    pub async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&Machine) -> T + Send + 'static) -> T {
        let (answer, answered) = oneshot::channel();
        self.scheduler.consult(Box::new(move |machine| {
            let found = question(machine);
            Box::new(move || _ = answer.send(found))
        }));
        match answered.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    /// The same, and what the answer rests on is on disk.
    pub async fn ask_after_commit<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> T {
        let (answer, (tell, committed)) = (self.ask(question).await, oneshot::channel());
        self.scheduler.after_commit(Box::new(move || _ = tell.send(())));
        if committed.await.is_ok() { answer } else { std::future::pending().await }
    }

    /// Gives the machine a part of a large sweep, and waits until that is out of the way.
    pub async fn hand_on(&self, part: Sweep) {
        self.scheduler.tell(Input::Found(part));
        self.ask_after_commit(|_| ()).await;
    }
}

/// Runs file work off the runtime's one thread.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    match tokio::task::spawn_blocking(work).await {
        // As an I/O error, a bug would be tried again for ever.
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        joined => joined?,
    }
}
