//! Secrets that let a caller in.

use std::io;

use subtle::ConstantTimeEq;

/// 64 random hex digits.
pub fn new() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Takes a time that does not depend on where the two differ. An empty secret matches nothing.
pub fn matches(shown: impl AsRef<[u8]>, secret: &str) -> bool {
    !secret.is_empty() && shown.as_ref().ct_eq(secret.as_bytes()).into()
}
