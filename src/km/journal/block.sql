SELECT b.id, b.deleted, b.content, b.properties_json, b.parent_id,
 (SELECT s.id FROM blocks s WHERE s.parent_id = b.parent_id AND s.deleted = 0 AND s.is_field_form IS NOT 1
  AND (s.order_key, s.id) < (b.order_key, b.id) ORDER BY s.order_key DESC, s.id DESC LIMIT 1) previous,
 (SELECT s.id FROM blocks s WHERE s.parent_id = b.parent_id AND s.deleted = 0 AND s.is_field_form IS NOT 1
  AND (s.order_key, s.id) > (b.order_key, b.id) ORDER BY s.order_key, s.id LIMIT 1) next,
 EXISTS (SELECT 1 FROM blocks WHERE parent_id = b.id AND deleted = 0 AND is_field_form IS NOT 1)
 OR EXISTS (SELECT 1 FROM block_references r JOIN blocks thread ON thread.id = r.source_id AND thread.deleted = 0
  WHERE r.target_id = b.id AND r.source_field = 'annotation:target') has_children
FROM wanted CROSS JOIN blocks b USING (id)
