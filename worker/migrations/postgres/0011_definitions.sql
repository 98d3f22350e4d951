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

-- The events that were in a track's queue, and that a later selector then left out.
CREATE TABLE ensue._left_out (
    track bigint NOT NULL,
    position bigint NOT NULL,
    PRIMARY KEY (track, position)
);

CALL ensue._inherit_rights('{ensue._definitions, ensue._selectors, ensue._left_out}', '{}');
