-- The stream of the last Kafka record that an inbound source has stored for each key. The key's tombstone goes there.
CREATE TABLE ensue__record_streams (
    track INTEGER NOT NULL,
    key TEXT NOT NULL,
    stream TEXT NOT NULL,
    PRIMARY KEY (track, key)
) WITHOUT ROWID;
