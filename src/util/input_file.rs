//! Reading a file that somebody else has named. It may be huge, endless, a folder or a pipe.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::privacy;
use super::private_file::read_at_most;

const HEAD_BYTES: usize = 4096;
/// For the writer in `make-config > pipe &`, which may start after us.
const WAIT_FOR_WRITER: Duration = Duration::from_millis(500);
/// The writer may be asking for a passphrase.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(2);

/// The bytes of a text in UTF-8, or in UTF-16 with its byte order mark.
pub fn text(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    read(path, max_bytes, |head| match head {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Ok(()),
        _ if !head.contains(&0) => Ok(()),
        _ => Err("this is not valid text; check the path, or save the file as plain UTF-8"),
    })
}

/// A text in UTF-8.
pub fn string(path: &Path, max_bytes: usize) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&text(path, max_bytes)?).into_owned())
}

/// Reads on only if `judge` accepts the first bytes. Fails with `FileTooLarge` past `max_bytes`.
pub fn read<E: ToString>(
    path: &Path,
    max_bytes: usize,
    judge: impl FnOnce(&[u8]) -> Result<(), E>,
) -> io::Result<Vec<u8>> {
    // Without NONBLOCK, a named pipe that has no writer would be waited on for ever.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let file = file.map_err(privacy::explain)?;
    let found = file.metadata()?;
    if found.is_dir() {
        return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder; name a file instead"));
    }
    // The pipe of `<(…)` or `/dev/stdin` has had its writer from the start.
    let is_inherited = path.starts_with("/dev") || path.starts_with("/proc");
    let mut input = Input { file, awaits_writer: found.file_type().is_fifo() && !is_inherited };
    let mut bytes = read_at_most(&mut input, HEAD_BYTES)?;
    judge(&bytes).map_err(|flaw| io::Error::new(ErrorKind::InvalidData, flaw.to_string()))?;
    let fits = found.len() <= max_bytes as u64;
    if fits && bytes.len() == HEAD_BYTES {
        input.take((max_bytes + 1).saturating_sub(HEAD_BYTES) as u64).read_to_end(&mut bytes)?;
    }
    if !fits || bytes.len() > max_bytes {
        let limit = format!("it is over the limit of {} MiB; check the path", max_bytes >> 20);
        return Err(io::Error::new(ErrorKind::FileTooLarge, limit));
    }
    Ok(bytes)
}

/// A file whose reads wait, but not for ever.
struct Input {
    file: File,
    /// Until it has had a writer, a pipe reads as if it had ended.
    awaits_writer: bool,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let began = Instant::now();
        loop {
            let (patience, cause) = match self.file.read(buffer) {
                Ok(0) if self.awaits_writer => (WAIT_FOR_WRITER, "it is a pipe that nothing writes to"),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    (MAX_SILENCE, "nothing has come from it for a minute")
                }
                outcome => {
                    self.awaits_writer = false;
                    return outcome;
                }
            };
            if began.elapsed() > patience {
                return Err(io::Error::new(
                    ErrorKind::TimedOut,
                    format!("{cause}; name a plain file instead"),
                ));
            }
            sleep(PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    const MAX: usize = 1 << 20;

    #[test]
    fn a_file_is_read_up_to_the_limit_and_no_further() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for length in [0, HEAD_BYTES - 1, HEAD_BYTES, HEAD_BYTES + 1, MAX] {
            std::fs::write(&file, "x".repeat(length)).unwrap();
            assert_eq!(text(file.path(), MAX).unwrap().len(), length);
        }
        file.as_file().set_len(MAX as u64 + 1).unwrap();
        assert_eq!(text(file.path(), MAX).unwrap_err().kind(), ErrorKind::FileTooLarge);
        let endless = read(Path::new("/dev/zero"), MAX, |_| Ok::<(), &str>(()));
        assert_eq!(endless.unwrap_err().kind(), ErrorKind::FileTooLarge);
    }

    #[test]
    fn a_pipe_is_read_to_its_end_though_it_holds_only_a_part_at_a_time() {
        let (reader, mut writer) = io::pipe().unwrap();
        let writing = std::thread::spawn(move || writer.write_all(&vec![b'x'; MAX]));
        assert_eq!(text(Path::new(&format!("/dev/fd/{}", reader.as_raw_fd())), MAX).unwrap().len(), MAX);
        writing.join().unwrap().unwrap();
    }
}
