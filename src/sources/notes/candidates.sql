WITH page AS (SELECT block_id id, alias, value since
 FROM json_each(?2) JOIN block_aliases ON alias = key AND workspace_id = ?1),
wanted(id) AS (SELECT key FROM json_each(?3) UNION SELECT b.id
 FROM page p CROSS JOIN block_references r ON target_id = p.id AND r.workspace_id = ?1
 CROSS JOIN blocks b ON b.id = source_id
 WHERE since NOTNULL AND deleted = 0 AND b.id <> p.id AND source_field NOT GLOB 'attribution:*'
 AND json_valid(properties_json)
 AND CASE coalesce(properties_json ->> '$."agent:status"', '')
  WHEN '' THEN coalesce(user_updated_at, updated_at) >= since
  WHEN 'queued' THEN 1 WHEN 'running' THEN 1
  WHEN 'error' THEN properties_json ->> '$."agent:retry-at"' > 0 END
 AND properties_json ->> '$."agent:reply"' IS NOT 1
 AND NOT EXISTS (SELECT 1 FROM blocks WHERE id IN (b.id, b.parent_id) AND is_field_form)
 AND NOT EXISTS (SELECT 1 FROM block_types WHERE block_id = b.id AND type = 'annotation:thread')),
changed(id, version) AS (SELECT id, iif(deleted, -1, updated_at + coalesce(user_updated_at, 0))
 FROM wanted CROSS JOIN blocks USING (id) EXCEPT SELECT key, value FROM json_each(?3))
SELECT (SELECT json_group_array(json_array(alias, id)) FROM page) pages,
(SELECT json_group_array(json_array(id, version, p, json((SELECT json_group_array(DISTINCT
  properties_json ->> '$."agent:subtreeKey"') FROM blocks WHERE parent_id = c.id AND deleted = 0
  AND json_valid(properties_json) AND properties_json ->> '$."agent:reply"'))))
 FROM (SELECT id, version, properties_json p FROM changed CROSS JOIN blocks USING (id)
 ORDER BY NOT instr(p, '"running"'), version LIMIT ?4) c) blocks
