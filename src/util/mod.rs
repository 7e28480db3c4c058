//! Small helpers that know nothing of the product.

pub mod check;
pub mod derived_id;
pub mod disk;
pub mod file_id;
pub mod hint;
pub mod host;
pub mod https;
pub mod input_file;
pub mod json;
pub mod mutex;
pub mod panic;
pub mod privacy;
pub mod private_file;
pub mod runtime;
pub mod secret;
#[cfg(test)]
pub mod seeded;
pub mod short_id;
pub mod style;
pub mod template;
pub mod text;
pub mod time;
pub mod timestamp;
