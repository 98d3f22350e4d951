//! Stores the dashboard's sessions, so that every server knows them. The server decides what their texts mean.

use chrono::{DateTime, Utc};

use crate::{Operator, Result, db::Sql};

/// The most sessions that one user may have. Beyond this their oldest ends, so that a script that signs in for each
/// request cannot fill the table.
const MOST_FOR_ONE_USER: u32 = 100;

/// A signed-in user's session. Its times are on the clock of the server that began it.
#[derive(Debug, Clone)]
pub struct StoredSession {
    /// The user's name.
    pub name: String,
    /// What shows that the session was begun with the user's present credentials.
    pub proof: String,
    /// When the user signed in.
    pub began_at: DateTime<Utc>,
    /// When the session ends, at the latest.
    pub expires_at: DateTime<Utc>,
}

#[doc(hidden)]
impl Operator {
    /// Stores a session, and deletes those that have expired.
    pub async fn add_session(&self, id: &str, session: &StoredSession) -> Result<()> {
        const DELETE: &str =
            "DELETE FROM ensue._sessions WHERE expires_at <= {began_at} OR name = {name} AND id NOT IN (
            SELECT id FROM ensue._sessions WHERE name = {name} ORDER BY began_at DESC LIMIT {others}
        )";
        const INSERT: &str = "INSERT INTO ensue._sessions (id, name, proof, began_at, expires_at)
            VALUES ({id}, {name}, {proof}, {began_at}, {expires_at})";
        let mut conn = self.engine.store.connect_to_write().await?;
        for text in [DELETE, INSERT] {
            Sql::new(text)
                .bind("id", id)
                .bind("name", &session.name)
                .bind("proof", &session.proof)
                .bind("began_at", session.began_at.timestamp_micros())
                .bind("expires_at", session.expires_at.timestamp_micros())
                .bind("others", MOST_FOR_ONE_USER - 1)
                .execute(&mut conn)
                .await?;
        }
        conn.commit().await
    }

    /// Returns the session with this id, even if it has expired.
    pub async fn session(&self, id: &str) -> Result<Option<StoredSession>> {
        Sql::new("SELECT name, proof, began_at, expires_at FROM ensue._sessions WHERE id = {id}")
            .bind("id", id)
            .first(&mut self.engine.store.connect().await?, |row| {
                Ok(StoredSession {
                    name: row.get()?,
                    proof: row.get()?,
                    began_at: row.get()?,
                    expires_at: row.get()?,
                })
            })
            .await
    }

    /// Deletes the sessions that a user began before this time.
    pub async fn remove_sessions_of(&self, name: &str, before: DateTime<Utc>) -> Result<()> {
        let mut conn = self.engine.store.connect_to_write().await?;
        let sql = Sql::new("DELETE FROM ensue._sessions WHERE name = {name} AND began_at < {before}");
        sql.bind("name", name).bind("before", before.timestamp_micros()).execute(&mut conn).await?;
        conn.commit().await
    }

    /// Deletes the session with this id, if there is one.
    pub async fn remove_session(&self, id: &str) -> Result<()> {
        let mut conn = self.engine.store.connect_to_write().await?;
        Sql::new("DELETE FROM ensue._sessions WHERE id = {id}").bind("id", id).execute(&mut conn).await?;
        conn.commit().await
    }
}
