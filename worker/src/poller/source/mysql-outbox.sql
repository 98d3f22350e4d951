CREATE TABLE ensue_outbox (
    position bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    id varchar(255) NOT NULL DEFAULT (uuid()),
    type varchar(255) NOT NULL CHECK (type <> ''),
    stream varchar(255),
    -- Not MySQL's JSON type, which reorders fields.
    data longtext CHECK (json_valid(data)),
    correlation_id varchar(255),
    causation_id varchar(255)
) ENGINE = InnoDB, CHARACTER SET utf8mb4;
