//! Small helpers that know nothing of the product.

pub mod https;
pub mod json;
pub mod private_file;
#[cfg(test)]
pub mod seeded;
pub mod short_id;
pub mod template;
pub mod text;
pub mod time;
