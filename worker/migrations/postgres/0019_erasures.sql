-- Each erasure. Once it has finished, its row is the receipt.
CREATE TABLE ensue._erasures (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    started_at bigint NOT NULL,
    advanced_at bigint NOT NULL,
    finished_at bigint,
    -- This goes up with each transaction of the erasure, which commits only if it finds the number that it expects.
    commits bigint NOT NULL DEFAULT 0,
    -- How many of those transactions have changed events.
    rewrites bigint NOT NULL DEFAULT 0,
    -- Until this time, no other process takes a turn at the erasure.
    held_until bigint NOT NULL DEFAULT 0,
    who text NOT NULL,
    waits_for text,
    -- The order, as JSON. It may hold the values to erase, and so is removed before the erasure finishes.
    plan text,
    -- How far the erasure has come, and what the receipt shows, as JSON.
    progress text NOT NULL
);

CREATE INDEX _erasures_unfinished ON ensue._erasures (id) WHERE finished_at IS NULL;

-- The events and timers that an unfinished erasure has chosen.
CREATE TABLE ensue._erasure_events (
    erasure bigint NOT NULL,
    -- This is NULL for a timer.
    position bigint,
    -- The round in which the event was erased, or NULL until it has been. It is 0 if there was nothing to erase.
    round bigint,
    sequence text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    type text NOT NULL,
    stream text,
    correlation_id text NOT NULL,
    place text NOT NULL,
    PRIMARY KEY (erasure, sequence, source, id)
);

-- The values that an unfinished erasure looks for in other texts.
CREATE TABLE ensue._erasure_values (
    erasure bigint NOT NULL,
    value text COLLATE "C" NOT NULL,
    PRIMARY KEY (erasure, value)
);

-- The keys whose models an unfinished erasure folds again.
CREATE TABLE ensue._erasure_keys (
    erasure bigint NOT NULL,
    track bigint NOT NULL,
    -- The latest round that has erased one of the key's events.
    round bigint NOT NULL,
    is_folded boolean NOT NULL,
    -- Whether the erasure has taken events away from the key, which may therefore be an erased value itself.
    has_lost_events boolean NOT NULL,
    reducer text NOT NULL,
    key text COLLATE "C" NOT NULL,
    PRIMARY KEY (erasure, track, key)
);

-- How many wholly erased events each track has passed over.
CREATE TABLE ensue._erased_counts (track bigint PRIMARY KEY, count bigint NOT NULL);

CALL ensue._inherit_rights(
    '{ensue._erasures, ensue._erasure_events, ensue._erasure_values, ensue._erasure_keys, ensue._erased_counts}', '{}'
);
