//! Records each distinct declaration that releases have made of a name, in the order in which they were first seen.

use crate::{
    Result,
    db::{Conn, Sql},
};

#[derive(Debug, Clone)]
pub(crate) struct SeenDeclaration {
    pub(crate) name: String,
    pub(crate) fingerprint: i64,
    /// The declaration's place in the order. A newer declaration of the name has a higher rank.
    pub(crate) rank: i64,
    /// Whether this is the declaration in force.
    pub(crate) is_current: bool,
}

pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<SeenDeclaration>> {
    Sql::new("SELECT name, fingerprint, rank, is_current FROM ensue._declarations")
        .all(conn, |row| {
            Ok(SeenDeclaration {
                name: row.named("name")?,
                fingerprint: row.named("fingerprint")?,
                rank: row.named("rank")?,
                is_current: row.named("is_current")?,
            })
        })
        .await
}

/// Puts a declaration in force. A declaration that was seen before keeps its rank.
pub(crate) async fn make_current(conn: &mut Conn<'_>, name: &str, fingerprint: i64) -> Result<()> {
    const ADD: &str = "INSERT INTO ensue._declarations (name, fingerprint, rank, is_current)
        SELECT {name}, {fingerprint}, coalesce(max(rank), 0) + 1, TRUE FROM ensue._declarations WHERE name = {name}
        ON CONFLICT DO NOTHING";
    const MARK: &str =
        "UPDATE ensue._declarations SET is_current = (fingerprint = {fingerprint}) WHERE name = {name}";
    for text in [ADD, MARK] {
        Sql::new(text).bind("name", name).bind("fingerprint", fingerprint).execute(conn).await?;
    }
    Ok(())
}
