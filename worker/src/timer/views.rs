//! The views `ensue_schedule` and `ensue_cancel`, by which applications set and cancel timers on SQLite.
//!
//! A reducer's view has the reducer's name, and so may have one of these. The reducer then keeps it. The migration
//! therefore gives the real views a second underscore, which no reducer's view can have. The views here only pass on to
//! those, and each is made when its name is free.

use ensue_model::Kind;

use crate::{
    Result,
    db::{Conn, Dialect, Sql, Store, migrations},
    error::Mistake,
    runtime::Entry,
};

/// Each view's name without the prefix, with its columns.
const VIEWS: [(&str, &str); 2] = [
    (
        "schedule",
        "type, stream, data, at, after, timer, keep_earlier, latest, id, source, sequence, correlation_id, causation_id",
    ),
    ("cancel", "timer"),
];

/// Returns the SQL that makes the views whose names are free, and are not wanted by one of the program's reducers.
pub(crate) async fn pending(conn: &mut Conn<'_>, entries: &[Entry]) -> Result<String> {
    let mut sql = String::new();
    for (name, columns) in VIEWS {
        let is_wanted = entries
            .iter()
            .any(|Entry { declared, .. }| declared.kind == Kind::Reducer && declared.name == name);
        if conn.dialect() == Dialect::Sqlite && !is_wanted && !migrations::exists(conn, name).await? {
            let values = columns.replace(", ", ", NEW.");
            sql += &format!(
                "CREATE VIEW ensue_{name} AS SELECT {columns} FROM ensue__{name};
CREATE TRIGGER ensue__pass_on_{name} INSTEAD OF INSERT ON ensue_{name} BEGIN
    INSERT INTO ensue__{name} ({columns})
    VALUES (NEW.{values});
END;\n"
            );
        }
    }
    Ok(sql)
}

pub(crate) async fn add_missing(store: &Store, entries: &[Entry]) -> Result<()> {
    if store.dialect() == Dialect::Postgres || pending(&mut store.connect().await?, entries).await?.is_empty()
    {
        return Ok(());
    }
    let mut transaction = store.begin().await?;
    let sql = pending(&mut transaction, entries).await?;
    Sql::script(&mut transaction, sql).await?;
    transaction.commit().await
}

/// Returns the SQL that frees a view's name for a new reducer. It fails if timers are in use, since an application may
/// then rely on the view.
pub(crate) async fn give_up_name(conn: &mut Conn<'_>, reducer: &str) -> Result<String> {
    let is_taken = conn.dialect() == Dialect::Sqlite
        && VIEWS.iter().any(|(name, _)| *name == reducer)
        && migrations::exists(conn, &format!("_pass_on_{reducer}")).await?;
    if !is_taken {
        return Ok(String::new());
    }
    if Sql::new("SELECT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'ensue._timers' AND seq > 0)")
        .value(conn)
        .await?
    {
        let cause =
            format!("its view would have the name `ensue_{reducer}`, which is in use for timers; rename it");
        return Err(Mistake::new(None, cause).into_error(Kind::Reducer, reducer));
    }
    Ok(format!("DROP VIEW ensue_{reducer};\n"))
}
