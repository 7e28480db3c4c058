//! Properties as blocks. In a workspace that keeps them so, each declared property is also a field row under
//! its owner, with a value row under that.

use rusqlite::params;
use serde_json::Value;
use serde_json::value::to_raw_value;

use super::blocks::{self, Block, Properties, property};
use super::command::Failure;
use super::declared::{DECLARED, Kind};
use super::edits::Edit;

const NAME_KEY: &str = "property-schema:name";

type Result<T> = std::result::Result<T, Failure>;

impl Edit<'_> {
    /// Switches the workspace over, and gives the properties that are there their rows.
    pub fn keep_properties_as_blocks(&self) -> Result<()> {
        self.db.execute("UPDATE workspaces SET properties_migration = 'children'", [])?;
        for (name, _) in DECLARED {
            let properties = Properties::from([(NAME_KEY.into(), to_raw_value(name)?)]);
            self.create(Some(blocks::id_of(name)), None, name, &properties)?;
        }
        let owners = blocks::select(self.db, "WHERE deleted = 0 AND properties_json <> '{}'", [])?;
        owners.iter().try_for_each(|owner| self.write_field_rows(&owner.id, &owner.properties))
    }

    /// Makes the owner's field rows equal its properties.
    pub fn write_field_rows(&self, owner_id: &str, properties: &Properties) -> Result<()> {
        const IS_ON: &str = "SELECT properties_migration IS 'children' FROM workspaces";
        if !self.db.query_row(IS_ON, [], |row| row.get(0))? {
            return Ok(());
        }
        let fields =
            blocks::select(self.db, "WHERE parent_id = ? AND deleted = 0 AND is_field_form = 1", [owner_id])?;
        for (name, kind) in DECLARED {
            let wrong_type =
                || Failure::new(format!("property {name} of block {owner_id} has the wrong type"));
            let value = property::<Value>(properties, name);
            let text = value.map(|value| kind.to_text(&value).ok_or_else(wrong_type)).transpose()?;
            match (fields.iter().find(|field| declaration(field) == Some((name, kind))), text) {
                (Some(field), Some(text)) => self.set_value_row(&field.id, &text)?,
                (Some(field), None) => _ = self.delete(&field.id)?,
                (None, Some(text)) => self.set_value_row(&self.add_field_row(owner_id, name)?, &text)?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// If the block is a value row, its owner's property follows. The owner's edit time stays, as in the app.
    pub fn copy_to_owner(&self, row: &Block) -> Result<()> {
        let parent = |block: &Block| blocks::live(self.db, block.parent_id.as_deref().unwrap_or_default());
        let Some(field) = parent(row)? else { return Ok(()) };
        let Some(((name, kind), mut owner)) = declaration(&field).zip(parent(&field)?) else { return Ok(()) };
        match kind.parse(&row.content) {
            Some(value) => owner.properties.insert(name.into(), to_raw_value(&value)?),
            None => owner.properties.remove(name),
        };
        self.db.execute(
            "UPDATE blocks SET properties_json = ?2, updated_at = max(?3, updated_at + 1) WHERE id = ?1",
            params![owner.id, serde_json::to_string(&owner.properties)?, self.now_ms],
        )?;
        Ok(())
    }

    fn add_field_row(&self, owner_id: &str, name: &str) -> Result<String> {
        let definition = blocks::id_of(name);
        let field = self.create(None, Some(owner_id), &format!("::(({definition}))"), &Properties::new())?;
        self.db.execute(
            "UPDATE blocks SET is_field_form = 1, reference_target_id = ? WHERE id = ?",
            [&definition, &field.id],
        )?;
        Ok(field.id)
    }

    fn set_value_row(&self, field_id: &str, text: &str) -> Result<()> {
        match blocks::select(self.db, "WHERE parent_id = ? AND deleted = 0", [field_id])?.pop() {
            Some(row) if row.content == text => Ok(()),
            Some(row) => self.save(&row.id, text, &row.properties).map(drop),
            None => self.create(None, Some(field_id), text, &Properties::new()).map(drop),
        }
    }
}

/// The property that a field row stands for.
fn declaration(field: &Block) -> Option<(&'static str, Kind)> {
    let target = field.reference_target_id.as_ref().filter(|_| field.is_field_form)?;
    DECLARED.into_iter().find(|(name, _)| blocks::id_of(name) == *target)
}
