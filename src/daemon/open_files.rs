//! The limit of open files. launchd's is 256, and each live run needs a few.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;

use crate::limits::MAX_OPEN_FILES;

pub fn raise_limit() {
    if let Some(raised) = raised(getrlimit(Resource::Nofile))
        && let Err(cause) = setrlimit(Resource::Nofile, raised)
    {
        warn!("cannot raise the limit of open files, so a high maxConcurrent may reach it: {cause}");
    }
}

/// A limit of `None` is no limit.
fn raised(Rlimit { current, maximum }: Rlimit) -> Option<Rlimit> {
    let wanted = maximum.map_or(MAX_OPEN_FILES, |hard| hard.min(MAX_OPEN_FILES));
    (current? < wanted).then_some(Rlimit { current: Some(wanted), maximum })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_rises_no_further_than_macos_allows_and_never_falls() {
        let soft = |current, maximum| raised(Rlimit { current, maximum }).and_then(|limit| limit.current);
        assert_eq!(soft(Some(256), None), Some(10_240));
        assert_eq!(soft(Some(1024), Some(524_288)), Some(10_240));
        assert_eq!(soft(Some(48), Some(4096)), Some(4096));
        assert_eq!((soft(Some(65_536), None), soft(None, None)), (None, None));
    }
}
