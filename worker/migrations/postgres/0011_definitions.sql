-- The definition that a reducer's generation is built under: a projection's rules, and the upcasts that reach it.
CREATE TABLE ensue._definitions (
    track bigint PRIMARY KEY,
    definition text NOT NULL
);

-- The version by which a handler or a destination has selected the events after a position. An event that is left out
-- has no row of its own, so this is how its page can tell.
CREATE TABLE ensue._selectors (
    track bigint NOT NULL,
    starts_after bigint NOT NULL,
    version text NOT NULL,
    PRIMARY KEY (track, starts_after)
);

-- Whether an event was left out or was run, where the selector at its position may not say. Such an event has been in
-- the queue, or was finished ahead of the cursor.
CREATE TABLE ensue._decisions (
    track bigint NOT NULL,
    position bigint NOT NULL,
    is_left_out boolean NOT NULL,
    PRIMARY KEY (track, position)
);

CALL ensue._inherit_rights('{ensue._definitions, ensue._selectors, ensue._decisions}', '{}');
