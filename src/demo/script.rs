//! What the scripted agent does in place of thinking: four fixed rules over what the km tools return.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const RUNNING_REQUEST: &str = "SELECT id, content FROM blocks WHERE deleted = 0 AND instr(?1, id)
                               AND json_extract(properties_json, '$.\"agent:status\"') = 'running'
                               ORDER BY instr(?1, id)";

/// Requests that the script drags out or fails, so that the dashboard has something to show.
pub const LONG_REQUESTS: [&str; 2] =
    ["compare every venue on the shortlist", "proofread the release notes, line by line"];
pub const SLOW_REQUEST: &str = "draft an outline for the screencast";
pub const FAILING_REQUEST: &str = "summarise the attached contract";

/// Calls a km tool by name, and returns its text.
type Tools<'a> = dyn FnMut(&str, Value) -> Result<String> + 'a;

/// What a resumed session remembers: the notes that its last answer listed.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    listed: Vec<String>,
    /// The size of the session's prompts and answers, from which its usage is made up.
    pub bytes: [usize; 2],
}

/// The answer, as a markdown outline.
pub fn answer(prompt: &str, memory: &mut Memory, km: &mut Tools) -> Result<String> {
    // Asking the graph keeps the script apart from the prompt's wording.
    let rows: Value =
        serde_json::from_str(&km("sql_query", json!({ "sql": RUNNING_REQUEST, "params": [prompt] }))?)?;
    let id = rows[0]["id"].as_str().context("the prompt names no running request")?;
    let request = rows[0]["content"].as_str().unwrap_or_default().to_lowercase();

    ensure!(!request.ends_with(FAILING_REQUEST), "the request has no attachment to read");
    let detours = match &request {
        request if LONG_REQUESTS.iter().any(|long| request.ends_with(long)) => 600,
        request if request.ends_with(SLOW_REQUEST) => 12,
        _ => 0,
    };
    for word in request.split_whitespace().skip(1).cycle().take(detours) {
        search(word, km)?;
    }

    if request.contains("first")
        && let Some((_, note)) = memory.listed.iter().filter_map(|note| Some((due_date(note)?, note))).min()
    {
        return Ok(format!("- Of the {} that I listed, this is due first: {note}", memory.listed.len()));
    }

    if request.starts_with('⏰') {
        let open = search("todo", km)?.into_iter().map(|note| (due_date(&note), note));
        let plan = BTreeSet::from_iter(open).into_iter().map(|(_, note)| format!("\n  - {note}"));
        return Ok(format!("- Your open to-dos, the most urgent first{}", String::from_iter(plan)));
    }

    let outline = km("subtree", json!({ "rootId": id, "includeProperties": false }))?;
    let notes: Vec<_> = outline.lines().skip(1).filter_map(|line| Some(line.split_once("] ")?.1)).collect();
    let heading = if notes.is_empty() {
        let words = request.split_whitespace().filter(|word| !word.contains("[["));
        let words = words.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
        let word =
            words.max_by_key(|word| word.chars().count()).filter(|word| !word.is_empty()).unwrap_or("todo");
        memory.listed = search(word, km)?;
        format!("Being a script, I searched for “{word}” and found {}", memory.listed.len())
    } else {
        memory.listed =
            notes.iter().filter_map(|note| note.strip_prefix("TODO ")).map(String::from).collect();
        format!("{} of these {} notes are open", memory.listed.len(), notes.len())
    };
    Ok(memory.listed.iter().fold(format!("- {heading}"), |answer, note| format!("{answer}\n  - {note}")))
}

/// The sample notes that hold the word; requests and earlier answers are left out.
fn search(word: &str, km: &mut Tools) -> Result<Vec<String>> {
    let found: Value = serde_json::from_str(&km("search", json!({ "query": word }))?)?;
    let texts = found["results"].as_array().into_iter().flatten().filter_map(|hit| hit["content"].as_str());
    Ok(texts
        .filter_map(|text| text.strip_prefix("TODO ").or(text.strip_prefix("DONE ")))
        .map(String::from)
        .collect())
}

fn due_date(note: &str) -> Option<Date> {
    note.split_whitespace().find_map(|word| word.parse().ok())
}
