//! Any program as an executor: all of its stdout is the answer, and only its exit code says so.

use super::findings::{Findings, is_blank};
use super::transcript::{Ending, MAX_LINE_BYTES, failed, unavailable};
use crate::core::Verdict;

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_LATER: i32 = 75;
/// A shell's codes for a missing program, and ssh's for a machine that it cannot reach.
const NEVER_RAN: [i32; 3] = [126, 127, 255];

/// Turns bytes that are split anywhere into text.
#[derive(Default)]
pub struct Decoder {
    /// What may be the start of a character.
    pending: Vec<u8>,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        self.pending.extend_from_slice(bytes);
        let unfinished = self.pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.pending.split_off(self.pending.len() - unfinished);
        String::from_utf8_lossy(&std::mem::replace(&mut self.pending, rest)).into_owned()
    }

    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.pending)).into_owned()
    }
}

pub fn read(text: &str, found: &mut Findings) {
    found.dropped_line |= found.draft.text().len() + text.len() > MAX_LINE_BYTES;
    if !found.dropped_line {
        found.draft.append(text);
    }
}

/// For a program that exited by itself; other endings are judged like any executor's.
pub fn verdict(code: i32, found: &Findings, stderr: &str) -> Verdict {
    let stdout = found.draft.text();
    let said = last_line(stderr).or_else(|| last_line(stdout)).unwrap_or("the program gave no reason");
    let cause = format!("exit {code}: {said}");
    match code {
        0 if found.dropped_line => {
            failed(&format!("the answer passed the limit of {} MiB", MAX_LINE_BYTES >> 20))
        }
        0 => Verdict::Answered,
        TRY_LATER => unavailable(&cause),
        _ if NEVER_RAN.contains(&code) && is_blank(stdout) => unavailable(&cause),
        _ => failed(&cause),
    }
}

/// Silence proves nothing here, so a program that was started has worked unless it says otherwise.
pub fn worked(ending: &Ending, verdict: &Verdict) -> bool {
    !matches!(verdict, Verdict::Unavailable(_) | Verdict::Lost)
        && !matches!(ending, Ending::Misconfigured { .. })
}

fn last_line(text: &str) -> Option<&str> {
    text.lines().rev().map(str::trim).find(|line| !line.is_empty())
}
