-- An id begins with its form: `q` for a slow statement, which may wait for a lock before InnoDB knows of it, `t` for a
-- session's transaction, and `x` for a prepared one that has outlived its session, and whose start may be a restart's.
WITH statement AS (
    SELECT id, crc32(info) AS digest, utc_timestamp() - INTERVAL (time + 1) SECOND AS start
    FROM information_schema.processlist WHERE command IN ('Query', 'Execute') AND time > 0 AND info IS NOT NULL
), innodb AS (
    -- That column is in the server's own zone, whatever the connection's.
    SELECT trx_id, trx_mysql_thread_id AS id, convert_tz(trx_started, 'SYSTEM', '+00:00') AS start
    FROM information_schema.innodb_trx
)
SELECT concat('q', id, ':', digest), CAST(timestampdiff(microsecond, '1970-01-01', start) AS char), NULL FROM statement
UNION ALL
SELECT concat('t', t.id, ':', t.start), CAST(timestampdiff(microsecond, '1970-01-01', t.start) AS char), concat('q', t.id, ':')
FROM innodb t WHERE t.id <> 0
UNION ALL
SELECT concat('x', trx_id), NULL, 't' FROM innodb WHERE id = 0
