//! Long results, handed out in parts, and the tool `read_more`. A result is kept whole, so its parts show one moment
//! and no call is carried out twice.

use std::collections::VecDeque;

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::util::mutex::Mutex;

pub const NAME: &str = "read_more";

/// Counted as a JSON string. The tightest limit is that of a codex script, which prints 40,000 bytes of a result's
/// JSON; the rest of that is room for the note.
const MAX_PART_BYTES: usize = 38_000;
const MAX_RESULTS_KEPT: usize = 8;

struct LongResult {
    /// A hash of the text, so a cursor from an earlier run cannot lead into another text.
    id: String,
    parts: Vec<String>,
}

/// The one that was last read is at the front.
#[derive(Default)]
pub struct Parts(Mutex<VecDeque<LongResult>>);

impl Parts {
    pub fn tool() -> Tool {
        let description = "Get the next part of a result that was too long to give at once. Nothing is run \
            again: the parts are cut from one text.";
        let schema = json!({
            "type": "object",
            "properties": {"cursor": {"type": "string", "description": "From the note that ends a part."}},
            "required": ["cursor"],
        });
        let hints = ToolAnnotations::new().read_only(true).open_world(false);
        Tool::new(NAME, description, schema.as_object().cloned().unwrap_or_default()).with_annotations(hints)
    }

    /// A short text as it is, or the first part of a long one.
    pub fn first(&self, text: String) -> String {
        if part_len(&text) == text.len() {
            return text;
        }
        let result = LongResult::of(&text);
        let first = result.part(1);
        let mut kept = self.0.lock();
        kept.retain(|other| other.id != result.id);
        kept.push_front(result);
        kept.truncate(MAX_RESULTS_KEPT);
        first.unwrap_or(text)
    }

    pub fn more(&self, arguments: &Value) -> Result<String, String> {
        let bad_call = "bad call: give `cursor` as the note at the end of a part has it";
        let (id, number) = arguments["cursor"].as_str().and_then(|at| at.split_once('-')).ok_or(bad_call)?;
        let mut kept = self.0.lock();
        let result = kept.iter().position(|result| result.id == id).and_then(|at| kept.remove(at)).ok_or(
            "that result is no longer kept. Read it anew from its start; if it came from a write, do not \
             repeat the write, but use get_block",
        )?;
        let part = number.parse().ok().and_then(|number| result.part(number));
        kept.push_front(result);
        part.ok_or_else(|| bad_call.into())
    }
}

impl LongResult {
    fn of(text: &str) -> Self {
        let (mut parts, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (part, after) = rest.split_at(part_len(rest));
            parts.push(part.to_owned());
            rest = after;
        }
        Self { id: format!("{:016x}", xxh3_64(text.as_bytes())), parts }
    }

    /// Counted from 1, and with its note.
    fn part(&self, number: usize) -> Option<String> {
        let (text, count) = (self.parts.get(number.checked_sub(1)?)?, self.parts.len());
        let onward = if number < count {
            let arguments = json!({"cursor": format!("{}-{}", self.id, number + 1)});
            format!("For the next, do not repeat the call, but call {NAME} with {arguments}")
        } else {
            "This is the end".into()
        };
        Some(format!("{text}\n\n[Part {number} of {count} of a long result. {onward}.]"))
    }
}

/// How much of `text` goes into one part. An outline is cut between its blocks, unless that wastes half the part.
fn part_len(text: &str) -> usize {
    let mut bytes = 0;
    let overflow = text.char_indices().find(|&(_, c)| {
        bytes += match c {
            '"' | '\\' | '\n' => 2,
            ..' ' => r"\u0000".len(),
            _ => c.len_utf8(),
        };
        bytes > MAX_PART_BYTES
    });
    let Some((end, _)) = overflow else { return text.len() };
    text[..end].rfind('\n').filter(|&at| at > end / 2).map_or(end, |at| at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A part's text, and the arguments that its note gives for the next.
    fn read(part: &str) -> (&str, Option<Value>) {
        let (text, note) = part.rsplit_once("\n\n[Part ").unwrap();
        let arguments = note.strip_suffix(".]").unwrap().split_once(" with ");
        (text, arguments.map(|(_, arguments)| serde_json::from_str(arguments).unwrap()))
    }

    fn long(unit: &str) -> String {
        unit.repeat(100_000 / unit.len())
    }

    #[test]
    fn a_result_that_fits_is_unchanged() {
        for text in [String::new(), "a".repeat(MAX_PART_BYTES), "\"\n".repeat(MAX_PART_BYTES / 4)] {
            assert_eq!(Parts::default().first(text.clone()), text);
        }
    }

    #[test]
    fn the_parts_fit_and_add_up_to_the_result() {
        for unit in ["a", "茶", "a😀", "\\\"", "\u{1}", "- [id] a block\n"] {
            let parts = Parts::default();
            let (mut joined, mut next) = (String::new(), Some(parts.first(long(unit))));
            while let Some(part) = next {
                assert!(json!(part).to_string().len() < 39_000, "{unit}");
                let (text, arguments) = read(&part);
                assert_eq!(text.ends_with('\n'), unit.ends_with('\n'));
                joined += text;
                next = arguments.map(|arguments| parts.more(&arguments).unwrap());
            }
            assert!(joined == long(unit), "{unit}");
        }
    }

    #[test]
    fn a_cursor_leads_into_its_own_result_until_that_is_the_longest_unread() {
        let parts = Parts::default();
        let start = |unit: &str| read(&parts.first(long(unit))).1.unwrap();
        let (in_use, unread) = (start("a"), start("b"));
        for other in 1..MAX_RESULTS_KEPT {
            assert!(parts.more(&in_use).unwrap().starts_with("aaa"));
            start(&other.to_string());
        }
        assert!(parts.more(&unread).unwrap_err().contains("no longer kept"));
    }

    #[test]
    fn a_bad_cursor_is_explained_and_loses_nothing() {
        let parts = Parts::default();
        let good = read(&parts.first(long("a"))).1.unwrap();
        let id = good["cursor"].as_str().unwrap().strip_suffix("-2").unwrap();
        for cursor in [json!(2), json!(id), json!(format!("{id}-0")), json!(format!("{id}-4"))] {
            assert!(parts.more(&json!({"cursor": cursor})).unwrap_err().starts_with("bad call"));
        }
        assert!(parts.more(&good).unwrap().contains("[Part 2 of 3"));
    }
}
