//! Stores each track's keying, which says how its lanes find an event's key. By sharing it, the lanes agree on which of
//! them an event belongs to.

use std::collections::HashMap;

use crate::{
    Result,
    db::{Conn, Sql},
};

pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<HashMap<i64, String>> {
    let all =
        Sql::new("SELECT track, keying FROM ensue._keyings").all(conn, |row| Ok((row.get()?, row.get()?)));
    Ok(all.await?.into_iter().collect())
}

pub(crate) async fn set(conn: &mut Conn<'_>, track: i64, keying: &str) -> Result<()> {
    let sql = Sql::new(
        "INSERT INTO ensue._keyings (track, keying) VALUES ({track}, {keying})
        ON CONFLICT (track) DO UPDATE SET keying = excluded.keying",
    );
    sql.bind("track", track).bind("keying", keying).execute(conn).await.map(drop)
}
