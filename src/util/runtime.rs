//! The async runtime.

use tokio::runtime::{Builder, Runtime};

/// On one thread: this program mostly waits, and each further thread costs memory.
pub fn new() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
