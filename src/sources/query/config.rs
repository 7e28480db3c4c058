//! A query watcher's keys in the config.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::config::values::{self, MAX_HOLD, MAX_PAUSE, Within};
use crate::config::{Checker, Problem, SourceSettings, Waits, Watcher};
use crate::core::Millis;
use crate::km::sql_check;
use crate::util::template;

const MAX_TABLES: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// One SELECT, with a stable `id` column.
    sql: String,
    /// A value for each placeholder in `sql`.
    #[serde(default)]
    params: Vec<Value>,
    /// The tables whose changes make the tab run the query again.
    #[serde(default = "blocks_table")]
    tables: Vec<String>,
    /// New rows in one prompt.
    #[serde(default)]
    max_rows_per_fire: Within<1, 20_000, 100>,
    /// How long the block of a new row must go unedited.
    settle_ms: Option<Within<0, MAX_PAUSE>>,
    /// How long an idle editor inside the block of a new row holds it back.
    edit_hold_ms: Option<Within<0, MAX_HOLD>>,
    /// Each new row is a task of its own, on the block that its `id` names.
    #[serde(default)]
    row_tasks: bool,
    /// A row task's answer is written under its block.
    #[serde(default)]
    reply: bool,
    /// The ids of the users who may ask, and `me` for you. Without it, anybody may.
    allow_from: Option<Vec<String>>,
}

fn blocks_table() -> Vec<String> {
    vec!["blocks".into()]
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// One SELECT with no closing semicolon or comment, so that it can be a subquery.
    pub sql: String,
    pub params: Vec<Value>,
    pub tables: Vec<String>,
    pub max_rows_per_fire: u32,
    pub settle_ms: Millis,
    pub edit_hold_ms: Millis,
    pub row_tasks: bool,
    pub reply: bool,
    pub allow_from: Option<Vec<String>>,
}

impl SourceSettings for Query {
    const NAME: &str = "query";
    const DESCRIPTION: &str = "New rows of a query are a task.";
    const PLACEHOLDERS: &[&str] = &["newRows", "watcherName", "now", "row", "subtree", "blockId"];
    const NEEDS_ANSWERS: bool = false;

    type Keys = Keys;

    fn check(keys: Keys, waits: Waits, Checker { at, warnings, .. }: Checker) -> Result<Self, Problem> {
        let (at_sql, at_params, at_tables) = (at.child("sql"), at.child("params"), at.child("tables"));
        let sql = sql_check::read_only(&keys.sql).map_err(|error| at_sql.problem(error))?;
        if !sql.to_ascii_lowercase().contains("workspace_id") {
            warnings.push(
                at_sql.problem("has no workspace_id, so rows of every synced workspace can start runs"),
            );
        }

        let wanted = sql_check::param_count(&sql).map_err(|error| at_sql.problem(error))?;
        let given = keys.params.len();
        at_params.require(
            given == wanted,
            format_args!("must match the SQL, which binds {wanted}, but has {given}"),
        )?;
        if let Some(index) = keys.params.iter().position(|param| param.is_array() || param.is_object()) {
            return Err(at_params.item(index).problem("must be a string, a number, true, false or null"));
        }

        at_tables.require(
            (1..=MAX_TABLES).contains(&keys.tables.len()),
            format_args!("must list 1 to {MAX_TABLES} tables"),
        )?;
        for (index, table) in keys.tables.iter().enumerate() {
            values::word(table, "_", &at_tables.item(index))?;
        }
        at.child("reply").require(
            keys.row_tasks || !keys.reply,
            r#"needs "rowTasks": true, since a batch of rows has no block to reply under"#,
        )?;
        at.child("allowFrom").require(
            keys.row_tasks || keys.allow_from.is_none(),
            r#"needs "rowTasks": true, since a row need not be a block; or filter by created_by and updated_by in `sql`"#,
        )?;
        Ok(Self {
            allow_from: values::lines(keys.allow_from, &at.child("allowFrom"))?,
            row_tasks: keys.row_tasks,
            reply: keys.reply,
            sql,
            params: keys.params,
            tables: keys.tables,
            max_rows_per_fire: keys.max_rows_per_fire.0,
            settle_ms: keys.settle_ms.map_or(waits.settle_ms, Within::millis),
            edit_hold_ms: keys.edit_hold_ms.map_or(waits.edit_hold_ms, Within::millis),
        })
    }

    fn check_among(
        watcher: &Watcher,
        _: &[Watcher],
        Checker { at, warnings, .. }: Checker,
    ) -> Result<(), Problem> {
        let used = template::placeholders(watcher.prompt.as_deref().unwrap_or_default());
        let mut of_a_row = used.filter(|name| ["row", "subtree", "blockId"].contains(name));
        if let Some(name) =
            of_a_row.next().filter(|_| watcher.settings.get().is_some_and(|query: &Self| !query.row_tasks))
        {
            warnings.push(
                at.child("prompt")
                    .problem(format!(r#"{{{{{name}}}}} is filled in only with "rowTasks": true"#)),
            );
        }
        Ok(())
    }

    fn needs_notes(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::tests::{assert_refused, assert_warns, merged, read, top};

    fn query(keys: Value) -> String {
        top(
            json!({"watchers": [merged(json!({"kind": "query", "name": "q", "sql": "SELECT 1 AS id"}), keys)]}),
        )
    }

    #[test]
    fn a_query_is_kept_bare() {
        let config = read(query(json!({"sql": "SELECT ? AS id; -- one", "params": [1]}))).unwrap();
        let (sql, tables) = ("SELECT ? AS id".into(), vec!["blocks".into()]);
        let wanted = Query {
            allow_from: None,
            sql,
            params: vec![json!(1)],
            tables,
            max_rows_per_fire: 100,
            settle_ms: 250,
            edit_hold_ms: 120_000,
            row_tasks: false,
            reply: false,
        };
        assert_eq!(config.watchers[0].settings.get(), Some(&wanted));
    }

    #[test]
    fn a_bad_value_is_refused_by_name() {
        for (file, wanted) in [
            (query(json!({"sql": "WITH x AS (SELECT 1) DELETE FROM blocks"})), "sql: only a SELECT"),
            (query(json!({"sql": "SELECT ?"})), "params: must match the SQL, which binds 1, but has 0"),
            (query(json!({"sql": "SELECT ?", "params": [[]]})), "params[0]: must be a string"),
            (query(json!({"tables": vec!["t"; 9]})), "tables: must list 1 to 8"),
            (query(json!({"reply": true})), r#"reply: needs "rowTasks": true"#),
        ] {
            assert_refused(file, wanted);
        }
    }

    #[test]
    fn a_query_for_every_workspace_is_a_warning() {
        assert_warns(query(json!({})), "c.json:1: watchers[0].sql: has no workspace_id");
    }

    #[test]
    fn a_rows_placeholder_in_a_batchs_prompt_is_a_warning() {
        let keys = json!({"sql": "SELECT workspace_id AS id FROM blocks", "prompt": "Do {{row}}"});
        assert_warns(query(keys), "c.json:1: watchers[0].prompt: {{row}} is filled in only with");
    }

    #[test]
    fn waits_come_from_the_watcher_then_the_top() {
        let watcher = json!({"kind": "query", "name": "q", "sql": "SELECT 1 AS id", "editHoldMs": 7});
        let config = read(top(json!({"settleMs": 900, "watchers": [watcher]}))).unwrap();
        let query: &Query = config.watchers[0].settings.get().unwrap();
        assert_eq!((query.settle_ms, query.edit_hold_ms), (900, 7));
    }
}
