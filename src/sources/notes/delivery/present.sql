WITH RECURSIVE
reply(id) AS (SELECT ?1 UNION
 SELECT b.id FROM reply r CROSS JOIN blocks b ON b.parent_id = r.id AND b.deleted = 0
 WHERE iif(json_valid(b.properties_json), b.properties_json ->> '$."agent:subtreeKey"' = ?2, 0)),
editor(id) AS (SELECT p.properties_json ->> '$.focusedBlockLocation.blockId'
 FROM block_types t CROSS JOIN blocks p ON p.id = t.block_id WHERE t.type = 'panel' AND p.deleted = 0
 AND iif(json_valid(p.properties_json), p.properties_json ->> '$.isEditing', 0))
SELECT b.id, b.parent_id,
 iif(sum(length(CAST(json_quote(b.content) AS BLOB))) OVER (ORDER BY length(b.content), b.id) <= ?3, b.content, NULL) text,
 b.properties_json -> '$.types' types, b.properties_json -> '$.status' status,
 (SELECT count(*) FROM editor e WHERE e.id = b.id) editors,
 (SELECT count(*) FROM blocks c WHERE c.parent_id = b.id AND c.deleted = 0 AND c.is_field_form IS NOT 1
  AND c.id NOT IN reply) other_children
FROM reply r CROSS JOIN blocks b ON b.id = r.id WHERE b.id <> ?1 ORDER BY b.order_key, b.id
