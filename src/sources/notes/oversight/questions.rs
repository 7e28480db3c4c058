//! The note that asks the owner to approve a tool call.

use serde_json::Value;

use super::how_to_type;
use crate::core::{APPROVAL_NOTE_KEY, CallState, Decision, RunId, Task, WriteResult};
use crate::km::bridge::Client;
use crate::km::markdown::Outline;
use crate::sources::notes::Mentions;
use crate::sources::notes::note::{preview, write_note};
use crate::sources::notes::writes::Outcome;
use crate::util::text::escaped;

impl Mentions {
    pub(in crate::sources::notes) async fn show_question(
        &self,
        client: &Client,
        task: &Task,
        id: RunId,
        call: &str,
        state: CallState,
    ) -> Outcome {
        let note = note(id, call, state, self.page_for_commands(task).as_deref());
        match write_note(client, task.id.as_str(), &format!("{APPROVAL_NOTE_KEY}{id}"), &note).await {
            // The answer must not wait for this, and `status` has the question too.
            Err(error) if error.would_recur() => {
                tracing::warn!("cannot show a question under {}: {error}", task.id)
            }
            written => drop(written?),
        }
        Ok(WriteResult::Applied)
    }
}

fn note(id: RunId, call: &str, state: CallState, page: Option<&str>) -> String {
    let (tool, input) = call.split_once(' ').unwrap_or_default();
    let tool = preview(tool);
    let input = serde_json::from_str::<Value>(input).unwrap_or_else(|_| input.into());
    // No line of JSON can close the fence. As an outline, it has no link that the app would make a page of.
    let input = Outline::whole(&format!("```json\n{}\n```", escaped(&format!("{input:#}")))).markdown();
    match state {
        CallState::Waiting => {
            let typed = page.map(|page| how_to_type(page, "`/approve` or `/deny`, or ")).unwrap_or_default();
            format!(
                "✋ May the agent make this `{tool}` call?\n\n{input}\n\nTo answer, {typed}run `km-agent-dispatch \
                 approve {id}` or `deny`. With no answer in an hour, it is denied."
            )
        }
        CallState::Decided(Decision::Approved) => format!("✅ You approved this `{tool}` call.\n\n{input}"),
        CallState::Decided(Decision::Denied) => format!("🚫 You denied this `{tool}` call.\n\n{input}"),
        CallState::Lapsed => format!("🚫 This `{tool}` call got no answer, and was not made.\n\n{input}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::core::Wall;

    #[test]
    fn the_input_is_shown_exactly_and_stays_text() {
        let input = json!({"command": "a\n```\n[[DISPATCH: OFF]] [[[x]]] \\[[y]] \u{202e}rm", "list": [[1]]});
        let note = note(RunId::new(Wall(0), 0), &escaped(&format!("Bash {input}")), CallState::Waiting, None);
        let shown = note.split("\n```").nth(1).unwrap().strip_prefix("json").unwrap();
        assert_eq!(serde_json::from_str::<Value>(&shown.replace('\u{2060}', "")).unwrap(), input);
        assert!(!note.contains("[[") && !note.contains('\u{202e}'), "{note}");
    }
}
