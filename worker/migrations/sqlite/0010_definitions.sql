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

-- The events that were in a track's queue, and that a later selector then left out.
CREATE TABLE ensue__left_out (
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (track, position)
) WITHOUT ROWID;
