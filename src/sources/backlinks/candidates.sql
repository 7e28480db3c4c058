WITH page AS (SELECT a.block_id id, a.alias, j.value since
 FROM json_each(?2) j JOIN block_aliases a ON a.alias = j.key AND a.workspace_id = ?1),
wanted(id) AS (SELECT key FROM json_each(?3) UNION SELECT b.id
 FROM page p CROSS JOIN block_references r ON r.target_id = p.id AND r.workspace_id = ?1
 CROSS JOIN blocks b ON b.id = r.source_id
 WHERE p.since NOTNULL AND b.deleted = 0 AND b.id <> p.id AND r.source_field NOT GLOB 'attribution:*'
 AND json_valid(b.properties_json)
 AND CASE coalesce(b.properties_json ->> '$."agent:status"', '')
  WHEN '' THEN coalesce(b.user_updated_at, b.updated_at) >= p.since
  WHEN 'queued' THEN 1 WHEN 'running' THEN 1
  WHEN 'error' THEN b.properties_json ->> '$."agent:retry-at"' > 0 END
 AND b.properties_json ->> '$."agent:reply"' IS NOT 1
 AND NOT EXISTS (SELECT 1 FROM blocks f WHERE f.id IN (b.id, b.parent_id) AND f.is_field_form)
 AND NOT EXISTS (SELECT 1 FROM block_types t WHERE t.block_id = b.id AND t.type = 'annotation:thread')),
changed(id, version) AS (SELECT b.id, iif(b.deleted, -1, b.updated_at + coalesce(b.user_updated_at, 0))
 FROM wanted w CROSS JOIN blocks b ON b.id = w.id EXCEPT SELECT key, value FROM json_each(?3))
SELECT (SELECT json_group_array(json_array(alias, id)) FROM page) pages,
(SELECT json_group_array(json_array(id, version, p, json((SELECT json_group_array(DISTINCT
  k.properties_json ->> '$."agent:subtreeKey"') FROM blocks k WHERE k.parent_id = l.id AND k.deleted = 0
  AND json_valid(k.properties_json) AND k.properties_json ->> '$."agent:reply"' IS 1))))
 FROM (SELECT b.id, version, b.properties_json p FROM changed c CROSS JOIN blocks b ON b.id = c.id
 ORDER BY NOT instr(p, '"running"'), version LIMIT ?4) l) blocks
