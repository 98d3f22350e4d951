-- The versions of a handler or a destination that a deploy has replaced. PostgreSQL's migration explains the table.
CREATE TABLE ensue__replaced_versions (track INTEGER NOT NULL, ends_at INTEGER NOT NULL, version TEXT NOT NULL);
