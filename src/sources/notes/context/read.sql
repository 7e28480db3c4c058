SELECT json_group_object(j.value, json((WITH RECURSIVE
around(cost, way, level, id, parent, place) AS (
 SELECT 0, 'up', 0, id, parent_id, order_key FROM blocks WHERE id = j.value
 UNION ALL SELECT cost + 1, 'up', level + 1, b.id, b.parent_id, b.order_key
 FROM around a CROSS JOIN blocks b ON b.id = a.parent WHERE way = 'up' AND level < 3
 UNION ALL SELECT iif(way = 'up', level * 1e6, cost) + 20, 'before', level, b.id, b.parent_id, b.order_key
 FROM around a CROSS JOIN blocks b ON b.id = (SELECT id FROM blocks WHERE parent_id = a.parent AND deleted = 0
  AND is_field_form IS NOT 1 AND (order_key, id) < (a.place, a.id) ORDER BY order_key DESC, id DESC LIMIT 1)
 WHERE way IN ('up', 'before') AND level < 3
 UNION ALL SELECT CASE way WHEN 'up' THEN level * 1e6 + 30 WHEN 'after' THEN cost + 30 ELSE cost + 1 END,
  iif(way = 'up', 'after', way), level, b.id, b.parent_id, b.order_key
 FROM around a CROSS JOIN blocks b ON b.id = (SELECT id FROM blocks WHERE parent_id = a.parent AND deleted = 0
  AND is_field_form IS NOT 1 AND (order_key, id) > (a.place, a.id) ORDER BY order_key, id LIMIT 1)
 WHERE way <> 'before' AND level < 3
 UNION ALL SELECT cost + 1, 'down', level, b.id, b.parent_id, b.order_key
 FROM around a CROSS JOIN blocks b ON b.id = (SELECT id FROM blocks WHERE parent_id = a.id AND deleted = 0
  AND is_field_form IS NOT 1 ORDER BY order_key, id LIMIT 1)
 WHERE way <> 'up'
 ORDER BY 1 LIMIT ?8 / 40),
request(depth, id) AS (SELECT 0, j.value UNION ALL SELECT depth + 1, b.id
 FROM request q CROSS JOIN blocks b ON b.parent_id = q.id AND b.deleted = 0 WHERE b.is_field_form IS NOT 1 LIMIT 1000),
comment(depth, id) AS (SELECT 0, b.id
 FROM request q CROSS JOIN block_references r ON r.target_id = q.id CROSS JOIN blocks b ON b.id = r.source_id
 WHERE r.source_field = 'annotation:target' AND b.deleted = 0
 AND iif(json_valid(b.properties_json), coalesce(b.properties_json ->> '$."annotation:status"', 'open') = 'open', 0)
 UNION ALL SELECT depth + 1, b.id
 FROM comment c CROSS JOIN blocks b ON b.parent_id = c.id AND b.deleted = 0 WHERE b.is_field_form IS NOT 1 LIMIT 1000),
wanted(part, rank, id) AS (SELECT 'around', cost, id FROM around
 UNION ALL SELECT 'comments', depth, id FROM comment
 UNION ALL SELECT 'cited', min(depth), r.target_id FROM request q CROSS JOIN block_references r ON r.source_id = q.id
 WHERE r.source_field = '' AND lower(r.alias) = r.target_id GROUP BY r.target_id),
weighed AS (SELECT part, b.id, row_number() OVER earlier turn, count(*) OVER (PARTITION BY part) size,
 total(min(length(b.content), ?8 / 2) + 40) OVER earlier spent
 FROM wanted w CROSS JOIN blocks b ON b.id = w.id WHERE +b.workspace_id = ?1
 WINDOW earlier AS (PARTITION BY part ORDER BY rank, b.id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
SELECT json_group_array(json_array(part, turn, size,
 (SELECT count(*) FROM (SELECT 1 FROM blocks WHERE parent_id = b.id AND deleted = 0 AND is_field_form IS NOT 1 LIMIT 1000)),
 json_array(b.id, b.parent_id, b.order_key, 1, 0, 0, coalesce(b.user_updated_at, b.updated_at),
  iif(length(b.properties_json) < 2000, b.properties_json, ''), iif(b.deleted, '(deleted)', substr(b.content, 1, ?8)))))
FROM weighed w CROSS JOIN blocks b ON b.id = w.id WHERE spent < ?8))) FROM json_each(?7) j
