//! Rows as bytes. `migrations/README.md` describes the format.

use std::io;

use bincode::config::{Config, standard};
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::core::{Row, Write};

pub const FORMAT: u8 = 1;
pub const HEAD_KEY: &[u8] = b"head";
const ROW_PREFIX: u8 = b'r';
/// sled keeps larger values in files that it neither syncs nor tidies.
const PART_BYTES: usize = 3584;
const PART_NUMBER_BYTES: usize = size_of::<u32>();

/// Without a limit, a bad length aborts the process.
fn config() -> impl Config {
    standard().with_limit::<{ 64 << 20 }>()
}

fn prefixed(prefix: u8, value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![prefix];
    bincode::serde::encode_into_std_write(value, &mut bytes, config()).map_err(io::Error::other)?;
    Ok(bytes)
}

pub fn encode_row(row: &Row) -> io::Result<Vec<u8>> {
    prefixed(FORMAT, row)
}

/// The key, and the value unless it is deleted. No key is a prefix of another.
pub fn encode(write: &Write) -> io::Result<(Vec<u8>, Option<Vec<u8>>)> {
    Ok(match write {
        Write::Put(row) => (prefixed(ROW_PREFIX, &row.key())?, Some(encode_row(row)?)),
        Write::Delete(key) => (prefixed(ROW_PREFIX, key)?, None),
    })
}

pub fn parts<'a>(key: &'a [u8], value: &'a [u8]) -> impl Iterator<Item = (Vec<u8>, &'a [u8])> {
    (0_u32..)
        .zip(value.chunks(PART_BYTES))
        .map(move |(number, part)| ([key, &number.to_be_bytes()].concat(), part))
}

pub fn is_first_part(key: &[u8]) -> bool {
    key.ends_with(&[0; PART_NUMBER_BYTES])
}

#[derive(Debug, PartialEq, Eq)]
pub enum DecodeError {
    Newer(u8),
    Malformed,
}

pub fn decode(value: &[u8]) -> Result<Row, DecodeError> {
    match value.split_first() {
        Some((&FORMAT, bytes)) => match bincode::serde::decode_from_slice(bytes, config()) {
            Ok((row, used)) if used == bytes.len() => Ok(row),
            _ => Err(DecodeError::Malformed),
        },
        Some((&format, _)) if format > FORMAT => Err(DecodeError::Newer(format)),
        _ => Err(DecodeError::Malformed),
    }
}

/// The number of commits, and a digest of every entry but this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub sequence: u64,
    pub digest: u64,
}

impl Head {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.digest = self.digest.wrapping_add(xxh3_64_with_seed(value, xxh3_64(key)));
    }

    pub fn remove(&mut self, key: &[u8], value: &[u8]) {
        self.digest = self.digest.wrapping_sub(xxh3_64_with_seed(value, xxh3_64(key)));
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.sequence.to_be_bytes(), self.digest.to_be_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (sequence, digest) = bytes.split_first_chunk()?;
        Some(Self {
            sequence: u64::from_be_bytes(*sequence),
            digest: u64::from_be_bytes(digest.try_into().ok()?),
        })
    }
}
