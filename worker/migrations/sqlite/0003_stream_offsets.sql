-- The last message that an inbound source has read from a RabbitMQ stream, which keeps no such record itself.
CREATE TABLE ensue__stream_offsets (
    track INTEGER NOT NULL,
    stream TEXT NOT NULL,
    -- How often the stream was found to have been made again.
    epoch INTEGER NOT NULL,
    last_offset INTEGER NOT NULL,
    last_hash INTEGER NOT NULL,
    PRIMARY KEY (track, stream)
);
