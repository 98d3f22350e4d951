-- Guards. PostgreSQL's migration explains the columns.

CREATE TABLE ensue__guards (
    is_strict INTEGER NOT NULL,
    guard TEXT NOT NULL,
    sequence TEXT NOT NULL,
    pattern TEXT NOT NULL,
    PRIMARY KEY (sequence, guard, pattern)
) WITHOUT ROWID;

-- SQLite does not say in which order a view's triggers run. That does not matter here, since the error undoes the whole
-- statement. The message cannot name the guard, because before SQLite 3.47 it must be a constant.
CREATE TRIGGER ensue__refuse_unguarded INSTEAD OF INSERT ON ensue_publish
WHEN EXISTS (
    SELECT 1 FROM ensue__guards
    WHERE sequence = coalesce(NEW.sequence, 'main') AND is_strict
        AND pattern IN (CAST(NEW.type AS TEXT), substr(CAST(NEW.type AS TEXT), 1, length(pattern) - 1) || '*')
)
BEGIN
    SELECT RAISE(ABORT, 'ensue_publish: this type must pass a guard, which cannot run on an event from SQL; publish it from a program that has the guard. `ensue status` lists the guards. If one is no longer deployed, lift it with `ensue forget NAME`');
END;
