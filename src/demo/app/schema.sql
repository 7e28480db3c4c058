-- The app's tables, as far as programs read them, and the indexes that their queries can count on.

CREATE TABLE workspaces (id TEXT PRIMARY KEY, name TEXT, properties_migration TEXT);

CREATE TABLE blocks (
    id                  TEXT PRIMARY KEY NOT NULL,
    workspace_id        TEXT NOT NULL,
    parent_id           TEXT,
    order_key           TEXT NOT NULL,
    content             TEXT NOT NULL DEFAULT '',
    properties_json     TEXT NOT NULL DEFAULT '{}',
    references_json     TEXT NOT NULL DEFAULT '[]',
    created_at          INTEGER NOT NULL,
    updated_at          INTEGER NOT NULL,
    user_updated_at     INTEGER,
    created_by          TEXT NOT NULL,
    updated_by          TEXT NOT NULL,
    deleted             INTEGER NOT NULL DEFAULT 0,
    reference_target_id TEXT,
    is_field_form       INTEGER
);
CREATE INDEX blocks_by_parent ON blocks (parent_id, order_key, id) WHERE deleted = 0;

-- The rest is derived from live blocks.

CREATE TABLE block_aliases (
    block_id     TEXT NOT NULL,
    workspace_id TEXT NOT NULL,
    alias        TEXT NOT NULL,
    alias_lower  TEXT NOT NULL,
    PRIMARY KEY (block_id, alias)
);

CREATE TABLE block_references (
    source_id    TEXT NOT NULL,
    target_id    TEXT NOT NULL,
    workspace_id TEXT NOT NULL,
    alias        TEXT NOT NULL,
    source_field TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (source_id, target_id, alias, source_field)
);
CREATE INDEX block_references_by_target ON block_references (target_id, workspace_id);

CREATE TABLE block_types (
    block_id     TEXT NOT NULL,
    workspace_id TEXT NOT NULL,
    type         TEXT NOT NULL,
    PRIMARY KEY (block_id, type)
);
CREATE INDEX block_types_by_type ON block_types (type, workspace_id);
