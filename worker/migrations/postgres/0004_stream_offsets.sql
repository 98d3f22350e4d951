-- The last message that an inbound source has read from a RabbitMQ stream, which keeps no such record itself.
CREATE TABLE ensue._stream_offsets (
    track bigint NOT NULL,
    stream text NOT NULL,
    -- How often the stream was found to have been made again.
    epoch bigint NOT NULL,
    last_offset bigint NOT NULL,
    last_hash bigint NOT NULL,
    PRIMARY KEY (track, stream)
);

CALL ensue._inherit_rights('{ensue._stream_offsets}', '{}');
