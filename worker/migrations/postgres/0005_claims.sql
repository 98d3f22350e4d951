-- The messages that a lane has taken from the queue, and may run at any moment. A row counts only under its lease.
CREATE TABLE ensue._claims (
    track bigint NOT NULL,
    number bigint NOT NULL,
    lease bigint NOT NULL,
    -- A JSON array.
    positions text NOT NULL,
    PRIMARY KEY (track, number)
);

CALL ensue._inherit_rights('{ensue._claims}', '{}');
