//! The client side of the Knowledge Medium bridge: commands for the app's tab, and events from it.

pub mod channel;
mod client;
mod credentials;
mod endpoint;
mod error;
mod http;
pub mod launch;
#[cfg(test)]
mod tests;

pub use client::*;
pub use endpoint::{ALLOW_NETWORK, ALLOWED_ORIGINS, Endpoint};
pub use error::BridgeError;
pub use http::SECRET_HEADER;
