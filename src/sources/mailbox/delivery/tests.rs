use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::config::{self, Paths};

struct Fixture {
    scratch: TempDir,
    line: Line,
    memory: Memory,
}

impl Fixture {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let peers = json!([{"handle": "bob", "dir": "bob"}]);
        let file = json!({"watchers": [{"kind": "mailbox", "name": "m", "handle": "me", "dir": "me", "peers": peers}]});
        let (folder, paths) = (scratch.path(), Paths::new(scratch.path(), scratch.path()));
        let config = config::parse(
            file.to_string().as_bytes(),
            &folder.join("c.json"),
            &paths,
            &crate::sources::kinds(),
        )
        .unwrap();
        let line = Line::all(&config).remove(0);
        line.open().unwrap();
        Self { scratch, line, memory: Memory::default() }
    }

    fn path(&self, in_threads: &str) -> PathBuf {
        let path = self.scratch.path().join("bob/to/me/threads").join(in_threads);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, thread: &str, id: &str) {
        fs::write(self.path(&format!("{thread}/msg/{id}.json")), message(thread, id)).unwrap();
    }

    /// The ids that a round offers, which are then settled, and its problem.
    fn round(&mut self, limits: Limits) -> (Vec<String>, String) {
        let round = deliver(&self.line, limits, &mut self.memory, None).unwrap();
        round.letters.iter().for_each(|(thread, id, _)| self.line.mirror.settle(thread, id).unwrap());
        let ids = round.letters.iter().map(|(thread, id, _)| format!("{thread}/{id}")).collect();
        (ids, round.problem().unwrap_or_default())
    }

    fn receipts(&self) -> Value {
        serde_json::from_slice(&fs::read(self.scratch.path().join("me/to/bob/receipts.json")).unwrap())
            .unwrap()
    }
}

fn message(thread: &str, id: &str) -> String {
    json!({"messageId": id, "contextId": thread, "parts": [{"text": "hi"}], "metadata": {"intent": "ask"}})
        .to_string()
}

#[test]
fn a_message_is_offered_until_it_is_settled_and_never_after() {
    let mut fixture = Fixture::new();
    fixture.write("t", "a");
    assert_eq!(deliver(&fixture.line, LIMITS, &mut fixture.memory, None).unwrap().letters.len(), 1);
    fs::write(fixture.path("t/msg/a.json"), message("t", "a").replace("hi", "changed")).unwrap();
    assert_eq!(fixture.round(LIMITS), (vec!["t/a".into()], String::new()));
    assert_eq!(fixture.line.mirror.read("t", Shelf::In, "a").unwrap().text, "hi");
    assert_eq!(fixture.receipts(), json!({"v": 1, "threads": {"t": {"delivered": ["a"]}}}));
    assert!(fixture.round(LIMITS).0.is_empty());

    // As on a new machine: the receipts say what is old.
    fs::remove_dir_all(&fixture.line.mirror.0).unwrap();
    fixture.write("t", "b");
    assert_eq!(fixture.round(LIMITS).0, ["t/b"]);
    assert_eq!(fixture.line.mirror.ids("t", Shelf::In).unwrap(), ["a", "b"]);
}

#[test]
fn a_half_synced_file_is_reported_and_holds_up_no_other() {
    let mut fixture = Fixture::new();
    fs::write(fixture.path("t/msg/a.json"), &message("t", "a")[..20]).unwrap();
    fs::write(fixture.path("t/msg/b.json"), format!("\u{feff}{}\r\n", message("t", "b"))).unwrap();
    let (ids, problem) = fixture.round(LIMITS);
    assert_eq!(ids, ["t/b"]);
    assert!(problem.starts_with("threads/t/msg/a.json: it is not whole JSON"), "{problem}");
    assert_eq!(fixture.round(LIMITS), (Vec::new(), problem));
    fixture.write("t", "a");
    fs::write(
        fixture.path("t/meta.json"),
        json!({"subject": format!("one\n\u{1b}two {}", "x".repeat(300))}).to_string(),
    )
    .unwrap();
    assert_eq!(fixture.round(LIMITS), (vec!["t/a".into()], String::new()));
    let subject = fixture.line.mirror.subject("t").unwrap();
    assert!(subject.starts_with("one two x") && subject.chars().count() == 200, "{subject}");
}

#[test]
fn what_sync_tools_leave_is_passed_over_in_silence() {
    let mut fixture = Fixture::new();
    for name in [
        "t/msg/a.sync-conflict-20260101-120000-ABCDEFG.json",
        "t/msg/.syncthing.a.json.tmp",
        "t/msg/~syncthing~a.json.tmp",
        "t/msg/.a.json.icloud",
        "t/msg/._a.json",
        "t/msg/a 2.json",
        "t/msg/a (Bob's conflicted copy).json",
        "t/msg/a-LAPTOP.json",
        "t/msg/a.json.part",
        "t 2/msg/a.json",
        "t-LAPTOP/msg/a.json",
        ".stversions/msg/a.json",
        ".DS_Store",
        "Icon\r",
    ] {
        fs::write(fixture.path(name), message("t", "a")).unwrap();
    }
    assert_eq!(fixture.round(LIMITS), (Vec::new(), String::new()));
}

