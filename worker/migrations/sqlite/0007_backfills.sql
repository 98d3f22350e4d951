-- What was asked of each backfill's track, and how it ended.
CREATE TABLE ensue__backfills (
    track INTEGER PRIMARY KEY,
    -- The generation of the backfill's first track. One with no range has a track for each gap that it fills.
    number INTEGER NOT NULL,
    -- JSON: the range that was asked for, and which events between the track's ends are left out.
    plan TEXT NOT NULL,
    -- How many events the whole backfill covers.
    events INTEGER NOT NULL,
    ended_at INTEGER,
    cancelled INTEGER NOT NULL DEFAULT FALSE
);

-- JSON: the consequences that the operator who ordered a rollback has accepted.
CREATE TABLE ensue__consents (
    track INTEGER PRIMARY KEY,
    codes TEXT NOT NULL
);
