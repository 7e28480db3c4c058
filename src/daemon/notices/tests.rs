use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::*;
use crate::config::{self, Paths};
use crate::core::{NoticeKind, Party, Topic};
use crate::limits::MAX_NOTICE_LOG_BYTES;

pub(super) fn notice(kind: NoticeKind, watcher: &str, thread: Option<&str>) -> Notice {
    let (party, thread) = (Party::watcher(watcher), thread.map(Into::into));
    let topic = Topic::Notice { kind, party: party.clone(), thread: thread.clone() };
    Notice { topic, kind, party, thread, approval: None, reason: None, count: 1, reached: Vec::new() }
}

fn config(folder: &Path, notify: Value) -> Config {
    let file =
        json!({"notify": notify, "watchers": [{"kind": "backlinks", "name": "m", "target": "claude"}]});
    config::parse(
        file.to_string().as_bytes(),
        &folder.join("c.json"),
        &Paths::new(folder, folder),
        &crate::sources::kinds(),
    )
    .unwrap()
}

#[test]
fn the_text_names_only_a_plain_id_and_a_watcher_that_exists() {
    let text = |kind, watcher, thread| Message::new(&notice(kind, watcher, thread)).text;
    assert!(text(NoticeKind::Paused, "m", Some("a-1")).contains("resume a-1`"));
    assert!(text(NoticeKind::Paused, "m", Some("a; b")).contains("resume THREAD`"));
    assert!(text(NoticeKind::StoreDamaged, "", None).starts_with("the store"));
}

#[tokio::test]
async fn a_retry_passes_over_what_was_reached_even_after_an_edit() {
    let folder = tempfile::tempdir().unwrap();
    let lines = |name| fs::read_to_string(folder.path().join(name)).unwrap().lines().count();
    let script = |text| json!({"exec": ["sh", "-c", text, folder.path()]});
    let (good, flaky) = (script("echo >> $0/good"), script("echo >> $0/flaky; test -e $0/fixed"));
    let mut notice = notice(NoticeKind::Failing, "m", None);

    let first = deliver(&config(folder.path(), json!([good, flaky])), &notice).await;
    let SendResult::Failed { reached } = first else { panic!("{first:?}") };
    notice.reached = reached;
    fs::write(folder.path().join("fixed"), "").unwrap();
    let second = deliver(&config(folder.path(), json!([flaky, good])), &notice).await;
    assert!(matches!(second, SendResult::Delivered { .. }), "{second:?}");
    assert_eq!(["good", "flaky", "agent-dispatch-notices.log"].map(lines), [1, 2, 1]);
}

#[tokio::test]
async fn giving_up_on_a_program_kills_its_children() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("fifo");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let mut output = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();
    let until_started = pipe::OpenOptions::new().open_sender(&fifo).unwrap();
    let args = ["-c".into(), format!("(echo; sleep 300) > '{}' & wait", fifo.display())];
    let message = Message::new(&notice(NoticeKind::Failing, "m", None));
    tokio::select! {
        outcome = program::run(Path::new("sh"), &args, &message) => panic!("{outcome:?}"),
        byte = output.read_u8() => byte.unwrap(),
    };
    drop(until_started);
    // The pipe ends only once the grandchild is gone.
    assert_eq!(tokio::time::timeout(TIMEOUT, output.read(&mut [0])).await.unwrap().unwrap(), 0);
}

#[test]
fn a_full_log_is_rotated_and_stays_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notices.log");
    fs::File::create(&path).unwrap().set_len(MAX_NOTICE_LOG_BYTES).unwrap();
    log::append(&path, &json!(1)).unwrap();
    log::append(&path, &json!(2)).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "1\n2\n");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::metadata(folder.path().join("notices.log.1")).unwrap().len(), MAX_NOTICE_LOG_BYTES);
}
