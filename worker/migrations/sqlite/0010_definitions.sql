-- The definition that a reducer's generation is built under: a projection's rules, and the upcasts that reach it.
CREATE TABLE ensue__definitions (
    track INTEGER PRIMARY KEY,
    definition TEXT NOT NULL
);

-- The version by which a handler or a destination has selected the events after a position. An event that is left out
-- has no row of its own, so this is how its page can tell.
CREATE TABLE ensue__selectors (
    track INTEGER NOT NULL,
    starts_after INTEGER NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (track, starts_after)
) WITHOUT ROWID;

-- Whether an event was left out or was run, where the selector at its position may not say. Such an event has been in
-- the queue, or was finished ahead of the cursor.
CREATE TABLE ensue__decisions (
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,
    is_left_out INTEGER NOT NULL,
    PRIMARY KEY (track, position)
) WITHOUT ROWID;
