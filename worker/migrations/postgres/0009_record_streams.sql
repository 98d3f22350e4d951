-- The stream of the last Kafka record that an inbound source has stored for each key. The key's tombstone goes there.
CREATE TABLE ensue._record_streams (
    track bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    stream text NOT NULL,
    PRIMARY KEY (track, key)
);

CALL ensue._inherit_rights('{ensue._record_streams}', '{}');
