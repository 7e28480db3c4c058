//! The tools and their arguments. The list that clients see is derived from [`Read`] and [`Write`], so the
//! comments on those are written for the model.

mod read;
mod write;

use std::sync::LazyLock;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use read::{Detail, Read};
pub use write::{Position, Shape, Side, Write};

static READS: LazyLock<Vec<Tool>> = LazyLock::new(|| describe::<Read>(true));
static WRITES: LazyLock<Vec<Tool>> = LazyLock::new(|| describe::<Write>(false));

#[derive(Debug)]
pub enum Call {
    Read(Read),
    Write(Write),
}

impl Call {
    /// The error says what to correct.
    pub fn parse(name: &str, arguments: Value) -> Result<Self, String> {
        if Self::writes(name) {
            return typed::<Write>(name, arguments)?.checked().map(Self::Write);
        }
        typed::<Read>(name, arguments)?.checked().map(Self::Read)
    }

    pub fn writes(name: &str) -> bool {
        WRITES.iter().any(|tool| tool.name == name)
    }

    pub fn catalogue() -> Vec<Tool> {
        [READS.as_slice(), WRITES.as_slice()].concat()
    }
}

/// Those that were given. The app takes a missing field for "leave it", but refuses a null.
pub fn arguments(call: &impl Serialize) -> JsonObject {
    let Value::Object(mut fields) = json!(call)["arguments"].take() else { return JsonObject::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// The app's commands take a tool's arguments under the same names.
pub fn command(kind: &str, call: &impl Serialize) -> Value {
    let mut command = Value::Object(arguments(call));
    command["type"] = kind.into();
    command
}

fn typed<T: DeserializeOwned>(name: &str, arguments: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(json!({"name": name, "arguments": arguments}))
        .map_err(|error| error.to_string())
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn describe<T: JsonSchema>(is_read_only: bool) -> Vec<Tool> {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    let tool = |variant: &Value| {
        let name = variant["properties"]["name"]["const"].as_str()?;
        let description = variant["description"].as_str()?.replace('\n', " ");
        let mut arguments: JsonObject = variant["properties"]["arguments"].as_object()?.clone();
        // OpenAI's API refuses a tool whose schema has no `properties`.
        arguments.entry("properties").or_insert(json!({}));
        let hints = ToolAnnotations::new().read_only(is_read_only).open_world(false);
        Some(Tool::new(name.to_owned(), description, arguments).with_annotations(hints))
    };
    schema.get("oneOf").and_then(Value::as_array).into_iter().flatten().filter_map(tool).collect()
}
