//! The bridge: a loopback server where programs leave commands and the app's tabs collect them.
//!
//! `hub` holds the state and takes time as an argument; `programs` and `tabs` are its two sets of routes.
//! Commands, results and events stay the text that was sent, since JavaScript's JSON can hold what
//! Rust's strings cannot.

mod access;
mod http;
mod hub;
mod programs;
mod tabs;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::http::Refusal;
pub use self::http::{CLIENT_HEADER, SECRET_HEADER};
use self::hub::Hub;
use crate::core::Millis;
use crate::util::mutex::Mutex;

/// While a tab has no poll open, time alone can change where a command goes.
const CHECK_SILENCE_EVERY: Duration = Duration::from_millis(500);

/// Who may use a bridge.
#[derive(Clone, Default)]
pub struct Options {
    /// What a tab shows to prove that it was paired.
    pub secret: String,
    /// Origins allowed besides loopback and the app's own.
    pub allowed_origins: Vec<String>,
    /// Allows an address, and `Host` names, beyond loopback.
    pub allow_network: bool,
}

/// A bridge's state. Clones share it.
#[derive(Clone)]
pub struct Bridge(Arc<Shared>);

struct Shared {
    options: Options,
    hub: Mutex<Hub>,
    changed: Notify,
}

impl Bridge {
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Shared { options, hub: Mutex::default(), changed: Notify::new() }))
    }

    /// Opens the port, unless that would expose the notes to the network unasked.
    pub async fn bind(&self, address: SocketAddr) -> io::Result<TcpListener> {
        if !address.ip().is_loopback() && !self.0.options.allow_network {
            let message = format!(
                "{address} is not a loopback address; set AGENT_RUNTIME_ALLOW_NETWORK=true to use it"
            );
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        TcpListener::bind(address).await
    }

    /// Answers requests until the future is dropped.
    pub async fn serve(self, listener: TcpListener) -> io::Result<()> {
        let routes = Router::new()
            .merge(programs::routes())
            .merge(tabs::routes())
            .fallback(async || Refusal::NoRoute)
            .method_not_allowed_fallback(async || Refusal::NoRoute)
            .layer(middleware::from_fn_with_state(self.clone(), access::guard))
            .with_state(self);
        // A socket that keeps Nagle's delay is slower, not broken.
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
    }

    /// Forgets a tab now, as a minute of its silence would.
    pub fn disconnect(&self, client_id: &str) {
        self.change(|hub, now_ms| hub.forget_tab(client_id, now_ms));
    }

    /// Every look at the hub first drops what has expired, so no timer runs while the bridge is idle.
    fn with_hub<T>(&self, act: impl FnOnce(&mut Hub, Millis) -> T) -> T {
        let now_ms = crate::core::wall_clock().0;
        let mut hub = self.0.hub.lock();
        if hub.expire(now_ms) {
            self.0.changed.notify_waiters();
        }
        act(&mut hub, now_ms)
    }

    /// As [`Self::with_hub`], for a change that a long poll may be waiting for.
    fn change<T>(&self, act: impl FnOnce(&mut Hub, Millis) -> T) -> T {
        let outcome = self.with_hub(act);
        self.0.changed.notify_waiters();
        outcome
    }

    /// Probes after each change, until the probe finds something or the time is up.
    async fn wait_for<T>(
        &self,
        max_wait: Duration,
        mut probe: impl FnMut(&mut Hub, Millis) -> Option<T>,
    ) -> Option<T> {
        let deadline = Instant::now() + max_wait;
        loop {
            // Made before the probe, so that a change between the two is not missed.
            let changed = self.0.changed.notified();
            let (found, are_all_polling) =
                self.with_hub(|hub, now_ms| (probe(hub, now_ms), hub.tabs.are_all_polling()));
            if found.is_some() || Instant::now() >= deadline {
                return found;
            }
            let wake_at =
                if are_all_polling { deadline } else { deadline.min(Instant::now() + CHECK_SILENCE_EVERY) };
            let _ = tokio::time::timeout_at(wake_at, changed).await;
        }
    }
}
