//! The rules that all watchers and runners share, and helpers for the tests of each kind.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::limits::MAX_CONFIG_BYTES;
use crate::sources::kinds;

const MANUAL: &str = include_str!("../../docs/configuration.md");

pub fn paths() -> Paths {
    Paths::new("/home/u", "/cfg")
}

pub fn read(bytes: impl AsRef<[u8]>) -> Result<Config, String> {
    parse(bytes.as_ref(), Path::new("/etc/km/c.json"), &paths(), &kinds()).map_err(|error| error.to_string())
}

pub fn merged(mut base: Value, keys: Value) -> Value {
    base.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    base
}

pub fn mention(keys: Value) -> Value {
    merged(json!({"kind": "backlinks", "name": "m", "target": "claude"}), keys)
}

pub fn top(keys: Value) -> String {
    merged(json!({"watchers": [mention(json!({}))]}), keys).to_string()
}

pub fn backlinks(keys: Value) -> String {
    top(json!({"watchers": [mention(keys)]}))
}

pub fn with_runner(runner: Value) -> String {
    backlinks(json!({"runner": runner}))
}

/// A runner with these keys, and no tools by default.
pub fn runner(keys: Value) -> Runner {
    let file = top(json!({"defaultAllowedTools": [], "watchers": [mention(json!({"runner": keys}))]}));
    read(file).unwrap().watchers.remove(0).runners.remove(0)
}

#[track_caller]
pub fn assert_warns(file: String, wanted: &str) {
    let warnings = read(file).unwrap().warnings;
    assert!(matches!(&warnings[..], [only] if only.contains(wanted)), "{warnings:?}");
}

fn examples() -> Vec<&'static str> {
    MANUAL.split("```json").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

