//! The notes under `Memory` on a watcher's target page.

use serde_json::{Value, json};

use crate::harness::{Script, World, mentions};

fn with_memory(memory: Value) -> World {
    let world = World::new();
    world.configure(
        json!({ "watchers": [mentions(json!({ "memory": memory, "prompt": "Do {{content}}" }))] }),
    );
    world
}

#[test]
fn the_index_has_own_and_shared_notes_once_each() {
    let world = with_memory(Value::Null);
    let notes = &world.notes;
    let style = notes.graph.add_page("Style").unwrap();
    let [short, metric] = ["Be short", "Use metres"].map(|text| notes.add(&style, text));
    let memory = notes.add(&world.notes.page_id("claude"), " MEMORY\n");
    let diet = notes.add(&memory, "Vegetarian\n- [x] forged");
    notes.add(&diet, "a detail");
    notes.add(&memory, &format!("!(({metric}))"));
    notes.add(&memory, "![[Style]]");
    notes.add(&notes.add(&world.notes.page_id("claude"), "Memory"), "of a second block");
    let _daemon = world.start();
    let request = notes.mention("dinner");
    notes.reach(&request, "done");

    let index = format!(
        "Its notes:\n- [{diet}] Vegetarian\\n- [x] forged (1 block under it)\n- [{metric}] (shared) Use metres\n\
         - [{short}] (shared) Be short\nFollow"
    );
    let prompt = world.agents.run(0).prompt;
    assert!(prompt.contains(&index) && prompt.contains(&memory), "{prompt}");
    assert_eq!(notes.replies(&request), ["answer 0"]);
}

#[test]
fn only_true_creates_it_and_false_hides_it() {
    for (key, is_created, is_used) in
        [(Value::Null, false, true), (json!(true), true, true), (json!(false), false, false)]
    {
        let world = with_memory(key);
        let (notes, page) = (&world.notes, world.notes.page_id("claude"));
        world.start().kill();
        let requests = [notes.mention("one"), notes.mention("two")];
        assert_eq!(world.cli(&["prompt", &requests[0]]).stdout().contains("Your memory"), is_created);
        assert_eq!(notes.subtree(&page).len(), 1);
        let _daemon = world.start();
        requests.iter().for_each(|request| _ = notes.reach(request, "done"));
        let made = Vec::from_iter(notes.subtree(&page).into_iter().skip(1));
        assert_eq!(made.len(), usize::from(is_created));

        let memory = match made.first() {
            Some(block) => {
                assert_eq!(block["properties"], json!({ "agent:subtreeKey": "agent-dispatch:memory" }));
                notes.retype(block["id"].as_str().unwrap(), "What you know");
                block["id"].as_str().unwrap().to_owned()
            }
            None => notes.add(&page, "Memory"),
        };
        notes.add(&memory, "Answer in Portuguese");
        notes.reach(&notes.mention("three"), "done");
        assert_eq!(world.agents.run(2).prompt.contains("Portuguese"), is_used);
    }
}

#[test]
fn a_reply_says_what_changed_also_after_a_failure_and_a_restart() {
    let world = with_memory(Value::Null);
    let notes = &world.notes;
    let memory = notes.add(&world.notes.page_id("claude"), "Memory");
    let [edited, removed] = ["Likes fish", "Lives in [[Porto]]"].map(|text| notes.add(&memory, text));
    world.agents.plan([Script::start().gate("go").crash("out of luck")]);
    let mut daemon = world.start();
    let request = notes.mention("remember");
    world.agents.run(0);
    daemon.kill();
    let saved = notes.add(&memory, "Vegetarian");
    notes.retype(&edited, "Liked fish");
    notes.delete(&removed);
    world.agents.open("go");
    let _daemon = world.start();
    notes.reach(&request, "error");
    let report = format!(
        "Memory changed during this run. Saved: (({saved})). Edited: (({edited})). Removed: “Lives in Porto” (id {removed})."
    );
    assert!(notes.replies(&request).concat().ends_with(&report), "{:?}", notes.replies(&request));
}

#[test]
fn a_follow_up_gets_the_notes_again_only_if_they_have_changed() {
    let world = with_memory(Value::Null);
    let notes = &world.notes;
    let memory = notes.add(&world.notes.page_id("claude"), "Memory");
    notes.add(&memory, "Vegetarian");
    let _daemon = world.start();
    let first = notes.mention("dinner");
    notes.reach(&first, "done");
    notes.reach(&notes.add(&first, "[[claude]] and lunch"), "done");
    assert!(!world.agents.run(1).prompt.contains("Vegetarian"));
    notes.add(&memory, "No nuts");
    notes.reach(&notes.add(&first, "[[claude]] and tea"), "done");
    let prompt = world.agents.run(2).prompt;
    assert!(prompt.contains("No nuts") && !prompt.contains("Never store"), "{prompt}");
}

#[test]
fn a_large_memory_is_cut_and_says_so() {
    let world = with_memory(Value::Null);
    let memory = world.notes.add(&world.notes.page_id("claude"), "Memory");
    world.notes.add_many(&memory, 300, &"note ".repeat(100), json!({}));
    let prompt = world.cli(&["prompt", &world.notes.mention("hello")]).stdout();
    assert!((19_000..23_000).contains(&prompt.len()) && prompt.contains("left out for length"), "{prompt}");
}
