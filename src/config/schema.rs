//! The file's JSON Schema: the keys of `raw`, with each agent's and each source's own put among them.

use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::{Kinds, SourceKeys, raw};

/// For editors, and the one list of the keys that are valid.
pub fn schema(kinds: &Kinds) -> Value {
    // Definitions are listed as they are first met, so they are met in the order of the file.
    let mut generator = SchemaGenerator::default();
    generator.subschema_for::<raw::Billing>();
    generator.subschema_for::<raw::Notify>();
    generator.subschema_for::<raw::Runner>();
    let (mut at_top, mut in_runner) = (Map::new(), Map::new());
    for agent in &kinds.agents {
        at_top.extend(properties((agent.file_schema)(&mut generator)));
        in_runner.extend(properties((agent.schema)(&mut generator)));
        if agent.is_cli {
            let description = format!("The {} program: a path, or a name on PATH.", agent.name);
            at_top.insert(
                agent.program_key.into(),
                json!({"type": ["string", "null"], "description": description}),
            );
        }
    }
    generator.subschema_for::<raw::Watcher>();
    let sources: Value = kinds.sources.iter().map(|source| source_keys(source, &mut generator)).collect();

    let mut schema = generator.into_root_schema_for::<raw::File>().to_value();
    insert_after(&mut schema, "billing", at_top);
    insert_after(&mut schema["$defs"]["Runner"], "env", in_runner);
    schema["$defs"]["Executor"] = agent_names(kinds);
    // `additionalProperties` would refuse the keys in `oneOf`.
    let shared = &schema["$defs"]["Watcher"];
    schema["$defs"]["Watcher"] = json!({
        "type": "object", "required": shared["required"], "properties": shared["properties"],
        "unevaluatedProperties": false, "oneOf": sources,
    });
    schema
}

pub fn properties(mut object: Schema) -> Map<String, Value> {
    match object.remove("properties") {
        Some(Value::Object(properties)) => properties,
        _ => Map::new(),
    }
}

fn insert_after(object: &mut Value, key: &str, new: Map<String, Value>) {
    let Some(properties) = object["properties"].as_object_mut() else { return };
    let start = properties.keys().position(|name| name == key).map_or(0, |index| index + 1);
    for (index, (name, rules)) in (start..).zip(new) {
        properties.shift_insert(index, name, rules);
    }
}

fn source_keys(source: &SourceKeys, generator: &mut SchemaGenerator) -> Value {
    let own = (source.schema)(generator);
    let mut required = vec![json!("kind")];
    required.extend(own.get("required").and_then(Value::as_array).into_iter().flatten().cloned());
    let mut keys = properties(own);
    keys.shift_insert(0, "kind".into(), json!({"type": "string", "const": source.name}));
    json!({"type": "object", "description": source.description, "properties": keys, "required": required})
}

fn agent_names(kinds: &Kinds) -> Value {
    let bare: Value =
        kinds.agents.iter().filter(|agent| agent.description.is_none()).map(|agent| agent.name).collect();
    let mut choices = vec![json!({"type": "string", "enum": bare})];
    choices.extend(kinds.agents.iter().filter_map(|agent| {
        Some(json!({"type": "string", "const": agent.name, "description": agent.description?}))
    }));
    json!({"oneOf": choices})
}