#[test]
fn links_pipes_and_misplaced_or_huge_files_are_refused() {
    type Arrange = fn(&Fixture, PathBuf);
    let cases: [(&str, Arrange); 7] = [
        ("links are not followed", |fixture, outside| {
            symlink(outside.join("msg/a.json"), fixture.path("t/msg/a.json")).unwrap()
        }),
        ("a link or a file", |fixture, outside| symlink(outside.join("msg"), fixture.path("t/msg")).unwrap()),
        ("a link or a file", |fixture, outside| symlink(outside, fixture.path("t")).unwrap()),
        ("not a plain file", |fixture, _| {
            assert!(
                std::process::Command::new("mkfifo")
                    .arg(fixture.path("t/msg/a.json"))
                    .status()
                    .unwrap()
                    .success()
            );
        }),
        ("`contextId`", |fixture, _| fs::write(fixture.path("t/msg/a.json"), message("other", "a")).unwrap()),
        ("not an id", |fixture, _| fixture.write("t", &"a".repeat(65))),
        ("limit of 256 KiB", |fixture, _| {
            fs::write(fixture.path("t/msg/a.json"), message("t", "a").replace("hi", &"x".repeat(256 << 10)))
                .unwrap();
        }),
    ];
    for (wanted, arrange) in cases {
        let mut fixture = Fixture::new();
        let outside = fixture.scratch.path().join("outside");
        fs::create_dir_all(outside.join("msg")).unwrap();
        fs::write(outside.join("msg/a.json"), message("t", "a")).unwrap();
        arrange(&fixture, outside);
        fixture.write("u", "good");
        let (ids, problem) = fixture.round(LIMITS);
        assert!(ids == ["u/good"] && problem.contains(wanted), "{wanted}: {ids:?} {problem}");
    }
}

#[test]
fn a_link_in_our_own_folder_is_not_written_through() {
    let mut fixture = Fixture::new();
    let outside = fixture.scratch.path().join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, fixture.scratch.path().join("me/to")).unwrap();
    fixture.write("t", "a");
    assert!(fixture.round(LIMITS).1.contains("cannot write receipts"));
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn a_flood_stops_at_each_limit_and_known_threads_go_on() {
    let mut fixture = Fixture::new();
    let limits = Limits { threads: 3, messages: 5, ..LIMITS };
    fixture.write("z", "a");
    fixture.round(limits);
    (0..20).for_each(|n| fixture.write(&format!("t{n}"), "a"));
    fixture.write("z", "b");
    let (ids, problem) = fixture.round(limits);
    assert!(ids.len() == 3 && ids[0] == "z/b" && problem.contains("limit of 3 threads"), "{ids:?} {problem}");
    ["c", "d"].into_iter().for_each(|id| fixture.write("z", id));
    assert_eq!(fixture.round(limits).0, ["z/c"]);
    let (ids, problem) = fixture.round(Limits { bytes: 100, ..LIMITS });
    assert!(ids.is_empty() && problem.contains("MiB"), "{ids:?} {problem}");
    assert_eq!(fixture.receipts()["threads"].as_object().unwrap().len(), 3);
}

#[test]
fn bad_files_use_up_a_round_only_once() {
    let mut fixture = Fixture::new();
    (0..3).for_each(|n| fs::write(fixture.path(&format!("t/msg/{n}.json")), "{").unwrap());
    fixture.write("t", "good");
    let limits = Limits { files_read: 2, ..LIMITS };
    assert!(deliver(&fixture.line, limits, &mut fixture.memory, None).unwrap().has_more);
    assert_eq!(fixture.round(limits).0, ["t/good"]);
}

#[test]
fn a_message_of_ours_is_put_back_until_it_has_a_receipt() {
    let mut fixture = Fixture::new();
    let answer = Message::parse(message("t", "a").as_bytes(), "t", "a").unwrap();
    let id = fixture.line.send("t", mail::new_ulid(), &answer).unwrap();
    let mut survives = |receipts: Value| {
        fs::write(fixture.path("../receipts.json"), receipts.to_string()).unwrap();
        fs::remove_dir_all(fixture.scratch.path().join("me/to")).unwrap();
        fixture.round(LIMITS);
        fixture.line.ours().version("t", &id).is_ok()
    };
    assert!(survives(json!({})));
    assert!(!survives(json!({"threads": {"t": {"delivered": [id]}}})));
}
