//! The one thread that owns the rows: it takes inputs from a channel, commits, and hands the effects on.

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::kill_switch::SwitchFile;
use super::ledger::Ledger;
use crate::core::{Effect, Input, Machine, duration};
use crate::sources;
use crate::store::StoreError;

/// Inputs that arrive together share a commit, up to this many.
const MAX_INPUTS_IN_A_COMMIT: usize = 64;

/// Runs on the scheduler's thread. What it returns is called once its inputs are committed.
type Call = Box<dyn FnOnce(&mut Ledger) -> Box<dyn FnOnce()> + Send>;

type Condition = fn(&Machine) -> bool;

enum Message {
    Input(Box<Input>),
    Call(Call),
    When(Condition, oneshot::Sender<()>),
    Stop,
}

#[derive(Clone)]
pub struct Handle(Sender<Message>);

pub struct Scheduler {
    ledger: Ledger,
    switch: SwitchFile,
    messages: Receiver<Message>,
    effects: UnboundedSender<Effect>,
}

impl Scheduler {
    pub fn new(ledger: Ledger, switch: SwitchFile, effects: UnboundedSender<Effect>) -> (Self, Handle) {
        let (handle, messages) = crossbeam_channel::unbounded();
        (Self { ledger, switch, messages, effects }, Handle(handle))
    }

    /// Returns when told to stop, or when a commit fails: nothing may happen that is not on record.
    pub fn run(mut self) -> Result<(), StoreError> {
        let mut after_commit: Vec<Box<dyn FnOnce()>> = Vec::new();
        let mut waiter: Option<(Condition, oneshot::Sender<()>)> = None;
        let mut stopping = false;
        loop {
            for effect in self.ledger.commit()? {
                let _ = self.effects.send(effect);
            }
            after_commit.drain(..).for_each(|answer| answer());
            if let Some((_, waiter)) = waiter.take_if(|(is_met, _)| is_met(self.ledger.machine())) {
                let _ = waiter.send(());
            }
            if stopping {
                return Ok(());
            }
            let wait = duration(self.ledger.machine().next_deadline() - self.ledger.now().steady);
            let first = match self.messages.recv_timeout(wait) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => Message::Input(Box::new(Input::Tick)),
                Err(RecvTimeoutError::Disconnected) => Message::Stop,
            };
            // Read before every decision, so that nothing starts after the file has appeared.
            self.switch.change().into_iter().for_each(|input| self.ledger.apply(input));
            for message in std::iter::once(first).chain(self.messages.try_iter()).take(MAX_INPUTS_IN_A_COMMIT)
            {
                match message {
                    Message::Input(input) => self.ledger.apply(*input),
                    Message::Call(call) => after_commit.push(call(&mut self.ledger)),
                    Message::When(condition, tell) => waiter = Some((condition, tell)),
                    Message::Stop => stopping = true,
                }
            }
        }
    }
}

impl Handle {
    /// `None` if the scheduler has stopped.
    pub async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Ledger) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.send(Message::Call(Box::new(move |ledger| {
            let value = call(ledger);
            Box::new(move || _ = answer.send(value))
        })));
        answered.await.ok()
    }

    /// Returns once the committed state meets the condition. A later call takes the place of this one.
    pub async fn until(&self, condition: Condition) {
        let (tell, told) = oneshot::channel();
        self.send(Message::When(condition, tell));
        let _ = told.await;
    }

    pub fn stop(&self) {
        self.send(Message::Stop);
    }

    /// A scheduler that has stopped is taking the daemon with it, and the next one derives all that was missed.
    fn send(&self, message: Message) {
        let _ = self.0.send(message);
    }
}

impl sources::Scheduler for Handle {
    fn tell(&self, input: Input) {
        self.send(Message::Input(Box::new(input)));
    }

    fn consult(&self, question: sources::Question) {
        self.send(Message::Call(Box::new(move |ledger| {
            let answer = question(ledger.machine());
            ledger.store().have_reads_worked().then(answer);
            Box::new(|| ())
        })));
    }

    fn after_commit(&self, then: Box<dyn FnOnce() + Send>) {
        self.send(Message::Call(Box::new(move |_| then)));
    }
}
