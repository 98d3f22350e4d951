use super::support::*;

tests![a_database_that_is_not_utf8_is_refused];

async fn a_database_that_is_not_utf8_is_refused(world: World) {
    for encoding in if ON_POSTGRES { ["LATIN1", "SQL_ASCII"] } else { ["UTF-16le", "UTF-16be"] } {
        let pool = if ON_POSTGRES {
            let url = new_postgres_database(&format!("ENCODING '{encoding}' TEMPLATE template0")).await;
            Pool::<Db>::connect(&url).await.unwrap()
        } else {
            let pool = Pool::<Db>::connect(&(new_database(&world.folder).await + "?mode=rwc")).await.unwrap();
            let create = format!("PRAGMA encoding = '{encoding}'; CREATE TABLE orders (id integer)");
            sqlx::raw_sql(AssertSqlSafe(create)).execute(&pool).await.unwrap();
            pool
        };
        let built = Ensue::builder(pool.clone()).build().await.err();
        let printed = Ensue::builder(pool.clone()).migration_sql().await.err();
        for refusal in [built, printed].map(|refusal| refusal.unwrap().to_string()) {
            assert!(refusal.contains(&format!("encoding is {encoding}, and Ensue needs UTF8")), "{refusal}");
        }
        let events = AssertSqlSafe(own_names("SELECT 1 FROM ensue._events"));
        assert!(sqlx::query(events).execute(&pool).await.is_err());
    }
}
