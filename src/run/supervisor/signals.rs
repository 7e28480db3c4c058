//! Turns a child's exit, a Stop and a shutdown into one thing to wait for.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::agents::Ending;
use crate::run::spool::{Entry, RunFolder};

pub struct Signals {
    wakeups: UnixStream,
    told_to_leave: Arc<AtomicBool>,
    told_to_stop: Arc<AtomicBool>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let (wakeups, waker) = UnixStream::pair()?;
        let (told_to_leave, told_to_stop) = (Arc::default(), Arc::default());
        let [wake, stop] = [RunFolder::WAKE_SIGNAL, RunFolder::STOP_SIGNAL].map(|signal| signal.as_raw());
        signal_hook::flag::register(stop, Arc::clone(&told_to_stop))?;
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&told_to_leave))?;
        }
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD, wake, stop] {
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(Self { wakeups, told_to_leave, told_to_stop })
    }

    /// How the run has to end, if the owner has stopped it or the system has told us to leave.
    pub fn order(&self, folder: &RunFolder) -> Option<Ending> {
        if self.told_to_stop.load(Ordering::Relaxed) || folder.has(Entry::Stop).unwrap_or(false) {
            return Some(Ending::Stopped);
        }
        self.is_told_to_leave().then_some(Ending::Lost)
    }

    pub fn is_told_to_leave(&self) -> bool {
        self.told_to_leave.load(Ordering::Relaxed)
    }

    /// The caller looks at everything afresh, so it does not matter why this returns.
    pub fn wait(&self, at_most: Duration) {
        let _ =
            self.wakeups.set_read_timeout(Some(at_most)).and_then(|()| (&self.wakeups).read(&mut [0; 64]));
    }
}