#[track_caller]
pub fn assert_refused(file: impl AsRef<[u8]>, wanted: &str) {
    let error = read(file).expect_err(wanted);
    assert!(error.contains(wanted), "wanted {wanted:?} in {error:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_config_that_macos_denies_names_the_setting() {
    use crate::util::privacy;
    let error = privacy::denied(|| load(Path::new("/etc/km/c.json"), &paths(), &kinds()).unwrap_err());
    assert!(error.to_string().ends_with(privacy::ALLOW_FOLDERS), "{error}");
}

#[test]
fn the_smallest_config_gets_every_default() {
    let config = read(error::SMALLEST_CONFIG).unwrap();
    let watcher = Watcher {
        wake_budget: 12,
        peak_runs_per_hour: 0,
        notify_only: false,
        name: "claude-mentions".into(),
        prompt: None,
        delivery: Delivery::Spawn,
        runners: vec![Runner {
            asks_owner: false,
            worktree: None,
            writes_files: false,
            add_dirs: Vec::new(),
            shares_folder: false,
            name: "claude".into(),
            agent: "claude",
            env: Default::default(),
            program: "claude".into(),
            cwd: "/home/u".into(),
            model: None,
            effort: None,
            timeout_ms: 600_000,
            stall_ms: 360_000,
            settings: config.watchers[0].runners[0].settings.clone(),
        }],
        kind: "backlinks",
        needs_notes: true,
        trigger_page: Some("claude".into()),
        settings: config.watchers[0].settings.clone(),
    };
    assert_eq!(config.watcher("claude-mentions"), Some(&watcher));
    let wanted = Config {
        fleet: None,
        instance: Instance::default(),
        notify: Vec::new(),
        profile: "agent-dispatch".into(),
        workspace_id: None,
        poll_interval_ms: 5000,
        max_idle_interval_ms: 55_000,
        push: true,
        max_concurrent: 2,
        runs_per_hour: 10,
        max_daily_cost_micro_usd: None,
        billing: Billing::Subscription,
        channel_port: 8790,
        state_path: "/cfg/agent-dispatch-state.json".into(),
        watchers: vec![watcher],
        disabled_watchers: vec![],
        warnings: vec![],
        named_paths: ["/home/u".into()].into(),
    };
    assert_eq!(config, wanted);
}

#[test]
fn paths_start_from_home_or_the_files_folder() {
    let runner = json!({"executor": "codex", "cwd": "./repo"});
    let keys = json!({"statePath": "~/s/x.json", "codexBin": "bin/cx", "watchers": [mention(json!({"runner": runner}))]});
    let config = read(top(keys)).unwrap();
    assert_eq!(config.store_dir(), Path::new("/home/u/s/agent-dispatch.db"));
    assert_eq!(config.runs_dir(), Path::new("/home/u/s/runs"));
    let runner = &config.watchers[0].runners[0];
    assert_eq!([&runner.program, &runner.cwd], ["/etc/km/bin/cx", "/etc/km/repo"].map(Path::new));
}

#[test]
fn a_config_of_the_latest_typescript_release_loads() {
    let plugins =
        json!({"executor": "claude", "allowedTools": ["Skill"], "allowedPlugins": ["tea@shop", "bare"]});
    let unsandboxed = json!({"executor": "codex", "sandbox": "danger-full-access", "addDirs": ["~/x"]});
    let file = json!({
        "workspaceId": "w", "maxConcurrent": 4, "runsPerHour": 45, "settleMs": 900,
        "defaultAllowedTools": ["WebSearch", "WebFetch", "Agent"],
        "watchers": [
            mention(json!({"memory": false, "prompt": "{{thread}}", "editHoldMs": 86_400_000, "runner": plugins})),
            {"kind": "query", "name": "q", "sql": "SELECT id FROM blocks WHERE workspace_id = 'w'",
             "editHoldMs": 7, "rowTasks": false, "reply": false, "runner": unsandboxed},
        ],
    });
    let config = read(file.to_string()).unwrap();
    let [plugin, sandbox] = &config.warnings[..] else { panic!("{:?}", config.warnings) };
    assert!(plugin.contains("allowedPlugins[1]: loads nothing") && sandbox.contains("is no sandbox"));
}

#[test]
fn every_way_of_saving_reads_the_same() {
    let text = "\u{feff}{ // 日本\r\n\"$schema\": \"s\", \"memory\": false, \"watchers\": [{\"kind\": \"backlinks\",\r\n\
        \"name\": \"m\", /* c */ \"target\": \"claude\", \"rowTasks\": false, \"runner\": {\"workspace\": false},},],}";
    let wanted = Ok(read(top(json!({}))).unwrap());
    assert_eq!(read(text), wanted);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(read(text.encode_utf16().flat_map(unit).collect::<Vec<_>>()), wanted);
    }
}

