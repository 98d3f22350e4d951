//! Orders for erasures, and a search of all that a database has.

use std::process::Command;

pub(crate) use ensue::model::{Erasure, ErasureOrder, ErasurePlace, ErasurePreview, EventSelection};

use super::*;

/// What the tests erase.
pub(crate) const MARKER: &str = "ada.marker@shop.example";

pub(crate) fn of_stream(stream: &str) -> ErasureOrder {
    ErasureOrder::new(EventSelection::default().stream(stream))
}

pub(crate) fn where_(condition: &str) -> ErasureOrder {
    ErasureOrder::new(EventSelection::default().condition(condition))
}

pub(crate) async fn preview(ensue: &Ensue<Db>, order: ErasureOrder) -> ErasurePreview {
    ensue.operator().plan_erasure(order).await.unwrap().preview().clone()
}

pub(crate) async fn why_refused(ensue: &Ensue<Db>, order: ErasureOrder) -> String {
    ensue.operator().plan_erasure(order).await.err().expect("the order is refused").to_string()
}

/// The codes of a preview's risks.
pub(crate) fn risks(preview: &ErasurePreview) -> Vec<&str> {
    preview.consequences.iter().filter(|one| one.is_risk).map(|one| &*one.code).collect()
}

pub(crate) async fn start_erasure(ensue: &Ensue<Db>, order: ErasureOrder) -> i64 {
    let plan = ensue.operator().plan_erasure(order).await.unwrap();
    let confirmation = plan.preview().confirmation.clone().unwrap_or_else(|| panic!("{:?}", plan.preview()));
    plan.start(&confirmation, true).await.unwrap().id
}

pub(crate) async fn erase(ensue: &Ensue<Db>, order: ErasureOrder) -> Erasure {
    finish_erasure(ensue, start_erasure(ensue, order).await).await
}

pub(crate) async fn finish_erasure(ensue: &Ensue<Db>, id: i64) -> Erasure {
    match tokio::time::timeout(PATIENCE, ensue.operator().finish_erasure(id)).await {
        Ok(finished) => finished.unwrap(),
        Err(_) => panic!("{:?}", ensue.operator().erasure(id).await),
    }
}

/// Works on an erasure until it waits for something with this in its description.
pub(crate) async fn until_it_waits(ensue: &Ensue<Db>, id: i64, cause: &str) {
    let operator = ensue.operator();
    let waits = until(true, async || {
        operator.erasure(id).await.unwrap().waits_for.is_some_and(|text| text.contains(cause))
    });
    tokio::select! {
        finished = operator.finish_erasure(id) => panic!("it does not wait: {finished:?}"),
        () = waits => {}
    }
}

/// Each event's data, in order.
pub(crate) async fn data(ensue: &Ensue<Db>) -> Vec<String> {
    let events = ensue.read(..).as_stored().await.unwrap();
    events.iter().map(|event| event.json().unwrap_or("none").to_owned()).collect()
}

/// A key function that gives a field of the data.
pub(crate) fn field(name: &'static str) -> impl Fn(&RecordedEvent) -> serde_json::Value {
    move |event| event.decode::<serde_json::Value>().unwrap()[name].clone()
}

impl World {
    /// Ensue's tables that have the marker, without their prefix.
    pub(crate) async fn tables_with_marker(&self) -> Vec<String> {
        let mut tables = std::collections::BTreeSet::new();
        if ON_POSTGRES {
            let dump = Command::new("pg_dump").args(["--inserts", &self.url]).output().unwrap();
            assert!(dump.status.success(), "{dump:?}");
            let text = String::from_utf8_lossy(&dump.stdout).replace('"', "");
            let rows = text.split("INSERT INTO ensue._").skip(1).filter(|row| row.contains(MARKER));
            tables.extend(rows.filter_map(|row| Some(row.split(' ').next()?.to_owned())));
        } else {
            let searches = format!(
                "SELECT 'SELECT ''' || substr(t.name, 8) || ''' FROM \"' || t.name || '\" WHERE '
                    || group_concat('instr(\"' || c.name || '\", ''{MARKER}'')', ' OR ')
                FROM sqlite_master t, pragma_table_info(t.name) c
                WHERE t.type = 'table' AND substr(t.name, 1, 7) = 'ensue__' GROUP BY t.name"
            );
            tables.extend(self.texts(&self.texts(&searches).await.join(" UNION ")).await);
        }
        Vec::from_iter(tables)
    }

    pub(crate) async fn assert_marker_is_gone(&self) {
        assert_eq!(self.tables_with_marker().await, [""; 0]);
        if let Some(file) = self.url.strip_prefix("sqlite://") {
            // Another process reads the files, since to close one here would drop this process's locks on it.
            let search =
                Command::new("grep").args(["-lsF", MARKER, file, &format!("{file}-wal")]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&search.stdout), "");
        }
    }
}
