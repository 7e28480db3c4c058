//! Getting the daemon to run: pairing with the app, checks, the service, and the upgrade from claude-tasks.

pub mod doctor;
pub mod migrate;
pub mod pairing;
pub mod service;
