//! All of a program's stdout is the answer, and only its exit code says so.

use crate::agents::findings::{Findings, is_blank};
use crate::agents::reader::Reader;
use crate::agents::steps::Step;
use crate::agents::transcript::Ending;
use crate::agents::verdict::{failed, unavailable};
use crate::core::{SessionId, Verdict};
use crate::limits::MAX_OUTPUT_LINE_BYTES;

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_LATER: i32 = 75;
/// A shell's codes for a missing program, and ssh's for a machine that it cannot reach.
const NEVER_RAN: [i32; 3] = [126, 127, 255];

#[derive(Default)]
pub struct Stream {
    /// What may be the start of a character.
    pending: Vec<u8>,
}

impl Stream {
    fn decode(&mut self, bytes: &[u8]) -> String {
        self.pending.extend_from_slice(bytes);
        let unfinished = self.pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.pending.split_off(self.pending.len() - unfinished);
        String::from_utf8_lossy(&std::mem::replace(&mut self.pending, rest)).into_owned()
    }
}

impl Reader for Stream {
    fn feed(&mut self, bytes: &[u8], found: &mut Findings) {
        append(&self.decode(bytes), found);
    }

    fn finish(&mut self, ending: &Ending, stderr: &str, found: &mut Findings) -> Option<Verdict> {
        append(&String::from_utf8_lossy(&self.pending), found);
        let verdict =
            if let Ending::Exited { code } = ending { Some(verdict(*code, found, stderr)) } else { None };
        // Silence proves nothing here, so a program that was started has worked unless it says otherwise.
        found.worked = !matches!(verdict, Some(Verdict::Unavailable(_)))
            && !matches!(ending, Ending::Lost | Ending::Unavailable { .. } | Ending::Misconfigured { .. });
        verdict
    }

    fn steps(&mut self, bytes: &[u8], _: &mut Option<SessionId>) -> Vec<Step> {
        Vec::from_iter(Step::said(&self.decode(bytes)))
    }
}

fn append(text: &str, found: &mut Findings) {
    found.dropped_line |= found.draft.text().len() + text.len() > MAX_OUTPUT_LINE_BYTES;
    if !found.dropped_line {
        found.draft.append(text);
    }
}

fn verdict(code: i32, found: &Findings, stderr: &str) -> Verdict {
    let stdout = found.draft.text();
    let said = last_line(stderr).or_else(|| last_line(stdout)).unwrap_or("the program gave no reason");
    let cause = format!("exit {code}: {said}");
    match code {
        0 if found.dropped_line => {
            failed(&format!("the answer passed the limit of {} MiB", MAX_OUTPUT_LINE_BYTES >> 20))
        }
        0 => Verdict::Answered,
        TRY_LATER => unavailable(&cause),
        _ if NEVER_RAN.contains(&code) && is_blank(stdout) => unavailable(&cause),
        _ => failed(&cause),
    }
}

fn last_line(text: &str) -> Option<&str> {
    text.lines().rev().map(str::trim).find(|line| !line.is_empty())
}
