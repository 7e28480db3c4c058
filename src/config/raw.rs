//! The config as it is written. Each key is declared here alone, with its range and default: the
//! schema, the list of valid keys and the hints all come from these types.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::error::{Key, Problem};
use super::values::Within;

const MINUTE: u32 = 60_000;
const HOUR: u32 = 60 * MINUTE;

/// The tab refuses to wait longer than this for a watcher to settle.
const LONGEST_PAUSE: u32 = 10 * MINUTE;

/// The TypeScript daemon sets no limit on `editHoldMs`.
const LONGEST_HOLD: u32 = u32::MAX;

/// Settings of km-agent-dispatch.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "agent-dispatch.json", deny_unknown_fields)]
pub struct File {
    /// Where an editor finds this schema. Ignored.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The bridge profile whose token is used.
    #[serde(default = "default_profile")]
    pub profile: String,
    /// The workspace to serve. By default, the first one seen.
    pub workspace_id: Option<String>,
    /// Time between sweeps of the graph.
    #[serde(default)]
    pub poll_interval_ms: Within<50, { 24 * HOUR }, 5000>,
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
    pub settle_ms: Within<0, LONGEST_PAUSE, 250>,
    /// `editHoldMs` for backlinks and query watchers that set none.
    #[serde(default)]
    pub edit_hold_ms: Within<0, LONGEST_HOLD, { 2 * MINUTE }>,
    /// `notifyOnly` for watchers that set none.
    #[serde(default)]
    pub notify_only: bool,
    /// Where notices go, besides the log.
    // Read by `check_notify`, because an untagged enum does not say which key was wrong.
    #[serde(default)]
    #[schemars(schema_with = "one_or_many::<Notify>")]
    pub notify: Option<Value>,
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
#[schemars(deny_unknown_fields)]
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
    /// Read by `Kind::read`, because serde's own tagged enums do not say which key was wrong.
    #[serde(flatten)]
    #[schemars(with = "Kind")]
    pub kind: Map<String, Value>,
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

#[derive(JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    /// Each new link to a page is a task.
    Backlinks(Backlinks),
    /// New rows of a query are a task.
    Query(Query),
    /// Each eligible issue on a GitHub Projects board is a task.
    Board(Board),
    /// A peer's messages, in folders that a sync tool carries, wake an agent.
    Mailbox(Mailbox),
}

impl Kind {
    pub fn read(mut keys: Map<String, Value>, at: &Key) -> Result<Self, Problem> {
        match keys.remove("kind").as_ref().and_then(Value::as_str) {
            Some("backlinks") => read(keys.into(), at).map(Self::Backlinks),
            Some("query") => read(keys.into(), at).map(Self::Query),
            Some("board") => read(keys.into(), at).map(Self::Board),
            Some("mailbox") => read(keys.into(), at).map(Self::Mailbox),
            _ => Err(at.child("kind").problem(r#"must be "backlinks", "query", "board" or "mailbox""#)),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Backlinks {
    /// The page's name, without brackets.
    pub target: String,
    /// How long a request must go unedited.
    #[serde(default)]
    pub quiet_ms: Within<0, LONGEST_PAUSE, 15_000>,
    /// The shorter wait for a block that the user has left. Never above `quietMs`.
    pub settle_ms: Option<Within<0, LONGEST_PAUSE>>,
    /// How long an idle editor inside a request holds it back.
    pub edit_hold_ms: Option<Within<0, LONGEST_HOLD>>,
    /// Follow-ups continue their thread's session.
    #[serde(default = "yes")]
    pub resume: bool,
    /// Show the reply while it is being written.
    #[serde(default)]
    pub stream_reply: bool,
    /// Shape the reply as an outline of blocks.
    #[serde(default = "yes")]
    pub split_reply: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Query {
    /// One SELECT, with a stable `id` column.
    pub sql: String,
    /// A value for each placeholder in `sql`.
    #[serde(default)]
    pub params: Vec<Value>,
    /// The tables whose changes make the tab run the query again.
    #[serde(default = "blocks_table")]
    pub tables: Vec<String>,
    /// New rows in one prompt.
    #[serde(default)]
    pub max_rows_per_fire: Within<1, 20_000, 100>,
    /// How long the block of a new row must go unedited.
    pub settle_ms: Option<Within<0, LONGEST_PAUSE>>,
    /// How long an idle editor inside the block of a new row holds it back.
    pub edit_hold_ms: Option<Within<0, LONGEST_HOLD>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Board {
    /// The user or organization that owns the project.
    pub owner: String,
    /// The project's number, as in its URL.
    pub project: Within<1, { i32::MAX as u32 }>,
    /// The GraphQL endpoint.
    #[serde(default = "github_api")]
    pub api_url: String,
    /// The field that says whether an issue is ready.
    #[serde(default = "status_field")]
    pub status_field: String,
    /// That field's value on an issue that is ready.
    #[serde(default = "status_value")]
    pub status_value: String,
    /// The field that pins an issue to a runner.
    #[serde(default = "lane_field")]
    pub lane_field: String,
    /// Logins whose markers count, and who may be assigned.
    #[serde(default)]
    pub accounts: Vec<String>,
    /// An issue with one of these labels is left alone.
    #[serde(default)]
    pub hold_labels: Vec<String>,
    /// Runs of one issue.
    #[serde(default)]
    pub max_attempts: Within<1, 100, 3>,
    /// How old an issue with no parent and no sub-issue must be.
    #[serde(default = "settle_minutes")]
    #[schemars(range(min = 0, max = 10_080))]
    pub settle_minutes: f64,
    /// Time between reads of the board.
    #[serde(default)]
    pub poll_interval_ms: Within<50, { 24 * HOUR }, { 5 * MINUTE }>,
    /// Read the board, but start nothing and post nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mailbox {
    /// What your peers call you.
    pub handle: String,
    /// The folder that you write, and your peers read.
    pub dir: String,
    /// Whose folders are read.
    pub peers: Vec<Peer>,
    /// What the agent may and may not do for any peer.
    pub orders: Option<String>,
    /// How long after a thread's last message its agent is woken; twice that after the first at most.
    #[serde(default)]
    pub debounce_ms: Within<0, HOUR, 30_000>,
    /// Time between reads of folders that announce no change.
    #[serde(default)]
    pub poll_interval_ms: Within<50, { 24 * HOUR }, MINUTE>,
    /// What a run may do with your notes.
    #[serde(default)]
    pub graph: Graph,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    /// What the peer's own config has as `handle`.
    pub handle: String,
    /// The peer's folder, on this machine.
    pub dir: String,
    /// What the agent may and may not do for this peer.
    pub orders: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Graph {
    #[default]
    None,
    Read,
    Write,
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

fn yes() -> bool {
    true
}

fn default_profile() -> String {
    "agent-dispatch".into()
}

fn blocks_table() -> Vec<String> {
    vec!["blocks".into()]
}

fn github_api() -> String {
    "https://api.github.com/graphql".into()
}

fn status_field() -> String {
    "Status".into()
}

fn status_value() -> String {
    "Todo".into()
}

fn lane_field() -> String {
    super::USUAL_LANE_FIELD.into()
}

fn settle_minutes() -> f64 {
    15.0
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
