//! The app's record of where the caret is.

use serde_json::json;

use super::Notes;

pub struct Panel<'a> {
    notes: &'a Notes,
    id: String,
}

impl<'a> Panel<'a> {
    pub fn open(notes: &'a Notes) -> Self {
        let id = notes.add(&notes.graph.add_page("Layout").unwrap(), "panel");
        notes.set(&id, json!({ "types": ["panel"] }));
        Self { notes, id }
    }

    pub fn edit(&self, block: &str) {
        self.notes.set(&self.id, json!({ "isEditing": true, "focusedBlockLocation": { "blockId": block } }));
    }

    pub fn type_new(&self, content: &str) -> String {
        let block = self.notes.add(&self.notes.page, "");
        self.edit(&block);
        self.notes.retype(&block, content);
        block
    }

    pub fn leave(&self) {
        self.notes.set(&self.id, json!({ "isEditing": false }));
    }
}
