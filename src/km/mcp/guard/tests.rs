use std::os::unix::ffi::OsStrExt;

use proptest::prelude::*;
use serde_json::json;

use super::rules::{Block, Blocked, check_property_rows, check_task_state};
use super::*;

const PAGE: &str = "465370ce-fc19-436d-bfac-90bab0f2627c";

fn blocked() -> Blocked {
    let rows = ["Claude Code", "claude"].map(|alias| (PAGE.to_owned(), alias.to_owned()));
    Blocked::new(&["claude".into(), "not yet".into()], rows)
}

fn create<'a>(content: &'a str, properties: &'a Value) -> Change<'a> {
    Change::Create { parent: Some("p"), content, properties: properties.as_object() }
}

fn update<'a>(content: Option<&'a str>, properties: &'a Value) -> Change<'a> {
    Change::Update { id: "b", content, properties: properties.as_object() }
}

fn block(content: &str, properties: Value) -> Block {
    let properties = serde_json::from_value(properties).unwrap();
    Block { id: "b".into(), content: content.into(), properties, ..Block::default() }
}

#[test]
fn the_list_is_json_or_commas_and_anything_else_stops_writes() {
    let names = |list: &[u8]| Guard::new(OsStr::from_bytes(list), false).names;
    assert_eq!(names(br#" ["a, b", "c"]"#).unwrap(), ["a, b", "c"]);
    assert_eq!(names(b"a b, c,").unwrap(), ["a b", "c"]);
    assert_eq!((names(b"[]"), names(b"")), (Some(vec![]), Some(vec![])));
    for list in [&br#"["a""#[..], b"[1]", b"[[a]]", br#""a""#, b"{}", br#"'["a"]'"#, b"\xff"] {
        assert_eq!(names(list), None, "{list:?}");
    }
}

#[test]
fn no_text_links_to_a_blocked_page() {
    let upper = PAGE.to_uppercase();
    for (text, page) in [
        ("[[claude]]".to_owned(), "claude"),
        ("`#[[Claude Code]]`".to_owned(), "Claude Code"),
        ("[[not yet]]".to_owned(), "not yet"),
        (format!("!(({PAGE}))"), "claude"),
        (format!("[x]((({upper})))"), "claude"),
    ] {
        let refusal = Err(Refusal::Link(page.into()));
        assert_eq!(blocked().check(create(&text, &Value::Null), &[]), refusal);
        for properties in [json!({"a": [{"b": text}]}), json!({&text: 1}), json!({"a": {&text: 1}})] {
            assert_eq!(blocked().check(update(None, &properties), &[]), refusal);
        }
    }
    let reference = json!({"assignee": [upper]});
    assert_eq!(blocked().check(create("", &reference), &[]), Err(Refusal::Link("claude".into())));
    let harmless = json!({"tags": [["claude"]], "alias": ["Claude"]});
    assert_eq!(blocked().check(create(&format!("claude, [[Claude]], {PAGE}"), &harmless), &[]), Ok(()));
}

#[test]
fn no_block_takes_a_blocked_name() {
    let refusal = Err(Refusal::Alias("not yet".into()));
    assert_eq!(blocked().check(create("", &json!({"alias": ["x", "not yet"]})), &[]), refusal);
    let retitle = update(Some("not yet"), &Value::Null);
    assert_eq!(blocked().check(retitle, &[block("x", json!({"alias": ["x"]}))]), refusal);
    assert_eq!(blocked().check(retitle, &[block("x", json!({}))]), Ok(()));
}

#[test]
fn no_new_page_has_a_blocked_name_or_links_to_one() {
    for (name, verdict) in [
        ("not yet", Err(Refusal::Alias("not yet".into()))),
        (" not yet\u{feff}", Err(Refusal::Alias("not yet".into()))),
        ("about [[claude]]", Err(Refusal::Link("claude".into()))),
        ("another", Ok(())),
    ] {
        assert_eq!(blocked().check(Change::Name(name), &[]), verdict, "{name}");
    }
}

#[test]
fn an_accent_hides_no_name_however_it_is_written() {
    let spellings = ["Ren\u{e9}", "Rene\u{301}"];
    for (name, written) in [(spellings[0], spellings[1]), (spellings[1], spellings[0])] {
        let blocked = Blocked::new(&[name.into()], []);
        assert_eq!(
            blocked.check(Change::text(&format!("[[{written}]]")), &[]),
            Err(Refusal::Link(name.into()))
        );
        assert_eq!(blocked.check(Change::Name(written), &[]), Err(Refusal::Alias(name.into())));
    }
}

#[test]
fn no_line_of_markdown_is_a_field_row() {
    let verdict = |markdown| check_property_rows(Change::Append { parent: None, markdown }, &[]);
    for markdown in ["a\n::[[p]]", "- a\r\n  - ::((p))\r\n- b", "1. ::[[p]]", "- [x] ::[[p]]"] {
        assert_eq!(verdict(markdown), Err(Refusal::PropertyRow), "{markdown}");
    }
    assert_eq!(verdict("- see a::[b]\n- ::1 (loopback)"), Ok(()));
}

#[test]
fn each_change_to_each_kind_of_block() {
    let reply = json!({"agent:reply": true});
    let changes = [
        update(Some("new"), &Value::Null),
        update(None, &reply),
        Change::Move { id: "b", parent: None },
        Change::Restore { id: "b" },
        Change::Delete { id: "b" },
        Change::Reorder { sibling: "b" },
    ];
    let (yes, no) = (true, false);
    for (block, allowed) in [
        (block("plain", json!({})), [yes; 6]),
        (block("[[claude]]", json!({})), [no, no, no, no, yes, no]),
        (block("[[claude]]", json!({"agent:status": ""})), [no, no, no, no, yes, no]),
        (block("[[claude]]", json!({"agent:status": "done"})), [yes, no, no, no, yes, yes]),
        (block("", json!({"assignee": PAGE})), [no, no, no, no, yes, no]),
        (
            Block { references: json!([{"id": PAGE}]), ..block("[[old name]]", json!({})) },
            [no, no, no, no, yes, no],
        ),
        (
            Block {
                references: json!([{"id": PAGE, "sourceField": "attribution:editors"}]),
                ..block("credits the agent", json!({"attribution:editors": [PAGE]}))
            },
            [yes; 6],
        ),
        (Block { id: PAGE.into(), ..Block::default() }, [no; 6]),
        (block("", json!({"alias": ["not yet"]})), [no; 6]),
    ] {
        let touched = [Block::default(), block];
        assert_eq!(changes.map(|change| blocked().check(change, &touched).is_ok()), allowed, "{touched:?}");
    }
}

#[test]
fn only_an_ambient_session_closes_a_task() {
    for (properties, by_run, by_session) in [
        (json!({"agent:reply": true, "agent": 1}), true, true),
        (json!({"agent:status": "done"}), false, true),
        (json!({"agent:status": "error", "agent:error": "why"}), false, true),
        (json!({"agent:status": ""}), false, false),
        (json!({"agent:status": "running"}), false, false),
        (json!({"agent:reply": false}), false, false),
        (json!({"agent:asked-at": 1}), false, false),
        (json!({"agent:subtreeKey": "reply:1"}), false, false),
    ] {
        for change in [create("", &properties), update(None, &properties)] {
            let allowed = [false, true].map(|closes_tasks| check_task_state(change, closes_tasks).is_ok());
            assert_eq!(allowed, [by_run, by_session], "{properties}");
        }
    }
}

const TEXT: &str = r"(\[\[|\]\]|\(\(|\)\)|`|\\|\n|,|claude|agent:|.){0,12}";

proptest! {
    #![proptest_config(crate::util::seeded::config())]

    #[test]
    fn no_surroundings_hide_a_link(before in TEXT, after in TEXT, form in 0..3_usize, depth in 0..4) {
        let link = &["[[claude]]".into(), "[[Claude Code]]".into(), format!("(({PAGE}))")][form];
        let text = format!("{before}{link}{after}");
        let nested = (0..depth).fold(json!({"key": text}), |inner, _| json!({&before: [1, inner]}));
        for change in [create(&text, &Value::Null), update(None, &nested)] {
            prop_assert!(matches!(blocked().check(change, &[]), Err(Refusal::Link(_))));
        }
    }

    #[test]
    fn any_list_blocks_its_own_names(list in TEXT, text in TEXT) {
        let names = parse_names(&list).unwrap_or_default();
        for name in &names {
            let content = format!("{text}[[{name}]]");
            prop_assert!(Blocked::new(&names, []).check(create(&content, &Value::Null), &[]).is_err());
        }
    }
}
