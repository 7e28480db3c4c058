//! Rows as bytes, in today's format and in the released ones. `migrations/README.md` describes them.

mod cbor;
mod v1;
mod v2;
pub mod v3;

use std::io;

use crate::core::{Key, Row};

/// The first byte of every key and every value that this release writes to the tree.
pub const FORMAT: u8 = 3;
/// The first byte of a row, in a pack or in a backup.
pub const ROW_FORMAT: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// A later format, or a variant that a later release has added to this format.
    Newer(u8),
    Malformed,
}

pub fn encode_row(row: &Row) -> io::Result<Vec<u8>> {
    encode(row)
}

/// No key is a prefix of another.
fn encode_key(key: &Key) -> io::Result<Vec<u8>> {
    encode(key)
}

fn encode(value: &impl minicbor::Encode<()>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![ROW_FORMAT];
    minicbor::encode(value, &mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

pub fn decode_row(value: &[u8]) -> Result<Row, DecodeError> {
    match value.split_first() {
        Some((&ROW_FORMAT, bytes)) => {
            let mut decoder = minicbor::Decoder::new(bytes);
            match decoder.decode() {
                Ok(row) if decoder.position() == bytes.len() => Ok(row),
                Err(error) if error.is_unknown_variant() => Err(DecodeError::Newer(ROW_FORMAT)),
                _ => Err(DecodeError::Malformed),
            }
        }
        Some((&format, _)) if format > ROW_FORMAT => Err(DecodeError::Newer(format)),
        _ => Err(DecodeError::Malformed),
    }
}

/// Decodes the rows of a backup, or of a store in an older format. Rows of format 1 are held back, since upgrading one of them
/// can take a look at the others.
#[derive(Default)]
pub struct Reader {
    old: Vec<v1::Row>,
}

impl Reader {
    /// `None` for a row that is held back.
    pub fn read(&mut self, value: &[u8]) -> Result<Option<Row>, DecodeError> {
        match value.split_first() {
            Some((1, bytes)) => {
                self.old.push(v1::decode(bytes).ok_or(DecodeError::Malformed)?);
                Ok(None)
            }
            _ => decode_row(value).map(Some),
        }
    }

    /// The rows that were held back, as today's.
    pub fn upgraded(self) -> Result<Vec<Row>, DecodeError> {
        v1::upgrade(self.old).ok_or(DecodeError::Malformed)
    }
}
