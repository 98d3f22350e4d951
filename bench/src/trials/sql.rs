//! Plain SQL on either database.

use std::hint::black_box;

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Pool, Postgres, Row, Sqlite};

use crate::events::CloudEvent;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Number(i64),
    Text(&'a str),
}

/// A database that trials can run plain SQL on. Statements are written for PostgreSQL, and `ensue._` becomes `ensue__`
/// on SQLite.
pub(super) trait Db: ensue::Database {
    const IS_POSTGRES: bool;

    fn execute(
        db: &mut Self::Connection,
        sql: &str,
        values: &[Value<'_>],
    ) -> impl Future<Output = sqlx::Result<()>> + Send;

    async fn script(pool: &Pool<Self>, sql: &str) -> Result<()>;

    /// Returns the rows of a query that selects two numbers.
    async fn pairs(pool: &Pool<Self>, sql: &str) -> Result<Vec<(i64, i64)>>;

    /// Streams a query's rows, and returns how many there were. It looks at each one's last column.
    async fn read_all(pool: &Pool<Self>, sql: &str) -> Result<u64>;

    /// Inserts rows, each of so many values, in the way that is quickest on this database.
    fn insert_many(
        db: &mut Self::Connection,
        into: &str,
        rows: &[Vec<Value<'_>>],
    ) -> impl Future<Output = sqlx::Result<()>> + Send;

    /// Returns the number of rows in `from`, and the sum of the expression `quantity` over them.
    async fn totals(pool: &Pool<Self>, quantity: &str, from: &str) -> Result<(u64, i64)> {
        let sql = format!("SELECT count(*), CAST(coalesce(sum({quantity}), 0) AS bigint) FROM {from}");
        Ok(Self::pairs(pool, &sql).await?.first().map_or((0, 0), |&(count, sum)| (count as u64, sum)))
    }

    /// Returns the number and the total quantity of the events past a position.
    async fn log_totals(pool: &Pool<Self>, after: i64) -> Result<(u64, i64)> {
        let events = format!("ensue._events WHERE sequence = 'main' AND position > {after}");
        Self::totals(pool, &Self::number_in("data", "quantity"), &events).await
    }

    async fn head(pool: &Pool<Self>) -> Result<i64> {
        let head =
            "SELECT coalesce(max(position), 0), CAST(0 AS bigint) FROM ensue._events WHERE sequence = 'main'";
        Ok(Self::pairs(pool, head).await?.first().map_or(0, |&(head, _)| head))
    }

    fn number_in(json: &str, field: &str) -> String {
        format!("CAST({json}{} ->> '{field}' AS bigint)", if Self::IS_POSTGRES { "::json" } else { "" })
    }

    /// Publishes as a program in another language would.
    async fn publish_in_sql(db: &mut Self::Connection, event: &CloudEvent) -> Result<()> {
        let sql = match Self::IS_POSTGRES {
            true => "SELECT ensue.publish($1, $2, $3)",
            false => "INSERT INTO ensue_publish (type, stream, data) VALUES ($1, $2, $3)",
        };
        let data = serde_json::to_string(&event.data)?;
        Ok(Self::execute(db, sql, &[&event.event_type, &event.subject, &data].map(|text| Value::Text(text)))
            .await?)
    }
}

fn dialect<DB: Db>(sql: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(if DB::IS_POSTGRES { sql.to_owned() } else { sql.replace("ensue._", "ensue__") })
}

macro_rules! on_both {
    () => {
        async fn execute(db: &mut Self::Connection, sql: &str, values: &[Value<'_>]) -> sqlx::Result<()> {
            let query = values.iter().fold(sqlx::query(dialect::<Self>(sql)), |query, value| match value {
                Value::Number(number) => query.bind(number),
                Value::Text(text) => query.bind(text),
            });
            query.execute(db).await.map(drop)
        }

        async fn script(pool: &Pool<Self>, sql: &str) -> Result<()> {
            sqlx::raw_sql(dialect::<Self>(sql)).execute(pool).await?;
            Ok(())
        }

        async fn pairs(pool: &Pool<Self>, sql: &str) -> Result<Vec<(i64, i64)>> {
            Ok(sqlx::query_as(dialect::<Self>(sql)).fetch_all(pool).await?)
        }

        async fn read_all(pool: &Pool<Self>, sql: &str) -> Result<u64> {
            let mut db = pool.acquire().await?;
            let (mut rows, mut count) = (sqlx::query(dialect::<Self>(sql)).fetch(&mut *db), 0);
            while let Some(row) = rows.try_next().await? {
                black_box(row.try_get::<&str, _>(row.len() - 1)?);
                count += 1;
            }
            Ok(count)
        }
    };
}

impl Db for Postgres {
    const IS_POSTGRES: bool = true;

    on_both!();

    /// Inserts the rows in one statement, with an array for each column.
    async fn insert_many(db: &mut Self::Connection, into: &str, rows: &[Vec<Value<'_>>]) -> sqlx::Result<()> {
        let width = rows.first().map_or(0, Vec::len);
        let sql = format!("INSERT INTO {into} SELECT * FROM unnest({})", placeholders(width));
        let query = (0..width).fold(sqlx::query(AssertSqlSafe(sql)), |query, column| {
            let (mut numbers, mut texts) = (Vec::new(), Vec::new());
            rows.iter().for_each(|row| match row[column] {
                Value::Number(number) => numbers.push(number),
                Value::Text(text) => texts.push(text),
            });
            if texts.is_empty() { query.bind(numbers) } else { query.bind(texts) }
        });
        query.execute(db).await.map(drop)
    }
}

impl Db for Sqlite {
    const IS_POSTGRES: bool = false;

    on_both!();

    /// Inserts many rows in each statement, because every call crosses to the driver's thread.
    async fn insert_many(db: &mut Self::Connection, into: &str, rows: &[Vec<Value<'_>>]) -> sqlx::Result<()> {
        for rows in rows.chunks(100) {
            let row = format!("({})", vec!["?"; rows[0].len()].join(", "));
            let sql = format!("INSERT INTO {into} VALUES {}", vec![row; rows.len()].join(", "));
            let values: Vec<_> = rows.iter().flatten().copied().collect();
            Self::execute(db, &sql, &values).await?;
        }
        Ok(())
    }
}

fn placeholders(count: usize) -> String {
    (1..=count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}
