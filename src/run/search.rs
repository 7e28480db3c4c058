//! Searching what runs were asked, and what they answered.

use std::fs::{self, File};

use serde::Deserialize;
use unicode_normalization::char::decompose_canonical;

use crate::limits::{MAX_SEARCH_CHARS, MAX_SEARCHED_ANSWER_BYTES, MAX_SEARCHED_REQUEST_BYTES};
use crate::run::spool::{Entry, RunFolder};
use crate::util::private_file::read_at_most;
use crate::util::text::clean_line;

const EXCERPT_CHARS: usize = 200;
const CHARS_BEFORE_MATCH: usize = 60;

/// Words and "quoted phrases". All have to occur, in any order, whatever their case and accents.
#[derive(Clone, Debug)]
pub struct Search(Vec<String>);

impl Search {
    /// `None` if there is nothing to look for.
    pub fn parse(given: &str) -> Result<Option<Self>, String> {
        if given.chars().count() > MAX_SEARCH_CHARS {
            return Err(format!("the search is over the limit of {MAX_SEARCH_CHARS} characters"));
        }
        let mut terms = Vec::new();
        for (place, part) in fold(given).split('"').enumerate() {
            match place % 2 {
                0 => terms.extend(part.split_whitespace().map(String::from)),
                _ => terms.push(part.trim().to_owned()),
            }
        }
        terms.retain(|term| !term.is_empty());
        Ok((!terms.is_empty()).then_some(Self(terms)))
    }

    /// Takes no more of the texts than it needs.
    pub fn matches(&self, texts: impl IntoIterator<Item = String>) -> bool {
        let mut missing = Vec::from_iter(&self.0);
        texts.into_iter().any(|text| {
            let text = fold(&text);
            missing.retain(|term| !text.contains(*term));
            missing.is_empty()
        })
    }

    /// The text around the first match, from the start of its line if that is near.
    pub fn excerpt(&self, text: &str) -> Option<String> {
        let folded = fold(text);
        let in_folded = self.0.iter().filter_map(|term| folded.find(term)).min()?;
        let mut so_far = String::new();
        let (at, _) = text.char_indices().find(|&(_, c)| {
            push_folded(&mut so_far, c);
            so_far.len() > in_folded
        })?;
        let line = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let cut =
            text[line..at].char_indices().rev().nth(CHARS_BEFORE_MATCH).map(|(offset, _)| line + offset);
        Some(format!(
            "{}{}",
            cut.map_or("", |_| "…"),
            clean_line(&text[cut.unwrap_or(line)..], EXCERPT_CHARS)
        ))
    }
}

fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    text.chars().for_each(|c| push_folded(&mut folded, c));
    folded
}

/// Drops what people do not mean to tell apart: case, accents, the shape of a quote, and the kind and amount of space.
fn push_folded(folded: &mut String, c: char) {
    match c {
        '!'..='~' => folded.push(c.to_ascii_lowercase()),
        _ if c.is_whitespace() => folded.extend((!folded.ends_with(' ')).then_some(' ')),
        '‘' | '’' => folded.push('\''),
        '“' | '”' => folded.push('"'),
        _ => decompose_canonical(c, |part| match part {
            '\u{300}'..='\u{36f}' => {}
            'ς' => folded.push('σ'),
            _ => folded.extend(part.to_lowercase()),
        }),
    }
}

/// The request alone, if the folder has it.
pub fn request(folder: &RunFolder) -> Option<String> {
    // A search reads every run's spec, so only this field is kept.
    #[derive(Deserialize)]
    struct Spec {
        origin: Origin,
    }
    #[derive(Deserialize)]
    struct Origin {
        request: Option<String>,
    }
    serde_json::from_slice::<Spec>(&fs::read(folder.entry(Entry::Spec)).ok()?).ok()?.origin.request
}

pub fn answer(folder: &RunFolder) -> Option<String> {
    start_of(folder, Entry::Answer, MAX_SEARCHED_ANSWER_BYTES)
}

/// The request and the answer, each read when it is taken. An older folder has the request only within its prompt.
pub fn texts(folder: RunFolder) -> impl Iterator<Item = String> {
    let request_or_prompt = |folder: &RunFolder| {
        request(folder).or_else(|| start_of(folder, Entry::Prompt, MAX_SEARCHED_REQUEST_BYTES))
    };
    [request_or_prompt, answer].into_iter().filter_map(move |read| read(&folder))
}

fn start_of(folder: &RunFolder, entry: Entry, max_bytes: usize) -> Option<String> {
    let bytes = read_at_most(File::open(folder.entry(entry)).ok()?, max_bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(given: &str) -> Search {
        Search::parse(given).unwrap().unwrap()
    }

    #[test]
    fn every_word_and_phrase_has_to_occur_in_one_text_or_another() {
        let texts = || ["Book the VENUE", "Cafe\u{301} Zürich costs 50% (net)"].map(String::from);
        for given in
            ["venue book", "venue CAFÉ", "\"the venue\"", "“the venue” 50% (net", "ZÜR", "\"zürich costs"]
        {
            assert!(search(given).matches(texts()), "{given}");
        }
        for given in ["venue hotel", "\"venue the\"", "b..k", "\"venue café\""] {
            assert!(!search(given).matches(texts()), "{given}");
        }
        assert!(Search::parse(" \"\" ").unwrap().is_none());
        assert!(Search::parse(&"x".repeat(MAX_SEARCH_CHARS + 1)).unwrap_err().contains("limit"));
    }

    #[test]
    fn what_keyboards_and_line_breaks_do_to_a_text_makes_no_difference() {
        for (given, text) in [
            ("don’t", "Don't"),
            ("\"big venue\"", "a big\n  venue"),
            ("istanbul", "İstanbul"),
            ("ΟΔΟΣ", "οδόστρωμα"),
            ("οδος", "ΟΔΟΣ"),
            ("zurich", "Zürich"),
            ("한국", "대한국민"),
        ] {
            assert!(search(given).matches([text.into()]), "{given}");
            assert!(search(given).excerpt(text).is_some(), "{given}");
        }
    }

    #[test]
    fn an_excerpt_shows_a_match_that_is_far_into_its_line() {
        let text = format!("first line\n{} Needle {}", "é".repeat(900), "x".repeat(900));
        let excerpt = search("needle").excerpt(&text).unwrap();
        assert!(
            excerpt.starts_with("…é") && excerpt.contains(" Needle ") && excerpt.ends_with("x…"),
            "{excerpt}"
        );
        assert_eq!(search("absent").excerpt(&text), None);
    }
}
