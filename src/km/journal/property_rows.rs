//! The field rows and value rows of a deleted block. The app deletes them with their owner, and does not restore them
//! with it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use crate::km::bridge::{BridgeError, Client};

/// Of the block and of all under it. Each list starts with a field row.
pub async fn under(client: &Client, id: &str) -> Result<Vec<Vec<String>>, BridgeError> {
    const SQL: &str = "WITH RECURSIVE tree(id, field) AS (SELECT ?, NULL UNION \
        SELECT b.id, coalesce(t.field, iif(b.is_field_form, b.id, NULL)) FROM tree t JOIN blocks b ON b.parent_id = t.id \
        WHERE b.deleted = 0) SELECT id, field FROM tree WHERE field NOTNULL";
    #[derive(Deserialize)]
    struct Row {
        id: String,
        field: String,
    }
    let mut fields = BTreeMap::<String, Vec<String>>::new();
    for Row { id, field } in client.sql(SQL, &[id.into()]).await? {
        fields.entry(field).or_default().push(id);
    }
    Ok(fields.into_values().collect())
}

/// Those of one field's rows that have to be restored, in their order. There are none if the owner is still deleted,
/// or has got another field row for that property.
pub async fn missing(client: &Client, rows: &[String]) -> Result<Vec<String>, BridgeError> {
    const SQL: &str = "SELECT b.id FROM blocks f JOIN blocks owner ON owner.id = f.parent_id AND owner.deleted = 0 \
        CROSS JOIN json_each(?1) j CROSS JOIN blocks b ON b.id = j.value \
        WHERE f.id = ?1 ->> 0 AND b.deleted AND NOT EXISTS (SELECT 1 FROM blocks WHERE parent_id = owner.id \
        AND deleted = 0 AND is_field_form AND content = f.content AND id <> f.id) ORDER BY j.key";
    #[derive(Deserialize)]
    struct Row {
        id: String,
    }
    let found: Vec<Row> = client.sql(SQL, &[json!(rows).to_string().into()]).await?;
    Ok(found.into_iter().map(|row| row.id).collect())
}
