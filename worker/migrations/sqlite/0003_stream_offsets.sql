-- How far an inbound source has read a RabbitMQ stream, which keeps no such record itself.
CREATE TABLE ensue__stream_offsets (
    track INTEGER NOT NULL,
    stream TEXT NOT NULL,
    next_offset INTEGER NOT NULL,
    PRIMARY KEY (track, stream)
);
