//! Cutting a stream of bytes into JSON lines, in bounded memory.

use std::io::BufRead;

use serde_json::Value;

use crate::limits::MAX_JSON_VALUES_IN_A_LINE;
use crate::util::json::{self, Lexer};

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
        let line = if self.too_long || json::has_more_values(&self.pending, MAX_JSON_VALUES_IN_A_LINE) {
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
