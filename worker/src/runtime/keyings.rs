//! How each track's lanes find an event's key, and so agree on whose event it is.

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
