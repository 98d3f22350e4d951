//! The ways in which releases have declared each name, in the order that they were first seen.

use crate::{
    Result,
    db::{Conn, Sql},
};

#[derive(Debug, Clone)]
pub(crate) struct SeenDeclaration {
    pub(crate) name: String,
    pub(crate) fingerprint: i64,
    /// A newer declaration of the name has a higher one.
    pub(crate) rank: i64,
    /// Whether it is the one in force.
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

/// Puts a declaration in force. One that was seen before keeps its rank.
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