#[test]
fn a_flaw_in_the_text_gives_its_line() {
    let watcher =
        |rest| format!("{{\"watchers\": [\n{{\"kind\": \"backlinks\", \"name\": \"m\",\n{rest}}}]}}");
    assert_refused(
        watcher("\"qiuetMs\": 1"),
        "/etc/km/c.json:3: watchers[0].qiuetMs: unknown key; did you mean `quietMs`?",
    );
    assert_refused(watcher("\"target\": 1"), ":3: watchers[0].target: found integer `1`, expected a string");
    assert_refused(watcher(""), ":2: watchers[0]: needs the key `target`");
    assert_refused(watcher("\"name\": \"n\""), ":3: watchers[0].name: is set twice");
    assert_refused(watcher("\"a\": 1 \"b\": 2"), ":3: not valid JSON");
    assert_refused(watcher("“target”: “claude”"), "smart quotes");
    assert_refused(watcher("\"target\": \"claude”,\n\"resume\": true"), "smart quotes");
    assert_refused(b"{\n\"caf\xe9\"", ":2: this is not valid text");
    assert_refused(b"{\0}\0", "UTF-8");
    assert_refused("// later", "the file is empty");
    assert_refused("[]", ":1: must be an object");
    assert_refused("[".repeat(100_000), "not valid JSON");
    assert_refused("[".repeat(500) + &"]".repeat(500), "limit of 16 levels");
    assert_refused(" ".repeat(MAX_CONFIG_BYTES + 1), "limit of 4 MiB");
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (file, wanted) in [
        ("{}".into(), "needs the key `watchers`"),
        (top(json!({"watchers": []})), "watchers: is empty"),
        (top(json!({"watchers": ["claude"]})), "watchers[0]: must be an object"),
        (
            top(json!({"watchers": [mention(json!({})), mention(json!({"disabled": true}))]})),
            "[1].name: `m` already",
        ),
        (top(json!({"zzz\u{1b}": 1})), "zzz: unknown key; the keys here are"),
        (top(json!({"quietMs": 1})), "belongs on a watcher of kind \"backlinks\""),
        (top(json!({"memory": true})), "memory: is in the wrong place"),
        (top(json!({"runsPerHour": 0})), "runsPerHour: must be a whole number from 1 to 100000, not 0"),
        (top(json!({"maxConcurrent": 1.5})), "maxConcurrent: must be a whole number"),
        (top(json!({"channelPort": "80"})), "not \"80\""),
        (top(json!({"billing": "free"})), "billing: cannot be `free`, expected `subscription` or `api`"),
        (top(json!({"profile": "a/b"})), "profile: may hold only"),
        (top(json!({"statePath": "~"})), "statePath: must name a file"),
        (
            backlinks(json!({"kind": "link"})),
            "kind: must be \"backlinks\", \"query\", \"board\", \"mailbox\", \"schedule\" or \"example\"",
        ),
        (
            backlinks(json!({"model": "opus"})),
            "model: is in the wrong place; it belongs inside a watcher's \"runner\"",
        ),
        (backlinks(json!({"sql": "SELECT 1"})), "belongs on a watcher of kind \"query\""),
        (backlinks(json!({"target": "", "disabled": true})), "target: must not be empty"),
        (backlinks(json!({"name": "a\nb"})), "name: must be one line"),
        (backlinks(json!({"prompt": "x".repeat(100_001)})), "prompt: is over the limit of 100000 bytes"),
        (
            with_runner(json!({"executor": "x"})),
            "executor: cannot be `x`, expected one of `claude`, `codex`, ",
        ),
        (with_runner(json!({"executor": null})), "executor: found null, expected a string"),
        (with_runner(json!([])), "runner: must be an object"),
        (with_runner(json!({"timeout": 1})), "did you mean `timeoutMs`?"),
        (with_runner(json!({"timeoutMs": 3_600_001})), "runner.timeoutMs: must be"),
        (with_runner(json!({"workspace": {}})), "runner.workspace: is not supported yet"),
        (with_runner(json!({"model": "--help"})), "model: must not start with `-`"),
        (with_runner(json!({"effort": "-x"})), "effort: must not start with `-`"),
        (with_runner(json!({"cwd": "~other/x"})), "cwd: only `~/`"),
    ] {
        assert_refused(file, wanted);
    }
}

#[test]
fn a_worktree_is_a_switch_or_an_object_whose_keys_are_checked() {
    let read = |worktree| runner(json!({"worktree": worktree})).worktree;
    assert_eq!((read(json!(false)), read(json!(null))), (None, None));
    assert_eq!(
        read(json!(true)),
        Some(WorktreeSettings { base: "HEAD".into(), setup: vec![], copy: vec![] })
    );
    assert_eq!(read(json!({"setup": ["~/bin/set-up", ""]})).unwrap().setup, ["/home/u/bin/set-up", ""]);
    for (worktree, wanted) in [
        (json!("yes"), "runner.worktree: must be true, false, or an object"),
        (json!({"stup": []}), "worktree.stup: unknown key; did you mean `setup`?"),
        (json!({"base": "--orphan"}), "worktree.base: must not start with `-`"),
        (json!({"setup": "npm ci"}), "worktree.setup: found string \"npm ci\", expected a list"),
        (json!({"setup": [""]}), "worktree.setup[0]: must not be empty"),
        (json!({"copy": ["~/.env"]}), "worktree.copy[0]: must be a path from `cwd`"),
        (json!({"copy": [".env*"]}), "worktree.copy[0]: is no pattern"),
    ] {
        assert_refused(with_runner(json!({"worktree": worktree})), wanted);
    }
    let ambient = json!({"delivery": "channel", "runner": {"worktree": true}});
    assert_refused(backlinks(ambient), "cannot be `channel` with `worktree`");
}

