-- Each fault that is being watched, and each alert that one has become.
CREATE TABLE ensue._alerts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- When the fault was first seen.
    since bigint NOT NULL,
    -- This is NULL until the fault has lasted for long enough.
    raised_at bigint,
    -- The first of the checks in a row that have not seen the fault.
    clear_since bigint,
    resolved_at bigint,
    silenced_until bigint,
    -- What the fault is known by from one check to the next.
    fault text COLLATE "C" NOT NULL,
    -- The stream of the alert's events.
    stream text NOT NULL,
    -- The concern as it was last seen, as JSON.
    concern text NOT NULL
);

CREATE UNIQUE INDEX _alerts_unresolved ON ensue._alerts (fault) WHERE resolved_at IS NULL;
CREATE INDEX _alerts_resolved ON ensue._alerts (resolved_at) WHERE resolved_at IS NOT NULL;
CREATE INDEX _alerts_silenced ON ensue._alerts (silenced_until) WHERE silenced_until IS NOT NULL;

-- The one row by which processes take turns to check for faults, with the settings that they all go by.
CREATE TABLE ensue._alerting (
    id bigint PRIMARY KEY CHECK (id = 1),
    checked_at bigint NOT NULL,
    thresholds text NOT NULL,
    dashboard_url text,
    -- Where a process last served the dashboard, for links if there is no `dashboard_url`.
    served_at text
);

INSERT INTO ensue._alerting VALUES (1, 0, '{}', NULL, NULL);

CALL ensue._inherit_rights('{ensue._alerts, ensue._alerting}', '{}');
