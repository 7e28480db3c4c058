//! Cutting a stream of bytes into JSON lines, in bounded memory.

use std::io::BufRead;

use serde_json::Value;

use crate::limits::MAX_JSON_VALUES_IN_A_LINE;
use crate::util::json;

const KEPT_CAPACITY_BYTES: usize = 64 << 10;
/// Longer than any id or keyword.
const ABRIDGED_STRING_BYTES: usize = 64;

pub enum Line {
    Event(Value),
    TooLong,
}

pub struct Lines {
    pending: Vec<u8>,
    max_bytes: usize,
    too_long: bool,
    /// Present when long strings are cut short as they arrive.
    abridger: Option<Lexer>,
}

impl Lines {
    pub fn whole(max_bytes: usize) -> Self {
        Self { pending: Vec::new(), max_bytes, too_long: false, abridger: None }
    }

    /// Keeps each line's structure, and only the start of each string.
    pub fn abridged(max_bytes: usize) -> Self {
        Self { abridger: Some(Lexer::default()), ..Self::whole(max_bytes) }
    }

    pub fn feed(&mut self, mut bytes: &[u8], mut on_line: impl FnMut(Line)) {
        while !bytes.is_empty() {
            let unread = bytes;
            // Reading a slice cannot fail, and this is the standard library's fast search.
            let length = bytes.skip_until(b'\n').unwrap_or_default();
            let piece = unread.get(..length).unwrap_or_default();
            self.append(piece);
            if piece.ends_with(b"\n") {
                self.finish().into_iter().for_each(&mut on_line);
            }
        }
    }

    /// Ends the pending line. One that is not JSON is passed over.
    pub fn finish(&mut self) -> Option<Line> {
        let line = if self.too_long || has_too_many_values(&self.pending) {
            Some(Line::TooLong)
        } else {
            json::parse_lossy(&self.pending).ok().map(Line::Event)
        };
        self.pending.clear();
        self.pending.shrink_to(KEPT_CAPACITY_BYTES);
        self.too_long = false;
        if let Some(lexer) = &mut self.abridger {
            *lexer = Lexer::default();
        }
        line
    }

    fn append(&mut self, piece: &[u8]) {
        if self.too_long {
            return;
        }
        match &mut self.abridger {
            None => self.pending.extend_from_slice(piece),
            Some(lexer) => self.pending.extend(
                piece
                    .iter()
                    .filter(|&&byte| lexer.step(byte).is_none_or(|offset| offset < ABRIDGED_STRING_BYTES)),
            ),
        }
        if self.pending.len() > self.max_bytes {
            self.pending = Vec::new();
            self.too_long = true;
        }
    }
}

fn has_too_many_values(line: &[u8]) -> bool {
    let mut lexer = Lexer::default();
    let mut separators = line.iter().filter(|&&byte| lexer.step(byte).is_none() && b",[{".contains(&byte));
    line.len() > MAX_JSON_VALUES_IN_A_LINE && separators.nth(MAX_JSON_VALUES_IN_A_LINE).is_some()
}

/// Knows just enough JSON to tell what is inside a string.
#[derive(Clone, Copy, Default)]
enum Lexer {
    #[default]
    Outside,
    Inside(usize),
    AfterBackslash(usize),
    HexDigits(usize, u8),
}

impl Lexer {
    /// The byte's offset in its string, if it is in one. All bytes of an escape share an offset.
    fn step(&mut self, byte: u8) -> Option<usize> {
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
