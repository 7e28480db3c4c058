//! From a run's output files to its text and its report.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tempfile::NamedTempFile;

use crate::agents::{self, Ending, Transcript};
use crate::core::{Report, Verdict, Wall, wall_clock};
use crate::run::spool::{Entry, Exit, Probe, RunFolder};
use crate::util::private_file::{if_found, read_at_most};

const CHUNK_BYTES: usize = 32 << 10;
const STDERR_TAIL_BYTES: u64 = 16 << 10;

/// The answer or partial text of a finished run, or the text so far of a live one.
pub fn reply_text(folder: &RunFolder) -> io::Result<String> {
    if let Some(answer) = if_found(fs::read(folder.entry(Entry::Answer)))? {
        return Ok(String::from_utf8_lossy(&answer).into_owned());
    }
    match folder.probe()? {
        Probe::Missing => {
            let message = format!("the run folder {} is gone", folder.path().display());
            Err(io::Error::new(ErrorKind::NotFound, message))
        }
        Probe::Unstarted | Probe::Alive => match if_found(fs::read(folder.entry(Entry::Draft)))? {
            // An append may be under way, and have got as far as half a character.
            Some(draft) => Ok(draft.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned()),
            None => Ok(Tail::open(folder)?.catch_up()?.text_so_far().to_owned()),
        },
        Probe::Exited | Probe::Lost => Tail::open(folder)?.conclude(TimeZone::UTC).map(|(_, text)| text),
    }
}

/// Whether a run that is over ended with an answer.
pub fn holds_answer(folder: &RunFolder) -> io::Result<bool> {
    Ok(Tail::open(folder)?.conclude(TimeZone::UTC)?.0.verdict == Verdict::Answered)
}

/// When and how a run ended, if nothing of it is alive. It changes nothing, so it needs no daemon.
pub fn end_of(folder: &RunFolder) -> io::Result<Option<(Wall, Report)>> {
    let is_over = match folder.probe()? {
        Probe::Exited => true,
        Probe::Lost => !folder.output_is_held()?,
        Probe::Missing | Probe::Unstarted | Probe::Alive => false,
    };
    let Some(at) = folder.ended_at().filter(|_| is_over) else { return Ok(None) };
    Ok(Some((at, Tail::open(folder)?.conclude(TimeZone::system())?.0)))
}

/// See [`Transcript::is_narration`].
pub fn is_narration(folder: &RunFolder) -> io::Result<bool> {
    Ok(Tail::open(folder)?.catch_up()?.is_narration())
}

/// Feeds a transcript each byte of a run's stdout once.
pub struct Tail<'a> {
    folder: &'a RunFolder,
    offset: u64,
    transcript: Transcript,
}

impl<'a> Tail<'a> {
    pub fn new(folder: &'a RunFolder, transcript: Transcript) -> Self {
        Self { folder, offset: 0, transcript }
    }

    pub fn open(folder: &'a RunFolder) -> io::Result<Self> {
        let agent = match folder.spec() {
            Ok(spec) => spec.agent,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) => {
                guess_agent(folder)?
            }
            Err(error) => return Err(error),
        };
        Ok(Self::new(folder, Transcript::new(agent)))
    }

    /// Reads up to the file's present end, and so returns even if the writer is faster.
    pub fn catch_up(&mut self) -> io::Result<&Transcript> {
        if let Some(mut file) = if_found(File::open(self.folder.entry(Entry::Stdout)))? {
            let unread = file.metadata()?.len().saturating_sub(self.offset);
            file.seek(SeekFrom::Start(self.offset))?;
            let (mut file, mut chunk) = (file.take(unread), [0; CHUNK_BYTES]);
            while let length @ 1.. = file.read(&mut chunk)? {
                self.transcript.feed(&chunk[..length]);
                self.offset += length as u64;
            }
        }
        Ok(&self.transcript)
    }

    /// The report and the text of a run that is over. The report states times in `zone`.
    pub fn conclude(mut self, zone: TimeZone) -> io::Result<(Report, String)> {
        self.catch_up()?;
        let exit = match self.folder.exit()? {
            Some(exit) if self.folder.has(Entry::Stdout)? => exit,
            _ => Exit { ending: unrecorded_ending(self.folder)?, ended_at: wall_clock() },
        };
        let ended_at = Timestamp::from_millisecond(exit.ended_at.0).unwrap_or_default();
        Ok(self.transcript.conclude(
            &exit.ending,
            &stderr_tail(self.folder)?,
            &ended_at.to_zoned_datetime(zone),
        ))
    }
}

/// An unreadable spec must not cost the answer beside it.
fn guess_agent(folder: &RunFolder) -> io::Result<&'static agents::Kind> {
    let start = if_found(File::open(folder.entry(Entry::Stdout)).and_then(|file| read_at_most(file, 256)))?;
    Ok(agents::recognize(&String::from_utf8_lossy(&start.unwrap_or_default())))
}

fn unrecorded_ending(folder: &RunFolder) -> io::Result<Ending> {
    Ok(if folder.has(Entry::Stop)? {
        Ending::Stopped
    } else if !folder.has(Entry::Lock)? || !folder.has(Entry::Stdout)? {
        Ending::Unrecorded { cause: "the run's folder was deleted".into() }
    } else if folder.has(Entry::Started)? && folder.has(Entry::Exit)? {
        Ending::Unrecorded { cause: "the run's end could not be written, as on a full disk".into() }
    } else if folder.has(Entry::Started)? {
        Ending::Lost
    } else {
        let cause = "a run could not be started, nor the reason recorded: is the disk full?";
        Ending::Unavailable { cause: cause.to_owned() }
    })
}

pub fn stderr_tail(folder: &RunFolder) -> io::Result<String> {
    let mut tail = Vec::new();
    if let Some(mut file) = if_found(File::open(folder.entry(Entry::Stderr)))? {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(STDERR_TAIL_BYTES)))?;
        file.take(STDERR_TAIL_BYTES).read_to_end(&mut tail)?;
    }
    Ok(String::from_utf8_lossy(&tail).into_owned())
}

/// Mirrors the text so far in `draft.md`, so that a reader need not parse the output again.
#[derive(Default)]
pub struct DraftFile(Option<Mirrored>);

struct Mirrored {
    file: File,
    rewrites: u64,
    bytes: usize,
}

impl DraftFile {
    pub fn update(&mut self, folder: &RunFolder, transcript: &Transcript) {
        self.0 = Self::write(self.0.take(), folder, transcript).ok();
        if self.0.is_none() {
            // Readers then fall back on the output.
            let _ = fs::remove_file(folder.entry(Entry::Draft));
        }
    }

    fn write(last: Option<Mirrored>, folder: &RunFolder, transcript: &Transcript) -> io::Result<Mirrored> {
        let (text, rewrites) = (transcript.text_so_far().as_bytes(), transcript.rewrites());
        let file = if let Some(mut last) = last.filter(|last| last.rewrites == rewrites) {
            last.file.write_all(text.get(last.bytes..).unwrap_or_default())?;
            last.file
        } else {
            let mut staged = NamedTempFile::new_in(folder.path())?;
            staged.write_all(text)?;
            staged.persist(folder.entry(Entry::Draft))?
        };
        Ok(Mirrored { file, rewrites, bytes: text.len() })
    }
}
