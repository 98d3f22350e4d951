//! The encoding that a database stores its text in.

use super::{Conn, Sql};
use crate::{Error, Result};

/// Fails unless the database can hold any text. It is for a database that Ensue has yet to set up.
pub(super) async fn require_utf8(conn: &mut Conn<'_>) -> Result<()> {
    let sql = Sql::new("{pg: SELECT current_setting('server_encoding')} {sqlite: PRAGMA encoding}");
    // SQLite gives the name in that encoding, and UTF-16 has a zero byte beside each letter.
    match sql.value::<String>(conn).await?.replace('\0', "").as_str() {
        "UTF8" | "UTF-8" => Ok(()),
        other => Err(Error::Schema(format!(
            "the database's encoding is {other}, and Ensue needs UTF8; create a database with that encoding"
        ))),
    }
}
