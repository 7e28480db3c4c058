//! JSON as JavaScript writes it.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

const ESCAPE_LEN: usize = r"\ud83d".len();

/// Parses JSON whose strings may hold invalid UTF-8 or half a surrogate pair; each becomes U+FFFD.
pub fn parse_lossy<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes).or_else(|error| match mend(&String::from_utf8_lossy(bytes)) {
        mended if mended.as_bytes() == bytes => Err(error),
        mended => serde_json::from_str(&mended),
    })
}

/// Replaces each escape that is half a surrogate pair.
pub fn mend(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(offset) = json.as_bytes().get(at..).and_then(|rest| rest.iter().position(|&b| b == b'\\'))
    {
        at += offset;
        at += match (code_unit(json, at), code_unit(json, at + ESCAPE_LEN)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE_LEN,
            (Some(0xD800..=0xDFFF), _) => {
                mended.to_mut().replace_range(at..at + ESCAPE_LEN, r"\ufffd");
                ESCAPE_LEN
            }
            _ => 2,
        };
    }
    mended
}

fn code_unit(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + ESCAPE_LEN)?.strip_prefix(r"\u")?, 16).ok()
}

/// Tells without parsing. A parsed value takes 72 bytes or more, and its text as few as 2, so size is a poor bound.
pub fn has_more_values(json: &[u8], max: usize) -> bool {
    let mut lexer = Lexer::default();
    let mut separators = json.iter().filter(|&&byte| lexer.step(byte).is_none() && b",[{".contains(&byte));
    json.len() > max && separators.nth(max).is_some()
}

/// Knows just enough JSON to tell what is inside a string.
#[derive(Clone, Copy, Default)]
pub enum Lexer {
    #[default]
    Outside,
    Inside(usize),
    AfterBackslash(usize),
    HexDigits(usize, u8),
}

impl Lexer {
    /// The byte's offset in its string, if it is in one. All bytes of an escape share an offset.
    pub fn step(&mut self, byte: u8) -> Option<usize> {
        let (next, offset) = match (*self, byte) {
            (Self::Outside, b'"') => (Self::Inside(0), None),
            (Self::Outside, _) | (Self::Inside(_), b'"') => (Self::Outside, None),
            (Self::Inside(at), b'\\') => (Self::AfterBackslash(at), Some(at)),
            (Self::AfterBackslash(at), b'u') => (Self::HexDigits(at, 4), Some(at)),
            (Self::HexDigits(at, left @ 2..), _) => (Self::HexDigits(at, left - 1), Some(at)),
            (Self::Inside(at) | Self::AfterBackslash(at) | Self::HexDigits(at, _), _) => {
                (Self::Inside(at.saturating_add(1)), Some(at))
            }
        };
        *self = next;
        offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_outside_strings() {
        let json = br#"{"a,\",[": [1, 2, "{,"]}"#;
        assert!(has_more_values(json, 3) && !has_more_values(json, 4));
    }

    #[test]
    fn half_a_pair_becomes_a_replacement_character() {
        for (json, wanted) in [
            (r#""cut \ud83d""#, "cut \u{fffd}"),
            (r#""\ude00 \ud83d\ude00 \ud83d\ud83d\ude00""#, "\u{fffd} 😀 \u{fffd}😀"),
            (r#""\\ud83d \ud83d""#, "\\ud83d \u{fffd}"),
        ] {
            assert_eq!(parse_lossy::<String>(json.as_bytes()).unwrap(), wanted);
        }
        assert_eq!(parse_lossy::<String>(b"\"a\xffb\"").unwrap(), "a\u{fffd}b");
        assert!(parse_lossy::<String>(b"\"open\\").is_err());
    }
}
