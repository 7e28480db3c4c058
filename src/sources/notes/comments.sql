WITH RECURSIVE up(id) AS (SELECT ?2 UNION
 SELECT b.parent_id FROM up u CROSS JOIN blocks b ON b.id = u.id WHERE b.parent_id NOTNULL),
person AS (SELECT p.properties_json ->> '$."user:id"' id, p.content name
 FROM block_types t CROSS JOIN blocks p ON p.id = t.block_id WHERE t.type = 'user' AND t.workspace_id = ?1)
SELECT (SELECT json_group_array(json_array(b.id, b.parent_id, b.deleted, iif(b.id = ?2, b.content, substr(b.content, 1, 1000))))
 FROM up u CROSS JOIN blocks b ON b.id = u.id WHERE b.workspace_id = ?1) path,
(SELECT json_group_object(c.id, json_array(k.content, k.properties_json,
  coalesce((SELECT name FROM person WHERE id = c.created_by), c.created_by)))
 FROM json_each(?3) j CROSS JOIN blocks c ON c.id = j.value
 LEFT JOIN blocks k ON k.id = c.properties_json ->> '$."attribution:creators"[0]') authors
