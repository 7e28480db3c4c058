SELECT json_group_object(alias, json((WITH RECURSIVE
embed(note, id) AS (SELECT n.id, r.target_id FROM blocks n CROSS JOIN block_references r ON r.source_id = n.id
 WHERE n.parent_id = m.id AND n.deleted = 0 AND trim(n.content) IN ('!((' || r.alias || '))', '![[' || r.alias || ']]')
 AND NOT EXISTS (SELECT 1 FROM blocks WHERE parent_id = n.id AND deleted = 0 AND is_field_form IS NOT 1)),
kept(id) AS (SELECT m.id UNION SELECT id FROM embed UNION
 SELECT b.id FROM kept k CROSS JOIN blocks b ON b.parent_id = k.id AND b.deleted = 0
 WHERE b.is_field_form IS NOT 1 LIMIT 1001)
SELECT json_array(m.id, json((SELECT json_group_object(note, id) FROM embed)),
 json_group_array(json_array(b.id, b.parent_id, b.order_key, 1, 0, 0, 0,
  iif(instr(b.properties_json, '"agent:reply"'), b.properties_json, ''), substr(b.content, 1, 2000))))
FROM kept k CROSS JOIN blocks b ON b.id = k.id WHERE b.deleted = 0 AND +b.workspace_id = ?1)))
FROM (SELECT alias, (SELECT id FROM blocks WHERE parent_id = p.id AND deleted = 0 AND is_field_form IS NOT 1
 AND (lower(trim(content, char(9, 10, 13, 32))) = 'memory' OR instr(properties_json, '"agent-dispatch:memory"'))
 ORDER BY order_key, id LIMIT 1) id FROM page p WHERE alias IN (SELECT value FROM json_each(?9))) m WHERE id NOTNULL
