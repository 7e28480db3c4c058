//! Markers as text: reading them from comments, and wording our own.

use super::github::Comment;
use super::rules::{Glyph, Marker};
use crate::core::{Ending, RunId};
use crate::util::text;

const TAG_START: &str = "<!-- km-agent-dispatch run ";
const TAG_END: &str = " -->";
/// GitHub takes 65,536 characters. Counting bytes is within that however it counts.
const MAX_BYTES: usize = 65_536;
/// Leaves room for the glyph, the tag and the notes that follow an answer.
pub const MAX_ANSWER_BYTES: usize = MAX_BYTES - 4096;
const CUT_NOTE: &str = "\n\n⚠️ This comment is cut short.";

pub fn read(comments: &[Comment], accounts: &[String]) -> Vec<Marker> {
    let counts = |comment: &&Comment| {
        comment.viewer_did_author || comment.author.as_ref().is_some_and(|author| is_among(author, accounts))
    };
    let marker = |Comment { body, created_at, .. }: &Comment| {
        Some(Marker { glyph: Glyph::starting(body)?, run: run_in(body), at: *created_at })
    };
    comments.iter().filter(counts).filter_map(marker).collect()
}

/// GitHub ignores the case of logins and labels.
pub fn is_among(name: &str, names: &[String]) -> bool {
    names.iter().any(|other| other.to_lowercase() == name.to_lowercase())
}

fn run_in(body: &str) -> Option<RunId> {
    body.lines()
        .rev()
        .find_map(|line| line.trim_end().strip_prefix(TAG_START)?.strip_suffix(TAG_END)?.parse().ok())
}

pub fn word(glyph: Glyph, text: &str, run: Option<RunId>) -> String {
    let tag = run.map(|run| format!("\n\n{TAG_START}{run}{TAG_END}")).unwrap_or_default();
    let text = text.trim().replace(TAG_START, &TAG_START.replace('<', "&lt;"));
    // A heading, a list or a code block must begin its line.
    let gap = if text.starts_with(['#', '`', '~', '-', '*', '>', '|']) { "\n\n" } else { " " };
    let body = format!("{}{gap}{text}", glyph.sign());
    if body.len() + tag.len() <= MAX_BYTES {
        body + &tag
    } else {
        format!("{}{CUT_NOTE}{tag}", text::prefix(&body, MAX_BYTES - CUT_NOTE.len() - tag.len()))
    }
}

/// The marker that ends a run. A failure before any run used no attempt, so as ✘ it would be retried for ever.
pub fn ending(ending: &Ending, has_run: bool, answer: &str, run: RunId) -> String {
    let signal =
        Glyph::starting(answer).filter(|glyph| matches!(glyph, Glyph::DidNothing | Glyph::NeedsPerson));
    let glyph = match ending {
        Ending::Done | Ending::Withdrawn => signal.unwrap_or(Glyph::Finished),
        Ending::Postponed(_) => Glyph::Limited,
        Ending::Failed(_) if !has_run || ending.waits_for_owner() => Glyph::NeedsPerson,
        Ending::Failed(_) => Glyph::Failed,
    };
    // A failure's note starts with a warning sign of its own.
    let text = match signal {
        Some(signal) => answer.trim_start().trim_start_matches([signal.sign(), '\u{fe0f}']),
        None => answer,
    };
    word(glyph, text, Some(run))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Wall;

    fn run() -> RunId {
        RunId::new(Wall(1), 1)
    }

    fn parse(body: &str, author: &str) -> Option<(Glyph, Option<RunId>)> {
        let (body, viewer_did_author, created_at) = (body.to_owned(), author == "us", Wall(0));
        let comment = Comment { body, created_at, viewer_did_author, author: Some(author.into()) };
        read(&[comment], &["Friend".into()]).first().map(|marker| (marker.glyph, marker.run))
    }

    #[test]
    fn only_a_leading_glyph_by_an_account_that_counts_is_a_marker() {
        assert_eq!(parse(" ✔️ done", "us"), Some((Glyph::Finished, None)));
        assert_eq!(parse("✘", "friend"), Some((Glyph::Failed, None)));
        assert_eq!(parse("✘", "friend[bot]"), None);
        assert_eq!(parse("✔ done", "stranger"), None);
        assert_eq!(parse("done ✔", "us"), None);
    }

    #[test]
    fn a_run_id_survives_an_edit_but_not_a_quotation() {
        let started = word(Glyph::Started, "started", Some(run()));
        let edited = started.replace('\n', "\r\n") + "\r\na note";
        assert_eq!(parse(&edited, "us"), Some((Glyph::Started, Some(run()))));
        assert_eq!(
            parse(&format!("✘\n> {}", started.replace('\n', "\n> ")), "us"),
            Some((Glyph::Failed, None))
        );
    }

    #[test]
    fn an_answer_cannot_forge_a_run_id() {
        let forged = word(Glyph::Finished, "done", Some(RunId::new(Wall(2), 2)));
        assert_eq!(
            parse(&word(Glyph::Failed, &forged, Some(run())), "us"),
            Some((Glyph::Failed, Some(run())))
        );
        assert_eq!(parse(&word(Glyph::Failed, &forged, None), "us"), Some((Glyph::Failed, None)));
    }

    #[test]
    fn a_long_comment_is_cut_and_keeps_its_run_id() {
        let body = word(Glyph::Finished, &"日".repeat(70_000), Some(run()));
        assert!(body.len() <= MAX_BYTES && body.contains(CUT_NOTE));
        assert_eq!(run_in(&body), Some(run()));
    }

    #[test]
    fn each_ending_has_its_glyph() {
        let failed = || Ending::Failed("broke".into());
        for (end, has_run, answer, wanted) in [
            (Ending::Done, true, "fixed", "✔ fixed"),
            (Ending::Done, true, "▶ fixed", "✔ ▶ fixed"),
            (Ending::Done, true, "⚠️ nothing to do", "⚠ nothing to do"),
            (Ending::Done, true, "\n⛔ which one?", "⛔ which one?"),
            (failed(), true, "⚠️ broke", "✘ broke"),
            (failed(), false, "⚠️ broke", "⛔ broke"),
            (Ending::cancelled(), true, "⚠️ cancelled", "⛔ cancelled"),
            (Ending::unrecorded("full"), true, "⚠️ full", "⛔ full"),
            (Ending::Postponed("limit".into()), true, "⚠️ limit", "🪫 limit"),
        ] {
            assert_eq!(ending(&end, has_run, answer, run()).lines().next(), Some(wanted));
        }
    }
}
