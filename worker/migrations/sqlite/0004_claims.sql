-- The messages that a lane has taken from the queue, and may run at any moment. A row counts only under its lease.
CREATE TABLE ensue__claims (
    track INTEGER NOT NULL,
    number INTEGER NOT NULL,
    lease INTEGER NOT NULL,
    -- A JSON array.
    positions TEXT NOT NULL,
    PRIMARY KEY (track, number)
);
