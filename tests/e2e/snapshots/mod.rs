//! What programs read from the binary. A change to a snapshot whose name does not start with `text_` can
//! break somebody's script.

mod commands;
mod dashboard;
mod descriptions;
mod redact;

use std::path::Path;

pub use redact::Redactor;

/// Compares with `tests/snapshots/NAME.snap`.
#[track_caller]
pub fn pin(name: &str, text: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}
