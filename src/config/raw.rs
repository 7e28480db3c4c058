//! The config as it is written. Each key is declared once, here or by its source or agent, with its range and
//! default: the schema, the list of valid keys and the hints all come from those types.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::error::{Key, Problem};
use super::values::{HOUR, MAX_HOLD, MAX_PAUSE, MINUTE, Within, yes};

/// Settings of km-agent-dispatch.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "agent-dispatch.json", deny_unknown_fields)]
pub struct File {
    /// Where an editor finds this schema. Ignored.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// A name that lets this config's daemon run beside another, with its own files and service.
    pub instance: Option<String>,
    /// The bridge profile whose token is used.
    #[serde(default = "default_profile")]
    pub profile: String,
    /// The workspace to serve. By default, the first one seen.
    pub workspace_id: Option<String>,
    /// The longest time between sweeps of the graph. Without it: 5 s, and up to 55 s while push works and nothing happens.
    pub poll_interval_ms: Option<Within<50, { 24 * HOUR }>>,
    /// Have the tab announce changes, so that a request need not wait for a sweep.
    #[serde(default = "yes")]
    pub push: bool,
    /// Runs at one time.
    #[serde(default)]
    pub max_concurrent: Within<1, 256, 2>,
    /// Launches in a rolling hour, over all watchers.
    #[serde(default)]
    pub runs_per_hour: Within<1, 100_000, 10>,
    /// No run starts once the day's runs (UTC) have cost this much, as the CLIs report it.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub max_cost_per_day_usd: Option<f64>,
    /// Who pays for runs.
    #[serde(default)]
    pub billing: Billing,
    /// The loopback port of the ambient session.
    #[serde(default)]
    pub channel_port: Within<1, 65_535, 8790>,
    /// The JSON state file to import. The store and the run folders live beside it.
    pub state_path: Option<String>,
    /// `settleMs` for backlinks and query watchers that set none.
    #[serde(default)]
    pub settle_ms: Within<0, MAX_PAUSE, 250>,
    /// `editHoldMs` for backlinks and query watchers that set none.
    #[serde(default)]
    pub edit_hold_ms: Within<0, MAX_HOLD, { 2 * MINUTE }>,
    /// `notifyOnly` for watchers that set none.
    #[serde(default)]
    pub notify_only: bool,
    /// Where notices go, besides the log.
    // Read by `check_notify`, because an untagged enum does not say which key was wrong.
    #[serde(default)]
    #[schemars(schema_with = "one_or_many::<Notify>")]
    pub notify: Option<Value>,
    /// Share the work with other machines, through etcd.
    pub fleet: Option<super::check_fleet::Keys>,
    /// Runners by name, for a watcher's `runners`.
    #[serde(default)]
    pub runners: BTreeMap<String, Runner>,
    /// What to watch for.
    pub watchers: Vec<Watcher>,
    /// The agents' own keys.
    #[serde(flatten)]
    #[schemars(skip)]
    pub rest: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    /// Show a desktop notification.
    #[serde(default)]
    pub desktop: bool,
    /// A program and its arguments. The notice is in its `KM_*` variables.
    pub exec: Option<Vec<String>>,
    /// A URL that gets the notice as a JSON POST.
    pub webhook: Option<String>,
}

fn one_or_many<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let (one, many) = (generator.subschema_for::<Option<T>>(), generator.subschema_for::<Vec<T>>());
    schemars::json_schema!({"anyOf": [one, many]})
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Billing {
    /// The CLI's login: API keys and provider switches are removed from a run's environment.
    #[default]
    Subscription,
    /// API credits: those variables are passed on.
    Api,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Watcher {
    /// Unique. Baselines and cursors are kept under it.
    pub name: String,
    /// Keep the watcher in the file, but do not run it.
    #[serde(default)]
    pub disabled: bool,
    /// A template with `{{placeholders}}`, in place of the default prompt.
    pub prompt: Option<String>,
    /// Where tasks go.
    #[serde(default)]
    pub delivery: Delivery,
    /// Runs in one thread in one UTC day. The next request pauses the thread.
    #[serde(default)]
    pub wake_budget: Within<1, 100_000, 12>,
    /// Start no agent, and send a notice instead. By default, the top-level value.
    pub notify_only: Option<bool>,
    /// The agent, and what it may do.
    pub runner: Option<Runner>,
    /// In place of `runner`: names from the top-level `runners`. The least busy healthy one takes a task.
    pub runners: Option<Vec<String>>,
    /// `kind`, and that source's own keys.
    #[serde(flatten)]
    #[schemars(skip)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    /// One run for each task.
    #[default]
    Spawn,
    /// To an open Claude Code session.
    Channel,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Runner {
    /// The agent CLI.
    #[serde(default)]
    pub executor: Executor,
    /// The run's folder. By default, the home folder.
    pub cwd: Option<String>,
    /// Give each thread a git worktree of its own, of the repository at `cwd`.
    #[schemars(with = "Option<super::check_worktree::Choice>")]
    pub worktree: Option<Value>,
    /// Let its runs write in a git checkout at the same time as others.
    #[serde(default)]
    pub share_folder: bool,
    /// The model, as the CLI names it.
    pub model: Option<String>,
    /// The reasoning effort, as the CLI names it.
    pub effort: Option<String>,
    /// The longest run, in time that the machine is awake.
    #[serde(default)]
    pub timeout_ms: Within<100, HOUR, { 10 * MINUTE }>,
    /// The longest silence of a run. By default, 6 minutes; for exec, no limit.
    pub stall_ms: Option<Within<100, HOUR>>,
    /// Variables for the run. The billing scrub leaves them alone.
    // Read by `check_runner`, because serde's errors would quote a value, which may be a secret.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub env: Option<Value>,
    /// The agents' own keys.
    #[serde(flatten)]
    #[schemars(skip)]
    pub rest: Map<String, Value>,
}

/// An agent's name. It may be left out, but not `null`.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Executor(#[serde(deserialize_with = "some")] pub Option<String>);

fn some<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    String::deserialize(deserializer).map(Some)
}

fn default_profile() -> String {
    "agent-dispatch".into()
}

/// Deserializes the value found at `at`, with errors in the words of JSON and not of Rust.
pub fn read<T: DeserializeOwned>(value: Value, at: &Key) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let key = error.path().iter().fold(at.clone(), |key, segment| match segment {
            Segment::Seq { index } => key.item(*index),
            Segment::Map { key: name } => key.child(name),
            Segment::Enum { .. } | Segment::Unknown => key,
        });
        let words = [
            ("unknown variant", "cannot be"),
            ("missing field", "needs the key"),
            ("invalid type: map", "invalid type: object"),
            ("invalid type: sequence", "invalid type: list"),
            ("invalid type: unit", "invalid type: null"),
            ("invalid type:", "found"),
            ("expected a sequence", "expected a list in [ ]"),
            ("expected a map", "expected an object in { }"),
            ("expected a boolean", "expected true or false"),
            ("expected string or map", "expected a string"),
        ];
        key.problem(
            words.iter().fold(error.inner().to_string(), |text, (rust, json)| text.replace(rust, json)),
        )
    })
}
