//! What the released build left on disk opens whole, and its work is finished.
//! `tests/fixtures/released/README.md` describes the fixtures.

mod archive;
mod finishing;
mod make;
mod reading;

/// By now, everything in this fixture that can expire has.
const AGED: &str = "2025";
/// The store's clock does not go back, so nothing in this fixture has expired.
const FRESH: &str = "2100";
