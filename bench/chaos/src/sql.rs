//! Plain SQL on either database. Statements are written for PostgreSQL, and every value is text.

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Pool, Postgres, Row, Sqlite};

pub(crate) trait Db: ensue::Database {
    const IS_POSTGRES: bool;

    /// Returns how many rows the statement changed or, on PostgreSQL, selected.
    fn execute(
        db: &mut Self::Connection,
        sql: &str,
        values: &[&str],
    ) -> impl Future<Output = sqlx::Result<u64>> + Send;

    /// Returns whether a query gives any row.
    async fn finds(db: &mut Self::Connection, sql: &str, values: &[&str]) -> sqlx::Result<bool>;

    async fn script(pool: &Pool<Self>, sql: &str) -> sqlx::Result<()>;

    /// Selects the columns as text. NULL becomes an empty text.
    async fn rows<const N: usize>(
        pool: &Pool<Self>,
        columns: [&str; N],
        from: &str,
    ) -> sqlx::Result<Vec<[String; N]>>;
}

macro_rules! on_both {
    ($database:ty, $is_postgres:literal) => {
        impl Db for $database {
            const IS_POSTGRES: bool = $is_postgres;

            async fn execute(db: &mut Self::Connection, sql: &str, values: &[&str]) -> sqlx::Result<u64> {
                let query = values
                    .iter()
                    .fold(sqlx::query(in_dialect::<Self>(sql)), |query, value| query.bind(*value));
                Ok(query.execute(db).await?.rows_affected())
            }

            async fn finds(db: &mut Self::Connection, sql: &str, values: &[&str]) -> sqlx::Result<bool> {
                let query = values
                    .iter()
                    .fold(sqlx::query(in_dialect::<Self>(sql)), |query, value| query.bind(*value));
                Ok(!query.fetch_all(db).await?.is_empty())
            }

            async fn script(pool: &Pool<Self>, sql: &str) -> sqlx::Result<()> {
                sqlx::raw_sql(in_dialect::<Self>(sql)).execute(pool).await.map(drop)
            }

            async fn rows<const N: usize>(
                pool: &Pool<Self>,
                columns: [&str; N],
                from: &str,
            ) -> sqlx::Result<Vec<[String; N]>> {
                let columns =
                    columns.map(|column| format!("coalesce(CAST({column} AS text), '')")).join(", ");
                let rows =
                    sqlx::query(in_dialect::<Self>(&format!("SELECT {columns} FROM {from}"))).fetch(pool);
                rows.map_ok(|row| std::array::from_fn(|index| row.get(index))).try_collect().await
            }
        }
    };
}

on_both!(Postgres, true);
on_both!(Sqlite, false);

fn in_dialect<DB: Db>(sql: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(match DB::IS_POSTGRES {
        true => sql.to_owned(),
        false => sql.replace("ensue.", "ensue_").replace("bigserial", "INTEGER"),
    })
}
