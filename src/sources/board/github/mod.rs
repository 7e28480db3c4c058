//! GitHub's GraphQL API: a board's items, an issue's details, and comments.

mod answer;
mod client;
mod document;
mod error;
mod reads;
mod token;
mod types;

pub use client::{Client, Endpoint};
pub use error::Error;
pub use reads::{Listing, Lookup};
pub use types::{Comment, Details, Field, Fields, IssueName, Item, Reference, Summary};
