//! A git worktree for each thread of a runner that has `worktree`.
//!
//! A claim makes the [`Plan`], the run's supervisor [`prepare`]s the tree, and the daemon takes a [`Summary`] when the
//! run is over. None of it is in the store: each tree has a record beside it, and git has the rest.

mod create;
mod doctor;
mod git;
mod inspect;
mod plan;
mod prune;
mod repository;
mod summary;
mod tree;
pub mod wire;

pub use create::{Supervisor, prepare};
pub use doctor::doctor;
pub use git::LOCATION_VARIABLES;
pub use plan::{PREFACE, Plan};
pub use prune::Worktrees;
pub use repository::checkouts_written_by;
pub use summary::Summary;
