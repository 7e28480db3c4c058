//! The upgrade from claude-tasks, as `migrations/claude-tasks.md` maps it. Each step is atomic and knows when
//! it has been done, so the whole can be interrupted and repeated.

mod blocks;
mod old_config;
mod patch;
mod state;

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;

use self::old_config::OldConfig;
pub use self::state::Prefer;
use self::state::State;
use crate::config::{self, Paths};
use crate::core::{Predecessor, Rows};
use crate::daemon::{self, PidFile, state_file};
use crate::sources;
use crate::store::Lock;
use crate::util::{private_file, runtime};

/// Reports each step on standard output.
pub fn run(config_file: &Path, paths: &Paths, dry_run: bool, prefer: Option<Prefer>) -> anyhow::Result<()> {
    let out = &mut io::stdout();
    let existing = config::load(config_file, paths, &sources::kinds());
    // A config that is still to be converted has no `instance`.
    let instance = existing.as_ref().map(|config| config.instance.clone()).unwrap_or_default();
    let pid_file = paths.pid_file(&instance);
    let _pid_file =
        if dry_run { PidFile::check(&pid_file).map(|()| None)? } else { Some(PidFile::take(&pid_file)?) };
    let verb = |done, planned| if dry_run { planned } else { done };

    let old_config = OldConfig::read(paths)?;
    let converted = old_config.as_ref().filter(|_| !config_file.exists()).map(OldConfig::converted);
    let config = match &converted {
        Some(text) => {
            config::parse(text.as_bytes(), config_file, paths, &sources::kinds()).with_context(|| {
                format!("mend {}, which would convert to a faulty config", paths.old_config_file().display())
            })?
        }
        None => existing?,
    };

    // A copy, since the import opens the store again.
    let rows = config.store_dir().exists().then(|| Lock::take(&config.store_dir())?.open_to_read()?.rows());
    let rows = Rows::from_iter(rows.transpose()?.unwrap_or_default());
    let old_file = old_config.and_then(|old| old.state_file(paths)).unwrap_or_else(|| paths.old_state_file());
    let is_imported = rows.has_imported(Predecessor::ClaudeTasks);
    let old = if is_imported { None } else { state_file::read(&old_file, None)? };
    let mut state = State::current(&config, &rows)?;
    let has_old_state = old.is_some();
    let import = state.merge(old.unwrap_or_default(), prefer)?;

    match &converted {
        Some(text) => {
            if !dry_run {
                private_file::create_parent(config_file)
                    .and_then(|()| private_file::create(config_file, text.as_bytes()))
                    .with_context(|| format!("cannot write {}", config_file.display()))?;
            }
            writeln!(out, "Config: {} {}.", verb("wrote", "would write"), config_file.display())?;
        }
        None => writeln!(out, "Config: {} is kept.", config_file.display())?,
    }

    let counts = (import.baselines.len(), import.cursors.len(), import.launches.len());
    if !is_imported && !dry_run {
        daemon::import_claude_tasks(&config, import)?;
    }
    if has_old_state {
        let ((baselines, cursors, launches), file) = (counts, old_file.display());
        let verb = verb("imported", "would import");
        writeln!(
            out,
            "State: {verb} {file} (baselines: {baselines}, cursors: {cursors}, launches: {launches})."
        )?;
    } else {
        let why = if is_imported { "already imported" } else { "there is none to import" };
        writeln!(out, "State: {why}.")?;
    }

    let runtime = runtime::new()?;
    let baselines = state.baselines(&config);
    let copy = async {
        let client = blocks::connect(&config, paths, &rows).await?;
        blocks::copy(&client, &baselines, dry_run, out).await
    };
    let unfinished =
        verb("the notes are not finished; run `migrate` again to carry on", "cannot read the notes");
    runtime.block_on(copy).context(unfinished)?;
    let next =
        verb("Done. The old files and keys are kept, and the daemon can start.", "Nothing was changed.");
    Ok(writeln!(out, "{next}")?)
}
