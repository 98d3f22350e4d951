-- The versions of a handler or a destination that a deploy has replaced, each with the end of the log at that time.
-- A lane may have passed over events under such a version before its cursor had moved beyond them.
CREATE TABLE ensue._replaced_versions (track bigint NOT NULL, ends_at bigint NOT NULL, version text NOT NULL);

CALL ensue._inherit_rights('{ensue._replaced_versions}', '{}');
