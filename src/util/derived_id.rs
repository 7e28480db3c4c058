//! Ids that are the same on every try, so that the app refuses a block that is created twice.

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

pub fn from(text: &str) -> Uuid {
    uuid::Builder::from_random_bytes(xxh3_128(text.as_bytes()).to_be_bytes()).into_uuid()
}
