//! The definition of a tool whose schema is written out as JSON.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::Value;

/// A tool that records a request, and destroys nothing.
pub fn request_tool(name: &'static str, description: impl Into<String>, schema: &Value) -> Tool {
    let hints = ToolAnnotations::new().read_only(false).destructive(false).open_world(false);
    Tool::new(name, description.into(), schema.as_object().cloned().unwrap_or_default())
        .with_annotations(hints)
}
