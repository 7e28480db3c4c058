//! Who has written a request, where not everybody may ask.

use crate::limits::MAX_FOREIGN_TEXTS_REMEMBERED;

/// A part of a request that was written or edited by somebody who may not ask.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignText {
    pub user: String,
    pub digest: u64,
    /// It is the block that shows the task's status, and so loses its last editor's name with each write of ours.
    pub is_root: bool,
}

/// What is known of one ask's foreign texts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Authors {
    /// Newest first.
    pub refused: Vec<ForeignText>,
    pub accepted: Vec<ForeignText>,
    /// The owner has asked for a finished request again, whose text we have yet to read.
    pub accepts_next: bool,
}

impl Authors {
    pub fn knows(&self, text: &ForeignText) -> bool {
        self.refused.contains(text) || self.accepted.contains(text)
    }

    /// Takes all the foreign texts that the request has now.
    pub fn update(&mut self, current: Vec<ForeignText>) {
        self.refused.retain(|text| text.is_root || current.contains(text));
        let unseen = Vec::from_iter(current.into_iter().filter(|text| !self.knows(text)));
        self.refused.splice(..0, unseen);
        self.refused.truncate(MAX_FOREIGN_TEXTS_REMEMBERED);
        if std::mem::take(&mut self.accepts_next) {
            self.accept();
        }
    }

    pub fn accept(&mut self) {
        self.accepted.splice(..0, std::mem::take(&mut self.refused));
        self.accepted.truncate(MAX_FOREIGN_TEXTS_REMEMBERED);
    }

    /// An acceptance covers only one ask.
    pub fn for_next_ask(&self) -> Self {
        Self { refused: self.refused.clone(), ..Self::default() }
    }
}
