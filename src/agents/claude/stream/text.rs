//! Putting the answer together from claude's messages.

use crate::agents::findings::{Draft, is_blank, short_id};

#[derive(Default)]
pub struct Text {
    message_id: String,
    /// The draft holds text of the current message, not only of earlier ones.
    drafting: bool,
    called_tool: bool,
    /// How much of the draft `assistant` lines have confirmed; the rest came as deltas.
    confirmed_bytes: usize,
    /// How much of the draft the next message goes on from, because the output limit cut it off.
    kept_bytes: usize,
    /// The draft spans several messages.
    continued: bool,
    version_at_last_result: u64,
}

impl Text {
    /// The draft stays until the new message has text: it may be the only answer there will be.
    pub fn begin_message(&mut self, id: &str) {
        short_id(id).clone_into(&mut self.message_id);
        (self.drafting, self.called_tool) = (false, false);
        self.confirmed_bytes = self.kept_bytes;
    }

    pub fn is_of_message(&self, id: &str) -> bool {
        short_id(id) == self.message_id
    }

    pub fn delta(&mut self, text: &str, draft: &mut Draft) {
        if self.drafting {
            draft.append(text);
        } else {
            self.write(text, draft);
        }
    }

    pub fn block(&mut self, text: &str, draft: &mut Draft) {
        if self.write(text, draft) {
            self.confirmed_bytes = draft.text().len();
        }
    }

    pub fn tool_call(&mut self) {
        (self.called_tool, self.kept_bytes) = (true, 0);
    }

    /// `reason` is empty while the message goes on.
    pub fn stop(&mut self, reason: &str, draft: &Draft) {
        match reason {
            "" => {}
            "max_tokens" | "model_context_window_exceeded" if !self.called_tool => {
                if self.drafting {
                    self.kept_bytes = draft.text().len();
                }
            }
            _ => self.kept_bytes = 0,
        }
    }

    /// The answer of a turn whose result is `said`. That is only the last message's text, and may be none.
    pub fn answer(&self, said: &str, draft: &Draft) -> Option<String> {
        if is_blank(said) {
            return (draft.version != self.version_at_last_result).then(|| draft.text().to_owned());
        }
        let is_last_part = self.continued && draft.text().trim_end().ends_with(said.trim());
        Some(if is_last_part { draft.text() } else { said }.to_owned())
    }

    pub fn end_turn(&mut self, draft: &Draft) {
        self.version_at_last_result = draft.version;
        self.kept_bytes = 0;
        self.begin_message("");
    }

    /// Replaces what is unconfirmed, unless that would give up an earlier message for mere white space.
    fn write(&mut self, text: &str, draft: &mut Draft) -> bool {
        if !self.drafting {
            if self.confirmed_bytes == 0 && is_blank(text) {
                return false;
            }
            (self.drafting, self.continued) = (true, self.confirmed_bytes > 0);
        }
        draft.replace_from(self.confirmed_bytes, text);
        true
    }
}
