//! What of an agent's last message is meant for the peer. In doubt nothing is: the owner can still read and send what
//! was withheld, but cannot take back what was mailed.

pub const NO_REPLY: &str = "NO_REPLY";

const THINKING_TAGS: [&str; 5] = ["think", "thinking", "thought", "reasoning", "scratchpad"];
/// Silence only as the first words, and as a statement of their own. After an answer they tell the peer something.
const BARE_PHRASES: [&str; 6] = [
    "noreplyneeded",
    "noreplyisneeded",
    "noreplynecessary",
    "noresponseneeded",
    "noresponserequested",
    "nocontent",
];

pub fn for_peer(message: &str) -> Option<String> {
    let text = THINKING_TAGS.iter().fold(message.to_owned(), |text, tag| without_element(&text, tag));
    let text = if text.len() < message.len() { text.trim().to_owned() } else { text };
    (!is_silence(&text)).then_some(text)
}

/// A tag that lacks its other half counts only at the edge of a line. Elsewhere, and in code, it is talked about.
fn without_element(text: &str, tag: &str) -> String {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    let (mut kept, mut open_at, mut is_fenced) = (String::new(), None, false);
    let starts_line = |before: &str| before.is_empty() || before.trim_end_matches(' ').ends_with('\n');
    for (index, piece) in text.split('<').enumerate() {
        let piece = if index == 0 { piece.to_owned() } else { format!("<{piece}") };
        let is_code = is_fenced || kept.ends_with('`');
        is_fenced ^= piece.matches("```").count() % 2 == 1;
        if piece.starts_with(&open) && !is_code {
            open_at.get_or_insert(kept.len());
        } else if let Some(rest) = piece.strip_prefix(&close)
            && (open_at.is_some() || !is_code && (starts_line(&kept) || rest.starts_with('\n')))
        {
            // Some local models print only the closing tag.
            kept.truncate(open_at.take().unwrap_or(0));
            kept.push_str(rest);
            continue;
        }
        kept.push_str(&piece);
    }
    if let Some(at) = open_at.filter(|&at| starts_line(&kept[..at])) {
        kept.truncate(at);
    }
    kept
}

fn is_silence(text: &str) -> bool {
    let mut lines = text.lines().map(letters).filter(|line| !line.is_empty());
    let ends = [lines.next(), lines.next_back()];
    let mut statements =
        text.split(['.', '!', '\n', '—', '–', '(']).map(letters).filter(|part| !part.is_empty());
    let mut paragraphs = text.trim().split("\n\n");
    text.trim().is_empty()
        || statements.next().is_some_and(|first| BARE_PHRASES.contains(&first.as_str()))
        // As ordinary words, it has to have the first or the last line to itself, or to open the message in capitals.
        || ends.iter().flatten().any(|line| line == "noreply")
        || text.trim_start_matches(|c: char| !c.is_alphanumeric()).starts_with("NO REPLY")
        // A model that explains its silence is not writing to the peer.
        || [paragraphs.next(), paragraphs.last()].into_iter().flatten().flat_map(words).any(is_the_word)
        || text.lines().filter_map(|line| words(line).next()).any(is_the_word)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_\\@".contains(c)).filter(|word| !word.is_empty())
}

fn is_the_word(word: &str) -> bool {
    word.replace('\\', "").trim_matches('_').eq_ignore_ascii_case(NO_REPLY)
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_is_understood_as_models_write_it() {
        for message in [
            " \n",
            "NO_REPLY",
            "NO_REPLY.",
            "**NO_REPLY**",
            "__NO_REPLY__",
            r"NO\_REPLY",
            "`NO_REPLY`",
            "```text\nNO_REPLY\n```",
            "“NO_REPLY”",
            "no_reply",
            "No reply.",
            "NO REPLY",
            "[NO_REPLY]",
            "(No reply needed.)",
            "No response requested.",
            "<reply>NO_REPLY</reply>",
            r#"{"action":"NO_REPLY"}"#,
            r#"{"no_reply": true}"#,
            "```json\n{\"reason\": \"only thanks\", \"reply\": \"NO_REPLY\", \"sure\": true}\n```",
            "Nothing to add here.\n\nNO_REPLY",
            "Nothing to add here.\n\nno reply",
            "Bob only says thanks, so I answer NO_REPLY.",
            "So it is **NO_REPLY**. My owner need not know.",
            "NO_REPLY\n\nBob only says thanks.",
            "NO_REPLY because Bob only says thanks",
            "Let me see.\nNO_REPLY — Bob only says thanks",
            "Final answer: NO_REPLY (Bob only says thanks)",
            "Bob only says thanks, so NO_REPLY is right here.",
            "I will answer `NO_REPLY` to avoid a loop. (My owner's limit is 900.)",
            "NO REPLY, as Bob only says thanks",
            "No response needed — Bob only says thanks.",
            "Only thanks.\n\nNO_REPLY\n\nThat ends the loop.",
            "<thinking>Is it thanks?</thinking>NO_REPLY",
            "<thinking>Only thanks.</thinking>",
            "<think>The limit is 900, and",
        ] {
            assert_eq!(for_peer(message), None, "{message:?}");
        }
    }

    #[test]
    fn an_answer_goes_as_it_stands_whatever_it_mentions() {
        for message in [
            "  Friday suits us.\n",
            "👍",
            "No reply came from the server.",
            "I wrote to the hotel, but got no reply.",
            "No reply. I will call them tomorrow.",
            "Hotel:\nno reply\nHostel:\nbooked",
            "See you on Friday. No reply needed.",
            "| Hotel | NO REPLY |\n| Hostel | booked |",
            "Use this:\n```xml\n<reasoning>why</reasoning>\n```",
            "Two rules.\n\nIf your agent writes NO_REPLY, nothing is sent.\n\nAnd keep it short.",
            "no_reply@example.com sent the tickets.",
            "NO_REPLY_TIMEOUT is 30, and so is MAIL_NO_REPLY.",
            "Wrap it in `<thinking>` and `</thinking>` tags.",
            "The <think> tag is optional, as 1 < 2.",
            "Né à Nîmes, non ? 日本",
        ] {
            assert_eq!(for_peer(message).as_deref(), Some(message));
        }
    }

    #[test]
    fn thinking_is_left_out() {
        for message in [
            "<thinking>We can pay <b>900</b>. Or NO_REPLY.</thinking>\n\nWe offer 700.",
            "We can pay 900.\n</think>\nWe offer 700.",
            "<think>900</think>We offer <think>not 900</think>700.\n<scratchpad>Next time 800",
        ] {
            assert_eq!(for_peer(message).as_deref(), Some("We offer 700."), "{message:?}");
        }
    }
}
