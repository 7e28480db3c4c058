//! The smallest whole source, to copy from. It exists only in tests.
//!
//! Each new `.txt` file in a folder is a request, and its answer is written into that folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Accounts, Context, Findings, Source, SourceKind, Tab, blocking, launch, prompt, reply};
use crate::config::{Checker, Config, Paths, Problem, SourceSettings, Waits, Watcher};
use crate::core::{Arrivals, Job, Plan, RunId, Task, WatcherPolicy, WriteResult};
use crate::util::check::Check;

#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// Where the requests are put.
    folder: String,
}

#[derive(Debug, PartialEq)]
pub struct Example {
    folder: PathBuf,
}

impl SourceSettings for Example {
    const NAME: &str = "example";
    const DESCRIPTION: &str = "Each new text file in a folder is a task.";
    const PLACEHOLDERS: &[&str] = &["text", "watcherName"];
    const NEEDS_ANSWERS: bool = true;

    type Keys = Keys;

    fn check(keys: Keys, _: Waits, Checker { at, places, .. }: Checker) -> Result<Self, Problem> {
        Ok(Self { folder: places.path(&keys.folder, &at.child("folder"))? })
    }
}

impl SourceKind for Example {
    fn start(context: Arc<Context>, _: Arc<Tab>) -> Arc<dyn Source> {
        Arc::new(Folders { context })
    }

    fn looks_at(&self) -> String {
        self.folder.to_string_lossy().into()
    }

    fn policy(&self, defaults: WatcherPolicy) -> WatcherPolicy {
        WatcherPolicy { has_baseline: true, ..defaults }
    }

    async fn doctor(&self, watcher: &Watcher, _: &Config, _: &Paths, _: &Accounts) -> Vec<Check> {
        vec![match requests(&self.folder) {
            Ok(found) => Check::ok(&watcher.name, format!("files now: {}", found.len())),
            Err(cause) => Check::fail(&watcher.name, cause, "create the folder"),
        }]
    }
}

/// Each with its file's name, as its id.
fn requests(folder: &Path) -> io::Result<Vec<(String, String)>> {
    let names = fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let read = |name: String| fs::read_to_string(folder.join(&name)).map(|text| (name, text));
    names.filter(|name| name.ends_with(".txt")).map(read).collect()
}

struct Folders {
    context: Arc<Context>,
}

impl Folders {
    async fn claim(&self, task: &Task, run: RunId, text: &str) -> Result<(), WriteResult> {
        let config = self.context.config();
        let watcher = launch::watcher_of(&config, task)?;
        let prompt = prompt::render(watcher, "Answer this: {{text}}", "From a file", &[("text", text)]);
        let options = launch::Options { request: text.into(), ..launch::Options::default() };
        launch::prepare(&self.context, task, run, prompt, options).await
    }

    /// Safe to repeat, as every write must be: the key names the file.
    async fn reply(&self, task: &Task, key: RunId) -> Result<(), WriteResult> {
        let (config, failed) =
            (self.context.config(), |cause: io::Error| WriteResult::NotApplied(cause.to_string()));
        let example: &Example =
            launch::watcher_of(&config, task)?.settings.get().ok_or(WriteResult::NoTarget)?;
        if let Some(reply) = reply::finished(&self.context, task, reply::Fit(1 << 20)).await? {
            let file = example.folder.join(format!("{key}.md"));
            blocking(move || fs::write(file, reply.text)).await.map_err(failed)?;
        }
        reply::confirm(&self.context, task).await;
        Ok(())
    }
}

#[async_trait]
impl Source for Folders {
    fn name(&self) -> &'static str {
        Example::NAME
    }

    /// The machine remembers which ids it has seen, and takes those of the first sweep for history.
    async fn sweep(&self, plan: Plan) -> Findings {
        let mut findings = Findings::default();
        for (watcher, example) in self.context.config().watchers_of::<Example>() {
            let Some(baseline) = plan.baselines.get(&watcher.name).cloned() else { continue };
            let (watcher, folder) = (watcher.name.clone(), example.folder.clone());
            match blocking(move || requests(&folder)).await {
                Ok(items) => findings.sweep.arrivals.push(Arrivals { watcher, baseline, items }),
                Err(cause) => _ = findings.problems.insert(watcher, cause.to_string()),
            }
        }
        findings
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        let written = match job {
            Job::Claim { run, items, .. } => self.claim(task, run, &items.concat()).await,
            Job::Reply { key } => self.reply(task, key).await,
            // It uses no ambient session, and a file shows no status.
            Job::Hand { .. }
            | Job::Show { .. }
            | Job::Stream { .. }
            | Job::Question { .. }
            | Job::Mark { .. } => Ok(()),
        };
        written.err().unwrap_or(WriteResult::Applied)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use crate::config::tests::{assert_refused, top};
    use crate::sources::harness::Harness;
    use crate::sources::{Accounts, doctor};

    #[tokio::test]
    async fn a_new_file_gets_an_answer() {
        let runner = json!({"executor": "exec", "argv": ["tr", "a-z", "A-Z"]});
        let harness = Harness::new(json!({"kind": "example", "name": "w", "folder": "in", "runner": runner}));
        let (context, folder) = (&harness.context, harness.context.paths.home.join("in"));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("old.txt"), "history").unwrap();
        assert_eq!(
            doctor(&context.config(), &context.paths, &Accounts::new()).await[0].detail,
            "files now: 1"
        );
        assert_eq!(harness.sweep().await, []);

        fs::write(folder.join("new.txt"), "why?").unwrap();
        let [run] = harness.sweep().await[..] else { panic!("not one run") };
        assert_eq!(fs::read_to_string(folder.join(format!("{run}.md"))).unwrap(), "ANSWER THIS: WHY?");
        assert_eq!(harness.sweep().await, []);
    }

    #[test]
    fn its_keys_are_checked_like_any_others() {
        let file = |watcher| top(json!({"watchers": [watcher]}));
        assert_refused(file(json!({"kind": "example", "name": "w"})), "needs the key `folder`");
        assert_refused(
            file(json!({"kind": "example", "name": "w", "fodler": "x"})),
            "did you mean `folder`?",
        );
    }
}
