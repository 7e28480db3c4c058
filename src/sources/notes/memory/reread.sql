WITH RECURSIVE kept(id) AS (SELECT value FROM json_each(?2) UNION
 SELECT b.id FROM kept k CROSS JOIN blocks b ON b.parent_id = k.id AND b.deleted = 0
 WHERE b.is_field_form IS NOT 1 LIMIT 1001)
SELECT b.id, iif(instr(b.properties_json, '"agent:reply"'), b.properties_json, '') properties,
 substr(b.content, 1, 2000) content
FROM kept k CROSS JOIN blocks b ON b.id = k.id WHERE b.deleted = 0 AND +b.workspace_id = ?1
