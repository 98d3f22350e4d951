-- How far an inbound source has read a RabbitMQ stream, which keeps no such record itself.
CREATE TABLE ensue._stream_offsets (
    track bigint NOT NULL,
    stream text NOT NULL,
    next_offset bigint NOT NULL,
    PRIMARY KEY (track, stream)
);

CALL ensue._inherit_rights('{ensue._stream_offsets}', '{}');
