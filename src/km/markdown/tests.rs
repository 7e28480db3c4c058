use proptest::prelude::*;
use serde_json::Value;

use super::*;

const TABLE: &str = "| City | Days |\n|---|--:|\n| Lisbon | 3 |";

/// Each block with a dot a level, its box, and `~` for a word joiner.
fn shown(markdown: &str) -> Vec<String> {
    let show = |block: &Block| {
        let mark = block.todo.map_or("", |todo| if todo == Todo::Done { "☑ " } else { "☐ " });
        format!("{}{mark}{}", ".".repeat(block.depth), block.text.replace('\u{2060}', "~"))
    };
    Outline::split(markdown).blocks.iter().map(show).collect()
}

fn whole(markdown: &str) -> String {
    Outline::whole(markdown).markdown().replace('\u{2060}', "~")
}

#[test]
fn other_markdown_is_split_as_the_app_splits_it() {
    let recorded: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/fixtures/bridge/outlines.json")).unwrap();
    let differing = recorded.iter().filter_map(|case| {
        let markdown = case["markdown"].as_str().unwrap();
        let blocks =
            Outline::split(markdown).blocks.into_iter().map(|block| json!([block.depth + 1, block.text]));
        (Value::from_iter(blocks) != case["blocks"]).then(|| &markdown[..5])
    });
    assert_eq!(Vec::from_iter(differing), ["1. fi", "| a |"]);
}

#[test]
fn a_table_is_one_block_wherever_it_stands() {
    assert_eq!(shown(&format!("# Trip\n{TABLE}\nafter")), ["# Trip", &format!(".{TABLE}"), ".after"]);
    assert_eq!(
        shown("- days\n  a | b\r\n  --|--\r\n  1 | 2\r\n- x | y"),
        ["days", ".a | b\n--|--\n1 | 2", "x | y"]
    );
    assert_eq!(shown("> | a |\n> |---|\n\n> one\n> two"), ["> | a |\n> |---|", "> one", "> two"]);
    assert_eq!(shown("a | b\n|---|"), ["a | b", "|---|"]);
    assert_eq!(Outline::split(TABLE).markdown(), "- | City | Days | …");
}

#[test]
fn a_boxed_list_item_is_a_todo() {
    assert_eq!(
        shown("- [ ] Buy\n  * [X] Pay\n2. [x] Go\n- [ ] 3) Rest"),
        ["☐ Buy", ".☑ Pay", "☑ 2\\. Go", "☐ 3\\) Rest"]
    );
    assert_eq!(shown("[ ] bare\n- [x](url)\n- [ ]\n- [y] no"), ["[ ] bare", "[x](url)", "[ ]", "[y] no"]);
    assert_eq!(shown("```\n- [ ] code\n```"), ["```\n- [ ] code\n```"]);
}

#[test]
fn a_step_keeps_its_number_as_text() {
    assert_eq!(
        shown("1. Pack\n   - socks\n10) Go\n- 3. Rest\n4."),
        ["1\\. Pack", ".socks", "10\\) Go", "3\\. Rest", "4\\."]
    );
    assert_eq!(shown("3.14 is pi\n1234567890. no"), ["3.14 is pi", "1234567890. no"]);
    assert_eq!(
        whole("1. Pack\n2. Go\n\n    far\n\n```\n3. code\n```"),
        "1\\. Pack\n- 2\\. Go\n\n    far\n\n```\n3. code\n```"
    );
}

#[test]
fn a_fence_may_start_on_a_list_item_and_inline_code_starts_none() {
    assert_eq!(shown("- ```sh\n  ls\n    -l\n  ```\n- next"), ["```sh\nls\n  -l\n```", "next"]);
    assert_eq!(shown("1. ```\n   ls\n   ```\n2. next"), ["1\\.", ".```\nls\n```", "2\\. next"]);
    assert_eq!(shown("```a``` b\nc"), ["```a``` b", "c"]);
}

#[test]
fn only_brackets_in_code_that_could_form_a_link_are_parted() {
    for (markdown, expected) in [
        ("`[[x]]` and [[Page]]", "`[~[x]]` and [[Page]]"),
        ("``a ` [[[1]]]``", "``a ` [~[~[1]]]``"),
        ("`[[` to `]]`", "`[~[` to `]]`"),
        ("~~~\n[[a]]\nb[[\n~~~", "~~~\n[~[a]]\nb[[\n~~~"),
        ("```sh\nif [[ -f x ]]", "```sh\nif [~[ -f x ]]"),
        ("> ```\n> [[x]]\n> ```", "> ```\n> [~[x]]\n> ```"),
        ("| a |\n|---|\n| `[[x]]` [[y]] |", "| a |\n|---|\n| `[~[x]]` [[y]] |"),
        ("`a[b[0]]` [[the `y` bot]] \\`[[x]]`", "`a[b[0]]` [[the `y` bot]] \\`[[x]]`"),
    ] {
        assert_eq!(shown(markdown), [expected]);
        assert_eq!(whole(markdown), expected);
    }
}

#[test]
fn a_draft_holds_back_a_link_that_may_become_code() {
    assert_eq!(without_open_code("one\nuse `[[x]]"), "one");
    assert_eq!(without_open_code("`[[x]]`\nsee [[Page]] and `y"), "`[[x]]`\nsee [[Page]] and `y");
}

#[test]
fn markdown_past_a_limit_stays_one_block() {
    for (line, limit) in [("line\n", MAX_SPLIT_LINES), ("- [ ] task\n", MAX_TABLES_AND_TODOS)] {
        assert_eq!(Outline::split(&line.repeat(limit)).blocks.len(), limit);
        let outline = Outline::split(&line.repeat(limit + 1));
        assert_eq!((outline.shape(), outline.markdown()), ("block", line.repeat(limit + 1)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::util::seeded::config() })]

    #[test]
    fn no_word_is_lost_or_moved(
        markdown in r"(\n|\n|\n  |\n\t|\r|- |1\. |\[ \] |# |> |```|~~~|`|\|a\|\n\|-\|\n|\||\[\[|\]\]|\\|é|[a-w]|[^xX]){0,40}"
    ) {
        let letters = |text: &str| String::from_iter(text.chars().filter(|c| c.is_alphanumeric()));
        for outline in [Outline::split(&markdown), Outline::whole(&markdown)] {
            let texts = String::from_iter(outline.blocks.iter().map(|block| block.text.as_str()));
            prop_assert_eq!(letters(&texts), letters(&markdown));
        }
    }

    #[test]
    fn code_holds_no_link_and_reads_as_written(code in r"(\[|\[\[|\]|\]\]|[a-z]| ){0,12}") {
        for markdown in [format!("see `a{code}`"), format!("```\n{code}\n```")] {
            let text = Outline::split(&markdown).blocks.remove(0).text;
            prop_assert!(text.split_once("[[").is_none_or(|(_, rest)| !rest.contains("]]")));
            prop_assert_eq!(text.replace('\u{2060}', ""), markdown);
        }
    }
}

#[test]
fn a_paragraph_stays_out_of_a_fence_that_was_left_open() {
    for markdown in ["", "text", "````sh\nls\n```", "- a\n  ~~~\n  ls", "```\nls\n```"] {
        let blocks = Outline::split(&with_paragraph(markdown, "A note.")).blocks;
        assert_eq!(blocks.last().map(|block| block.text.as_str()), Some("A note."), "{markdown}");
    }
}