#[test]
fn a_fleet_needs_only_its_endpoints_and_hides_its_password() {
    let with = |keys| top(json!({"fleet": merged(json!({"endpoints": ["https://etcd.home:2379"]}), keys)}));
    let fleet = read(with(json!({}))).unwrap().fleet.unwrap();
    assert!(crate::util::host::name().unwrap().starts_with(&fleet.name) && !fleet.name.contains('.'));
    assert_eq!((fleet.lease_ms, fleet.prefix.as_str()), (15_000, "/km-agent-dispatch/"));
    let config = read(with(json!({"prefix": "team", "username": "km", "password": "hunter2"}))).unwrap();
    assert!(!format!("{config:?}").contains("hunter2") && config.fleet.unwrap().prefix == "team/");

    assert_eq!(read(with(json!({"endpoints": ["http://localhost:2379"]}))).unwrap().warnings, [""; 0]);
    assert_warns(with(json!({"endpoints": ["http://etcd.home:2379"]})), "fleet.endpoints[0]: is plain HTTP");
    for (keys, wanted) in [
        (json!({"endpoints": []}), "fleet.endpoints: is empty"),
        (json!({"endpoints": "https://etcd.home"}), "expected a list"),
        (json!({"endpoints": ["etcd.home:2379"]}), "fleet.endpoints[0]: must be a URL"),
        (json!({"endpoints": ["https://km:hunter2@etcd.home"]}), "must hold no login"),
        (json!({"endpoints": ["https://etcd.home/v3"]}), "must end after the port"),
        (json!({"leaseMS": 2000}), "fleet.leaseMS: unknown key; did you mean `leaseMs`?"),
        (json!({"leaseMs": 15}), "from 1000 to 600000"),
        (json!({"name": " "}), "fleet.name: must not be empty"),
        (json!({"certFile": "a.pem"}), "needs `keyFile`"),
        (json!({"username": "km"}), "needs `passwordFile`"),
        (json!({"password": "hunter2"}), "needs a `username`"),
        (json!({"username": "km", "password": ["hunter2"]}), "fleet.password: must be a string"),
    ] {
        assert!(!read(with(keys.clone())).unwrap_err().contains("hunter2"));
        assert_refused(with(keys), wanted);
    }
}

#[test]
fn only_enabled_watchers_count_or_warn() {
    let many = |enabled| {
        let all = (0..70)
            .map(|n| mention(json!({"name": n.to_string(), "disabled": n >= enabled, "prompt": "{{x}}"})));
        top(json!({"watchers": all.collect::<Value>()}))
    };
    for enabled in [0, 60] {
        let config = read(many(enabled)).unwrap();
        assert_eq!((config.watchers.len(), config.warnings.len()), (enabled, enabled));
    }
    assert_refused(many(61), "watchers[60]: is past the limit of 60");
}

#[test]
fn an_unknown_placeholder_is_a_warning() {
    assert_warns(
        backlinks(json!({"prompt": "{{content}} {{newRows}} {{x}}"})),
        "prompt: {{newRows}}, {{x}} will not be",
    );
}

#[test]
fn loading_says_what_to_create() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("c.json");
    let error = load(&file, &paths(), &kinds()).unwrap_err().to_string();
    std::fs::write(&file, error.split_once("create it with: ").unwrap().1).unwrap();
    assert_eq!(load(&file, &paths(), &kinds()).unwrap().watchers.len(), 1);
    assert!(matches!(load(folder.path(), &paths(), &kinds()), Err(ConfigError::Unreadable { .. })));
}

#[test]
fn the_manuals_examples_parse_without_warnings() {
    assert!(!examples().is_empty());
    for example in examples() {
        assert_eq!(read(example).map(|config| config.warnings), Ok(vec![]));
    }
}

