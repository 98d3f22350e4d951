-- Each erasure. Once it has finished, its row is the receipt.
CREATE TABLE ensue__erasures (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started_at INTEGER NOT NULL,
    advanced_at INTEGER NOT NULL,
    finished_at INTEGER,
    -- This goes up with each transaction of the erasure, which commits only if it finds the number that it expects.
    commits INTEGER NOT NULL DEFAULT 0,
    -- How many of those transactions have changed events.
    rewrites INTEGER NOT NULL DEFAULT 0,
    -- Until this time, no other process takes a turn at the erasure.
    held_until INTEGER NOT NULL DEFAULT 0,
    who TEXT NOT NULL,
    waits_for TEXT,
    -- The order, as JSON. It may hold the values to erase, and so is removed before the erasure finishes.
    plan TEXT,
    -- How far the erasure has come, and what the receipt shows, as JSON.
    progress TEXT NOT NULL
);

CREATE INDEX ensue__erasures_unfinished ON ensue__erasures (id) WHERE finished_at IS NULL;

-- The events and timers that an unfinished erasure has chosen.
CREATE TABLE ensue__erasure_events (
    erasure INTEGER NOT NULL,
    -- This is NULL for a timer.
    position INTEGER,
    -- The round in which the event was erased, or NULL until it has been. It is 0 if there was nothing to erase.
    round INTEGER,
    sequence TEXT NOT NULL,
    source TEXT NOT NULL,
    id TEXT NOT NULL,
    type TEXT NOT NULL,
    stream TEXT,
    correlation_id TEXT NOT NULL,
    place TEXT NOT NULL,
    PRIMARY KEY (erasure, sequence, source, id)
) WITHOUT ROWID;

-- The values that an unfinished erasure looks for in other texts.
CREATE TABLE ensue__erasure_values (
    erasure INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (erasure, value)
) WITHOUT ROWID;

-- The keys whose models an unfinished erasure folds again.
CREATE TABLE ensue__erasure_keys (
    erasure INTEGER NOT NULL,
    track INTEGER NOT NULL,
    -- The latest round that has erased one of the key's events.
    round INTEGER NOT NULL,
    is_folded INTEGER NOT NULL,
    -- Whether the erasure has taken events away from the key, which may therefore be an erased value itself.
    has_lost_events INTEGER NOT NULL,
    reducer TEXT NOT NULL,
    key TEXT NOT NULL,
    PRIMARY KEY (erasure, track, key)
) WITHOUT ROWID;

-- How many wholly erased events each track has passed over.
CREATE TABLE ensue__erased_counts (track INTEGER PRIMARY KEY, count INTEGER NOT NULL);
