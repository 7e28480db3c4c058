//! The last sequence number, kept outside sled's folder. It may lag and never leads, so a store that is
//! behind it has lost commits.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use crate::util::private_file;

pub struct Witness(File);

impl Witness {
    pub fn open(path: &Path) -> io::Result<Self> {
        OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)
            .map(Self)
    }

    /// 0 when it is missing or damaged, which is only a long lag.
    pub fn read(&self) -> u64 {
        let mut bytes = [0; LINE_BYTES];
        let sequence = self.0.read_exact_at(&mut bytes, 0).ok().and_then(|()| {
            let sequence = u64::from_str_radix(str::from_utf8(&bytes).ok()?.split(' ').next()?, 16).ok()?;
            (line(sequence).as_bytes() == bytes).then_some(sequence)
        });
        sequence.unwrap_or(0)
    }

    pub fn write(&self, sequence: u64) -> io::Result<()> {
        self.0.write_all_at(line(sequence).as_bytes(), 0)
    }

    pub fn sync(&self) -> io::Result<()> {
        private_file::sync(&self.0)
    }
}

const LINE_BYTES: usize = 34;

/// The number and its complement, so that a flipped bit cannot make it lead.
fn line(sequence: u64) -> String {
    format!("{sequence:016x} {:016x}\n", !sequence)
}
