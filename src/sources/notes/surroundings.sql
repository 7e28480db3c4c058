WITH RECURSIVE
down(id) AS (SELECT value FROM json_each(?3) UNION
 SELECT b.id FROM down d CROSS JOIN blocks b ON b.parent_id = d.id AND b.deleted = 0
 WHERE b.is_field_form IS NOT 1 LIMIT ?4),
up(id) AS (SELECT value FROM json_each(?3) UNION
 SELECT b.parent_id FROM up u CROSS JOIN blocks b ON b.id = u.id WHERE b.parent_id NOTNULL LIMIT ?5),
found(id, text) AS (SELECT b.id, iif(instr(b.properties_json, '"agent:reply":true'), substr(b.content, 1, 20000),
  iif(?4 = 1, substr(b.content, 1, 500000), b.content))
 FROM (SELECT id FROM down UNION SELECT id FROM up) n CROSS JOIN blocks b ON b.id = n.id),
size(fits) AS (SELECT (?4 = 1 OR count(*) < ?4) AND (SELECT total(length(text)) FROM found) < ?6 FROM down),
near AS (SELECT id, text FROM size CROSS JOIN found WHERE fits),
page AS (SELECT a.block_id id, a.alias
 FROM json_each(?2) j JOIN block_aliases a ON a.alias = j.key AND a.workspace_id = ?1),
editor AS (SELECT p.properties_json ->> '$.focusedBlockLocation.blockId' id, p.updated_at at
 FROM block_types t CROSS JOIN blocks p ON p.id = t.block_id
 WHERE t.type = 'panel' AND t.workspace_id = ?1 AND p.deleted = 0
 AND iif(json_valid(p.properties_json), p.properties_json ->> '$.isEditing', 0))
SELECT (SELECT fits FROM size) fits, (SELECT json_group_array(json_array(alias, id)) FROM page) pages,
(SELECT json_group_array(json_array(b.id, b.parent_id, b.order_key, b.id IN down, b.deleted, b.is_field_form,
  coalesce(b.user_updated_at, b.updated_at), b.properties_json, n.text, b.created_by, b.updated_by))
 FROM near n CROSS JOIN blocks b ON b.id = n.id) blocks,
(SELECT json_group_array(json_array(r.source_id, p.alias, r.alias, r.source_field))
 FROM near n CROSS JOIN block_references r ON r.source_id = n.id CROSS JOIN page p ON p.id = +r.target_id
 WHERE p.id <> n.id AND r.source_field NOT GLOB 'attribution:*') links,
(SELECT json_group_array(json_array(b.id, e.at, b.created_at, iif(b.content = '',
  (SELECT s.id FROM blocks s WHERE s.parent_id = b.parent_id AND s.deleted = 0 AND s.is_field_form IS NOT 1
   AND (s.order_key, s.id) < (b.order_key, b.id) ORDER BY s.order_key DESC, s.id DESC LIMIT 1), NULL)))
 FROM editor e CROSS JOIN blocks b ON b.id = e.id) editors
