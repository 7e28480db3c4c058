//! Finds keys that do not belong, and says what was probably meant.

use serde_json::{Map, Value};

use super::error::{Key, Problem};

/// The first release took `false` for these on any watcher, and at the top.
const FALSE_ANYWHERE: [&str; 4] = ["memory", "instance", "rowTasks", "reply"];
/// A feature of the TypeScript daemon. It passes when switched off.
const UNSUPPORTED_IN_RUNNER: [&str; 1] = ["workspace"];

/// The keys of one kind of object.
struct Place<'a> {
    /// Completes "it belongs …".
    whereabouts: String,
    keys: Vec<&'a str>,
}

impl<'a> Place<'a> {
    fn new(whereabouts: impl Into<String>, schemas: &[&'a Value]) -> Self {
        let properties = schemas.iter().filter_map(|schema| schema["properties"].as_object());
        Self {
            whereabouts: whereabouts.into(),
            keys: properties.flat_map(Map::keys).map(String::as_str).collect(),
        }
    }
}

/// Checks every key against the schema, and removes those that are only tolerated as `false`.
pub fn check(file: &mut Value, schema: &Value) -> Result<(), Problem> {
    let watcher_schema = &schema["$defs"]["Watcher"];
    let kinds = watcher_schema["oneOf"].as_array().map_or(&[][..], Vec::as_slice);
    let in_runner = Place::new("inside a watcher's \"runner\": { }", &[&schema["$defs"]["Runner"]]);
    let at_top = Place::new("at the top of the file", &[schema]);
    let on_watcher = Place::new("on a watcher", &[watcher_schema]);
    let on_kinds: Vec<_> = kinds
        .iter()
        .map(|kind| {
            (kind, Place::new(format!("on a watcher of kind {}", name_of(kind)), &[watcher_schema, kind]))
        })
        .collect();
    let mut everywhere = vec![&in_runner, &at_top, &on_watcher];
    everywhere.extend(on_kinds.iter().map(|(_, place)| place));

    let in_worktree = Place::new("", &[&schema["$defs"]["Worktree"]["anyOf"][1]]);
    let check_runner = |runner: &mut Value, at: &Key| {
        check_object(runner, at, &in_runner, &UNSUPPORTED_IN_RUNNER, &everywhere)?;
        let worktree = runner.get_mut("worktree").filter(|worktree| worktree.is_object());
        worktree.map_or(Ok(()), |keys| check_object(keys, &at.child("worktree"), &in_worktree, &[], &[]))
    };

    let root = Key::default();
    check_object(file, &root, &at_top, &FALSE_ANYWHERE, &everywhere)?;
    if let Some(fleet) = file.get_mut("fleet").filter(|fleet| !fleet.is_null()) {
        check_object(fleet, &root.child("fleet"), &Place::new("", &[&schema["$defs"]["Fleet"]]), &[], &[])?;
    }
    for (name, runner) in file.get_mut("runners").and_then(Value::as_object_mut).into_iter().flatten() {
        check_runner(runner, &root.child("runners").child(name))?;
    }
    let watchers = file.get_mut("watchers").and_then(Value::as_array_mut);
    for (index, watcher) in watchers.into_iter().flatten().enumerate() {
        let at = root.child("watchers").item(index);
        at.require(watcher.is_object(), "must be an object in { }")?;
        // Without a known kind, the kind is the error, and reading the watcher reports it.
        if let Some((kind, place)) =
            on_kinds.iter().find(|(kind, _)| watcher.get("kind") == Some(name_of(kind)))
        {
            check_object(watcher, &at, place, &FALSE_ANYWHERE, &everywhere)?;
            check_lists(watcher, &at, kind, schema, &everywhere)?;
        }
        if let Some(runner) = watcher.get_mut("runner").filter(|runner| !runner.is_null()) {
            check_runner(runner, &at.child("runner"))?;
        }
    }
    Ok(())
}

fn name_of(kind: &Value) -> &Value {
    &kind["properties"]["kind"]["const"]
}

/// The lists of objects among a source's keys.
fn check_lists(
    watcher: &mut Value,
    at: &Key,
    kind: &Value,
    schema: &Value,
    everywhere: &[&Place],
) -> Result<(), Problem> {
    for (name, list) in watcher.as_object_mut().into_iter().flatten() {
        let reference = kind["properties"][name]["items"]["$ref"].as_str();
        let item_schema = reference.and_then(|to| schema.pointer(to.trim_start_matches('#')));
        let Some(item_schema) = item_schema.filter(|item| item["type"] == "object") else { continue };
        let place = Place::new("", &[item_schema]);
        for (index, item) in list.as_array_mut().into_iter().flatten().enumerate() {
            check_object(item, &at.child(name).item(index), &place, &[], everywhere)?;
        }
    }
    Ok(())
}

fn check_object(
    value: &mut Value,
    at: &Key,
    place: &Place,
    may_be_false: &[&str],
    everywhere: &[&Place],
) -> Result<(), Problem> {
    let object = value.as_object_mut().ok_or_else(|| at.problem("must be an object in { }"))?;
    let is_a_switch_here = |name: &str| place.keys.contains(&name) && name != "instance";
    object.retain(|name, value| {
        *value != false || !may_be_false.contains(&name.as_str()) || is_a_switch_here(name)
    });
    let Some(name) = object.keys().map(String::as_str).find(|name| !place.keys.contains(name)) else {
        return Ok(());
    };
    Err(at.child(name).problem(if UNSUPPORTED_IN_RUNNER.contains(&name) && may_be_false.contains(&name) {
        "is not supported yet; remove it, or set it to false".into()
    } else if let Some(home) = everywhere.iter().find(|other| other.keys.contains(&name)) {
        format!("is in the wrong place; it belongs {}", home.whereabouts)
    } else if let Some(nearest) = nearest(name, &place.keys) {
        format!("unknown key; did you mean `{nearest}`?")
    } else {
        format!("unknown key; the keys here are {}", place.keys.join(", "))
    }))
}

fn nearest<'a>(name: &str, keys: &[&'a str]) -> Option<&'a str> {
    let name = crate::util::text::prefix(name, 64).to_lowercase();
    keys.iter()
        .map(|&key| (strsim::normalized_damerau_levenshtein(&name, &key.to_lowercase()), key))
        .filter(|&(likeness, _)| likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, key)| key)
}
