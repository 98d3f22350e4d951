-- Each fault that is being watched, and each alert that one has become.
CREATE TABLE ensue__alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- When the fault was first seen.
    since INTEGER NOT NULL,
    -- This is NULL until the fault has lasted for long enough.
    raised_at INTEGER,
    -- The first of the checks in a row that have not seen the fault.
    clear_since INTEGER,
    resolved_at INTEGER,
    silenced_until INTEGER,
    -- What the fault is known by from one check to the next.
    fault TEXT NOT NULL,
    -- The stream of the alert's events.
    stream TEXT NOT NULL,
    -- The concern as it was last seen, as JSON.
    concern TEXT NOT NULL
);

CREATE UNIQUE INDEX ensue__alerts_unresolved ON ensue__alerts (fault) WHERE resolved_at IS NULL;
CREATE INDEX ensue__alerts_resolved ON ensue__alerts (resolved_at) WHERE resolved_at IS NOT NULL;
CREATE INDEX ensue__alerts_silenced ON ensue__alerts (silenced_until) WHERE silenced_until IS NOT NULL;

-- The one row by which processes take turns to check for faults, with the settings that they all go by.
CREATE TABLE ensue__alerting (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    checked_at INTEGER NOT NULL,
    thresholds TEXT NOT NULL,
    dashboard_url TEXT,
    -- Where a process last served the dashboard, for links if there is no `dashboard_url`.
    served_at TEXT
);

INSERT INTO ensue__alerting VALUES (1, 0, '{}', NULL, NULL);
