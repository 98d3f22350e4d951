-- An id begins with its form: `s` for a session's transaction, `p` for a prepared one, and on a standby `x` for one of
-- the primary's and `n` for the next transaction id. The parameter has the ids of the last list, with commas.
WITH session AS (
    SELECT pid, state, (extract(epoch FROM xact_start) * 1000000)::bigint::text AS start FROM pg_stat_activity
    WHERE datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid() AND NOT pg_is_in_recovery()
), untimed AS (
    -- Another role's session, or one with `track_activities` off. Its locks show to everyone.
    SELECT pid FROM session WHERE start IS NULL AND state IS DISTINCT FROM 'idle'
), horizon AS (
    SELECT oldest::text::bigint AS oldest, oldest::text::bigint + age(xid(oldest)) AS next
    FROM pg_snapshot_xmin(pg_current_snapshot()) oldest WHERE pg_is_in_recovery()
), earlier AS (
    SELECT left(id, 1) AS form, substr(id, 2)::bigint AS number FROM unnest(string_to_array($1, ',')) id WHERE id ~ '^[xn]'
)
SELECT 's' || pid || ':' || start, start, NULL FROM session WHERE start IS NOT NULL
UNION ALL
SELECT 's' || virtualxid, NULL, NULL FROM pg_locks JOIN untimed USING (pid)
WHERE virtualxid = virtualtransaction AND EXISTS (SELECT FROM untimed)
UNION ALL
SELECT 'p' || transaction::text, NULL, 's' FROM pg_prepared_xacts WHERE database = current_database()
UNION ALL
SELECT 'n' || next, {clock}, NULL FROM horizon
UNION ALL (
    SELECT 'x' || number, NULL, NULL FROM horizon, LATERAL (
        SELECT number FROM earlier WHERE form = 'x'
        UNION SELECT generate_series(greatest(oldest, (SELECT max(number) FROM earlier WHERE form = 'n')), next - 1)
    ) candidate
    WHERE CASE WHEN number >= oldest AND number < next THEN pg_xact_status(number::text::xid8) = 'in progress' END
    -- Each savepoint has an id too, which is greater than its transaction's.
    ORDER BY number LIMIT 1000
)
