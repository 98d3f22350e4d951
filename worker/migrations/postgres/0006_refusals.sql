-- How many requests each inbound route has refused, by cause. Track 0 has those to routes that do not exist.
CREATE TABLE ensue._refusals (
    track bigint NOT NULL,
    cause text NOT NULL,
    count bigint NOT NULL,
    last_at bigint NOT NULL,
    PRIMARY KEY (track, cause)
);

CALL ensue._inherit_rights('{ensue._refusals}', '{}');
