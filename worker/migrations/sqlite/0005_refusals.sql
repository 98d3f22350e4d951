-- How many requests each inbound route has refused, by cause. Track 0 has those to routes that do not exist.
CREATE TABLE ensue__refusals (
    track INTEGER NOT NULL,
    cause TEXT NOT NULL,
    count INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    PRIMARY KEY (track, cause)
);
