//! A program's own SQL, with values as JavaScript would carry them. Like the app, it does not stop writes.

use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Connection, Result, params_from_iter};
use serde_json::{Value, json};

use super::command::{Failure, SqlMode};

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

pub fn run(db: &Connection, sql: &str, params: &[Value], mode: SqlMode) -> Result<Value, Failure> {
    let rows = rows(db, sql, params)?;
    match mode {
        SqlMode::All => Ok(rows.into()),
        SqlMode::Get => rows.into_iter().next().ok_or_else(|| Failure::new("Result set is empty")),
        SqlMode::Optional => Ok(rows.into_iter().next().into()),
        SqlMode::Execute => Ok(json!({ "rowsAffected": db.changes() })),
    }
}

pub fn rows(db: &Connection, sql: &str, params: &[Value]) -> Result<Vec<Value>> {
    let mut statement = db.prepare(sql)?;
    let names: Vec<String> = statement.column_names().map(String::from).collect();
    statement
        .query_map(params_from_iter(params.iter().map(to_sql)), |row| {
            names.iter().enumerate().map(|(index, name)| Ok((name, to_json(row.get_ref(index)?)))).collect()
        })?
        .collect()
}

fn to_sql(value: &Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(flag) => Sql::Integer((*flag).into()),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Sql::Integer),
        Value::String(text) => Sql::Text(text.clone()),
        Value::Array(_) | Value::Object(_) => Sql::Text(value.to_string()),
    }
}

fn to_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(n) if n.unsigned_abs() > MAX_SAFE_INTEGER => n.to_string().into(),
        ValueRef::Integer(n) => n.into(),
        // JavaScript writes 2.0 as 2.
        ValueRef::Real(x) if x.fract() == 0.0 && x.abs() <= MAX_SAFE_INTEGER as f64 => (x as i64).into(),
        ValueRef::Real(x) => x.into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Blob(bytes) => bytes.iter().enumerate().map(|(at, &byte)| (at.to_string(), byte)).collect(),
    }
}
