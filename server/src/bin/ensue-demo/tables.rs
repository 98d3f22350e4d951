//! The shop's own tables. A program for one database would write these queries where it needs them.

use ensue::{
    Database,
    sqlx::{self, AssertSqlSafe, Pool, Postgres, Result, Sqlite},
};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS shop_orders (number bigint PRIMARY KEY, customer bigint);
    CREATE TABLE IF NOT EXISTS shop_stock (product text PRIMARY KEY, reserved bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS shop_refusals (invoice text PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS shop_products (
        code text PRIMARY KEY, name text NOT NULL, price text NOT NULL, updated_at timestamptz NOT NULL
    );
";

pub(crate) trait Tables: Database {
    async fn create(pool: &Pool<Self>) -> Result<()>;

    /// Drops the shop's tables and Ensue's. A database that has never held the shop is left alone.
    async fn reset(pool: &Pool<Self>) -> Result<()>;

    /// Adds an order, and returns its number.
    async fn add_order(db: &mut Self::Connection, customer: Option<i64>) -> Result<i64>;

    async fn put_product(db: &mut Self::Connection, code: &str, name: &str, price: &str) -> Result<()>;

    fn reserve(
        db: &mut Self::Connection,
        product: &str,
        quantity: i64,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Records that the warehouse refuses this invoice. Returns false if it has refused it before.
    fn note_refusal(pool: &Pool<Self>, invoice: &str) -> impl Future<Output = Result<bool>> + Send;
}

macro_rules! tables_on {
    ($database:ty, lock: $lock:literal, drops: $drops:literal) => {
        impl Tables for $database {
            async fn create(pool: &Pool<Self>) -> Result<()> {
                sqlx::raw_sql(AssertSqlSafe([$lock, SCHEMA].concat())).execute(pool).await.map(drop)
            }

            async fn reset(pool: &Pool<Self>) -> Result<()> {
                let drops: Vec<String> = sqlx::query_scalar($drops).fetch_all(pool).await?;
                let mut transaction = pool.begin().await?;
                for statement in drops {
                    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *transaction).await?;
                }
                transaction.commit().await
            }

            async fn add_order(db: &mut Self::Connection, customer: Option<i64>) -> Result<i64> {
                let insert = "INSERT INTO shop_orders SELECT coalesce(max(number), 600000) + 1, $1
                    FROM shop_orders RETURNING number";
                sqlx::query_scalar(insert).bind(customer).fetch_one(db).await
            }

            async fn put_product(db: &mut Self::Connection, code: &str, name: &str, price: &str) -> Result<()> {
                let upsert = "INSERT INTO shop_products VALUES ($1, $2, $3, CURRENT_TIMESTAMP)
                    ON CONFLICT (code) DO UPDATE SET price = excluded.price, updated_at = excluded.updated_at";
                sqlx::query(upsert).bind(code).bind(name).bind(price).execute(db).await.map(drop)
            }

            async fn reserve(db: &mut Self::Connection, product: &str, quantity: i64) -> Result<()> {
                let upsert = "INSERT INTO shop_stock AS stock VALUES ($1, $2)
                    ON CONFLICT (product) DO UPDATE SET reserved = stock.reserved + excluded.reserved";
                sqlx::query(upsert).bind(product).bind(quantity).execute(db).await.map(drop)
            }

            async fn note_refusal(pool: &Pool<Self>, invoice: &str) -> Result<bool> {
                let insert = "INSERT INTO shop_refusals VALUES ($1) ON CONFLICT DO NOTHING";
                Ok(sqlx::query(insert).bind(invoice).execute(pool).await?.rows_affected() == 1)
            }
        }
    };
}

tables_on!(
    Postgres,
    // Without the lock, two processes that start together would both try to create the tables.
    lock: "SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock(1);",
    drops: "SELECT 'SET LOCAL client_min_messages = warning; DROP SCHEMA IF EXISTS ensue CASCADE;
        DROP TABLE shop_orders, shop_stock, shop_refusals, shop_products'
        WHERE to_regclass('shop_refusals') IS NOT NULL"
);

tables_on!(
    Sqlite,
    lock: "",
    drops: "SELECT format('DROP %s \"%w\"', type, name) FROM sqlite_master
        WHERE type IN ('table', 'view')
            AND (name GLOB 'ensue_*' OR name IN ('shop_orders', 'shop_stock', 'shop_refusals', 'shop_products'))
            AND EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'shop_refusals')"
);
