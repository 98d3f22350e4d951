-- What was asked of each backfill's track, and how it ended.
CREATE TABLE ensue._backfills (
    track bigint PRIMARY KEY,
    -- The generation of the backfill's first track. One with no range has a track for each gap that it fills.
    number bigint NOT NULL,
    -- JSON: the range that was asked for, and which events between the track's ends are left out.
    plan text NOT NULL,
    -- How many events the whole backfill covers.
    events bigint NOT NULL,
    ended_at bigint,
    cancelled boolean NOT NULL DEFAULT FALSE
);

-- JSON: the consequences that the operator who ordered a rollback has accepted.
CREATE TABLE ensue._consents (
    track bigint PRIMARY KEY,
    codes text NOT NULL
);

CALL ensue._inherit_rights('{ensue._backfills, ensue._consents}', '{}');
