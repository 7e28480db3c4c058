WITH page AS (SELECT key name, value lowered,
 (SELECT block_id FROM block_aliases WHERE alias = key AND workspace_id = ?1) id FROM json_each(?2))
SELECT b.id, r.alias, p.name page, substr(b.content, 1, 20000) content
FROM block_aliases a CROSS JOIN page p ON trim(a.alias_lower) = p.lowered
 CROSS JOIN block_references r ON r.target_id = a.block_id AND r.workspace_id = ?1 AND r.alias = a.alias
 CROSS JOIN blocks b ON b.id = r.source_id
WHERE a.workspace_id = ?1 AND NOT EXISTS (SELECT 1 FROM page WHERE id = a.block_id)
 AND r.source_field = '' AND b.deleted = 0 AND b.id <> a.block_id AND coalesce(b.user_updated_at, b.updated_at) >= ?3
 AND iif(json_valid(b.properties_json), coalesce(b.properties_json ->> '$."agent:status"', '') = ''
  AND b.properties_json ->> '$."agent:reply"' IS NOT 1, 0)
 AND NOT EXISTS (SELECT 1 FROM blocks WHERE id IN (b.id, b.parent_id) AND is_field_form)
 AND NOT EXISTS (SELECT 1 FROM block_types WHERE block_id = b.id AND type = 'annotation:thread')
GROUP BY b.id ORDER BY coalesce(b.user_updated_at, b.updated_at) DESC LIMIT 10
