-- The number of the latest edit of a poller's settings whose deletes an operator has confirmed.
ALTER TABLE ensue__pollers ADD confirmed_edit INTEGER NOT NULL DEFAULT 0;
