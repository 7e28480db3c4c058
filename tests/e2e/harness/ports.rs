//! Ports that stay free until a test's own program listens there.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

/// Below the range from which the system serves other tests' `bind(0)` and `connect`.
pub fn vacant_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + (std::process::id() * 32 + TRIED.fetch_add(1, Ordering::Relaxed)) % 12_000;
    let mut ports = (0..1000).filter_map(|_| u16::try_from(next()).ok());
    ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()).expect("no port is free")
}
