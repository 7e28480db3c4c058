WITH RECURSIVE editor(id, at) AS (
 SELECT p.properties_json ->> '$.focusedBlockLocation.blockId', p.updated_at
 FROM block_types t CROSS JOIN blocks p ON p.id = t.block_id
 WHERE t.type = 'panel' AND t.workspace_id = ?1 AND p.deleted = 0
 AND iif(json_valid(p.properties_json), p.properties_json ->> '$.isEditing', 0)
 UNION SELECT b.parent_id, e.at FROM editor e CROSS JOIN blocks b ON b.id = e.id
 WHERE b.parent_id NOTNULL AND b.is_field_form IS NOT 1)
SELECT b.id, CAST(coalesce(b.user_updated_at, b.updated_at) AS INTEGER) edited_at,
 (SELECT CAST(max(at) AS INTEGER) FROM editor e WHERE e.id = b.id) editor_moved_at
FROM json_each(?2) j CROSS JOIN blocks b ON b.id = j.value
