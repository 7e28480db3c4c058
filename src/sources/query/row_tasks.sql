SELECT b.id FROM json_each(?2) j CROSS JOIN blocks b ON b.id = j.value
WHERE +b.workspace_id = ?1 AND b.deleted = 0 AND json_valid(b.properties_json)
 AND b.properties_json ->> '$."agent:reply"' IS NOT 1 AND json_type(b.properties_json, '$."agent:asked-at"') ISNULL
 AND NOT EXISTS (SELECT 1 FROM blocks WHERE id IN (b.id, b.parent_id) AND is_field_form)
 AND CASE WHEN coalesce(b.properties_json ->> '$."agent:status"', '') = '' THEN b.created_at >= ?3
  ELSE b.properties_json ->> '$."agent:status"' IN ('queued', 'running')
  AND b.properties_json ->> '$."agent:watcher"' = ?4 END
