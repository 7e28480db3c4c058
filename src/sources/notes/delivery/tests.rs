//! Plans, carried out on a list of blocks. `tests/e2e/markdown.rs` has the writes themselves.

use proptest::prelude::*;

use super::plan::{self, Step};
use super::*;

#[derive(Default)]
struct Notes {
    blocks: Vec<Present>,
    history: History,
}

impl Notes {
    /// Stops after `steps`, as a crash does. Returns how many it took.
    fn write(&mut self, markdown: &str, is_final: bool, steps: usize) -> usize {
        let (present, wanted) = (self.blocks.clone(), Outline::split(markdown).blocks);
        let mut plan =
            plan::make("root", &present, &wanted, &self.history, |_, _| Uuid::new_v4().to_string());
        if is_final {
            plan.prune(&present);
        }
        plan.note_intent(&wanted, &mut self.history);
        plan.steps.iter().take(steps).for_each(|step| self.apply(step));
        if plan.steps.len() <= steps {
            plan.note_done(&wanted, &mut self.history);
        }
        plan.steps.len().min(steps)
    }

    fn apply(&mut self, step: &Step) {
        let index = |id: &str| self.blocks.iter().position(|block| block.id == id).unwrap();
        match step {
            Step::Create { id, parent_id, before, block } => {
                let at = before.map_or(self.blocks.len(), index);
                let (id, parent_id, text) = (id.clone(), parent_id.clone(), block.text.clone());
                let new = Present {
                    id,
                    parent_id,
                    text,
                    todo: block.todo,
                    is_ours: true,
                    has_other_children: false,
                };
                self.blocks.insert(at, new);
            }
            Step::Update { id, text, todo } => {
                let at = index(id);
                let block = &mut self.blocks[at];
                block.text = text.unwrap_or(&block.text).to_owned();
                block.todo = todo.or(block.todo);
            }
            Step::Delete { id } => self.delete(id),
        }
    }

    fn delete(&mut self, id: &str) {
        let gone = Vec::from_iter(self.under(id, 0).into_iter().map(|(_, block)| block.id.clone()));
        self.blocks.retain(|block| block.id != id && !gone.contains(&block.id));
    }

    fn under(&self, id: &str, depth: usize) -> Vec<(usize, &Present)> {
        let children = self.blocks.iter().filter(|block| block.parent_id == id);
        children.flat_map(|child| [vec![(depth, child)], self.under(&child.id, depth + 1)].concat()).collect()
    }

    fn edit(&mut self, text: &str, new: &str) {
        let block = self.blocks.iter_mut().find(|block| block.text == text).unwrap();
        (block.text, block.is_ours) = (new.to_owned(), false);
    }

    fn lines(&self) -> Vec<String> {
        self.under("root", 0).iter().map(|(depth, block)| ".".repeat(*depth) + &block.text).collect()
    }
}

fn streamed(draft: &str) -> Notes {
    let mut notes = Notes::default();
    notes.write(draft, false, usize::MAX);
    notes
}

#[test]
fn an_edited_block_stands_for_its_text_and_keeps_its_children() {
    let mut notes = streamed("# Plan\na\nb");
    notes.edit("# Plan", "# Our plan");
    assert_eq!(notes.write("intro\n# Plan\na\nb, longer\nc", true, usize::MAX), 3);
    assert_eq!(notes.lines(), ["intro", "# Our plan", ".a", ".b, longer", ".c"]);
}

#[test]
fn a_block_edited_before_it_was_whole_is_followed_by_the_whole() {
    let mut notes = streamed("a\nthe sec");
    notes.edit("the sec", "the sec?");
    notes.write("a\nthe second\nc", true, usize::MAX);
    assert_eq!(notes.lines(), ["a", "the sec?", "the second", "c"]);
}

#[test]
fn a_draft_is_pruned_except_above_what_is_the_owners() {
    let mut notes = streamed("a\nb\n  b1\nc\n  c1\nd\n  d1");
    notes.edit("b1", "mine");
    notes.blocks.iter_mut().find(|block| block.text == "c").unwrap().has_other_children = true;
    notes.write("answer", true, usize::MAX);
    assert_eq!(notes.lines(), ["answer", "b", ".mine", "c"]);
}

#[test]
fn a_ticked_todo_does_not_pass_for_its_twin() {
    let mut history = History::default();
    history.note_sent("first", "Test", Some(Todo::Open));
    history.note_sent("second", "Test", Some(Todo::Done));
    assert!(history.was_sent("first", "Test", Some(Todo::Open)));
    assert!(!history.was_sent("first", "Test", Some(Todo::Done)));
}

const MARKDOWN: &str = r"(( {2}){0,2}(- \[[ x]\] |# )?[a-d]\n){1,8}";

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::util::seeded::config() })]

    #[test]
    fn whatever_drafts_and_crashes_came_before_the_answer_is_exact(
        drafts in prop::collection::vec((MARKDOWN, 0..10usize), 0..4),
        answer in MARKDOWN,
        crash in 0..10usize,
    ) {
        let mut notes = Notes::default();
        drafts.iter().for_each(|(draft, steps)| _ = notes.write(draft, false, *steps));
        notes.write(&answer, true, crash);
        notes.write(&answer, true, usize::MAX);
        let written = notes.under("root", 0).into_iter().map(|(depth, block)| {
            markdown::Block { depth, text: block.text.clone(), todo: block.todo }
        });
        prop_assert_eq!(Vec::from_iter(written), Outline::split(&answer).blocks);
        prop_assert_eq!(notes.write(&answer, true, usize::MAX), 0);
    }

    #[test]
    fn an_edit_stays_and_no_text_is_lost_for_it(
        drafts in prop::collection::vec((MARKDOWN, 1..10usize, any::<prop::sample::Index>()), 1..4),
        answer in MARKDOWN,
    ) {
        let mut notes = Notes::default();
        for (draft, steps, edited) in &drafts {
            notes.write(draft, false, *steps);
            let at = edited.index(notes.blocks.len());
            // In capitals, so that the text that it was made from can be told.
            notes.blocks[at].text.make_ascii_uppercase();
            notes.blocks[at].is_ours = false;
        }
        let owners = Vec::from_iter(notes.blocks.iter().filter(|block| !block.is_ours).cloned());
        notes.write(&answer, true, usize::MAX);

        prop_assert!(owners.iter().all(|block| notes.blocks.contains(block)));
        let mut lines = notes.lines().into_iter().map(|line| line.to_lowercase());
        for block in Outline::split(&answer).blocks {
            let wanted = ".".repeat(block.depth) + &block.text;
            prop_assert!(lines.any(|line| line == wanted), "{wanted} is not in {:?}", notes.lines());
        }
        prop_assert_eq!(notes.write(&answer, true, usize::MAX), 0);
    }
}
