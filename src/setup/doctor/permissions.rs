//! What the system lets a service do. macOS judges `doctor` by its terminal, so there it can only warn.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{self, Path};

use super::Check;
use crate::agents::locate;
use crate::config::{Config, NoticeChannel};
use crate::daemon::{Loaded, NOTIFY_SEND, OSASCRIPT};
use crate::setup::service::Manager;
use crate::util::privacy;

/// A warning for each guarded place that the daemon uses.
pub fn guarded_places(Loaded { config, file, paths }: &Loaded, manager: Manager) -> Vec<Check> {
    if manager != Manager::Launchd {
        return Vec::new();
    }
    let own = [path::absolute(file), Ok(paths.config_dir.clone()), env::current_exe()].into_iter().flatten();
    let mut places = BTreeMap::new();
    for path in own.chain(config.named_paths.iter().cloned()) {
        if let Some(place) = privacy::guarded_place(&path, &paths.home) {
            places.entry(place).or_insert(path);
        }
    }
    let warnings = places.into_iter().map(|(place, path)| {
        let detail = format!(
            "macOS keeps {place} from a service until you allow it, which cannot be seen from here, and the \
             daemon uses {}",
            path.display()
        );
        Check::warn("privacy", detail, privacy::ALLOW_FOLDERS)
    });
    warnings.collect()
}

pub fn desktop_notices(config: &Config, manager: Manager, path: Option<&OsStr>) -> Option<Check> {
    config.notify.contains(&NoticeChannel::Desktop).then(|| match manager {
        Manager::Launchd => {
            Check::warn("notices", "macOS drops them without an error until you allow them", OSASCRIPT.fix)
        }
        Manager::Systemd => match locate(Path::new(NOTIFY_SEND.program), path) {
            Ok(program) => Check::ok("notices", format!("shown by {}", program.display())),
            Err(cause) => Check::warn("notices", format!("{} {cause}", NOTIFY_SEND.program), NOTIFY_SEND.fix),
        },
    })
}