#[test]
fn the_manual_has_every_key_with_its_range() {
    let mut kinds = kinds();
    kinds.sources.retain(|source| source.name != "example");
    kinds.agents.retain(|agent| agent.name != "example");
    let schema = schema(&kinds);
    let watcher = &schema["$defs"]["Watcher"];
    let kinds = watcher["oneOf"].as_array().unwrap();
    for object in
        [&schema, watcher, &schema["$defs"]["Runner"], &schema["$defs"]["Fleet"]].into_iter().chain(kinds)
    {
        for (name, rules) in object["properties"].as_object().unwrap() {
            let range = rules.get("minimum").map(|min| format!("| {min} to {} |", rules["maximum"]));
            let is_row = |row: &str| {
                row.split('|').nth(1).is_some_and(|cell| cell.contains(&format!("`{name}`")))
                    && range.as_ref().is_none_or(|range| row.contains(range))
            };
            assert!(MANUAL.lines().any(is_row), "{name} {range:?}");
        }
    }
}

#[test]
fn a_kinds_schema_admits_the_keys_that_all_watchers_share() {
    let schema = schema(&kinds());
    let watcher = &schema["$defs"]["Watcher"];
    assert_eq!(watcher["unevaluatedProperties"], false, "{watcher:#}");
    for kind in watcher["oneOf"].as_array().unwrap() {
        assert_eq!(kind.get("additionalProperties"), None, "{watcher:#}");
    }
}

/// Any bytes, or an example from the manual with a few of them spliced in.
fn damaged_files() -> impl Strategy<Value = Vec<u8>> {
    let noise = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..8),
        r#"(\\u[dD][89c]00|\\.|-?1e999|null|[\[\]{}",:/*~\n“]|.){0,3}"#.prop_map(String::into_bytes),
    ];
    let spliced = (prop::sample::select(examples()), any::<prop::sample::Index>(), 0..6_usize, noise)
        .prop_map(|(example, at, cut, noise)| {
            let (before, after) = example.as_bytes().split_at(at.index(example.len()));
            [before, &noise, after.get(cut..).unwrap_or_default()].concat()
        });
    let marks = prop::sample::select(vec![&b""[..], b"\xff\xfe", b"\xfe\xff"]);
    let random =
        (marks, prop::collection::vec(any::<u8>(), 0..64)).prop_map(|(mark, rest)| [mark, &rest].concat());
    prop_oneof![3 => spliced, 1 => random]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::util::seeded::config() })]

    #[test]
    fn any_bytes_give_a_config_or_one_clean_line(bytes in damaged_files()) {
        if let Err(error) = read(bytes) {
            prop_assert!(error.starts_with("/etc/km/c.json:") && !error.contains(char::is_control), "{error:?}");
        }
    }
}

#[test]
fn a_watcher_overrides_notify_only_and_has_a_wake_budget() {
    let own = mention(json!({"name": "own", "notifyOnly": false, "wakeBudget": 2}));
    let config = read(top(json!({"notifyOnly": true, "watchers": [mention(json!({})), own]}))).unwrap();
    let values: Vec<_> = config.watchers.iter().map(|w| (w.notify_only, w.wake_budget)).collect();
    assert_eq!(values, [(true, 12), (false, 2)]);
}

#[test]
fn notify_is_an_object_or_a_list_and_hides_its_urls() {
    let channels = |notify| read(top(json!({"notify": notify}))).map(|config| config.notify);
    let (exec, url) = (json!(["~/tell", "-v"]), "https://example.com/s3cret");
    let one = channels(json!({"desktop": true, "exec": exec, "webhook": url})).unwrap();
    let list = json!([{"desktop": true}, {"exec": exec}, {"webhook": url, "desktop": true}]);
    assert_eq!(channels(list).unwrap(), one);
    assert_eq!(one[1], NoticeChannel::Exec { program: "/home/u/tell".into(), args: vec!["-v".into()] });
    assert!(!format!("{one:?}").contains("s3cret"));
    for (notify, wanted) in [
        (json!(url), "notify: must be an object"),
        (json!({"exec": []}), "notify.exec: is empty"),
        (json!([{}, {"webhook": "ftp://example.com/s3cret"}]), "notify[1].webhook: must be a URL"),
        (json!({"desktp": true}), "`desktop`"),
    ] {
        let error = channels(notify).unwrap_err();
        assert!(error.contains(wanted) && !error.contains("s3cret"), "{error}");
    }
}
