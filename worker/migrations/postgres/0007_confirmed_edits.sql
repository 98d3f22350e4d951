-- The number of the latest edit of a poller's settings whose deletes an operator has confirmed.
ALTER TABLE ensue._pollers ADD confirmed_edit bigint NOT NULL DEFAULT 0;
