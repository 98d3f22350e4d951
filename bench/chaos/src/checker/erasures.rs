//! Tests promise 11 against the records of a run. It has evidence and forgeries of its own, because it concerns only the
//! sequence `people`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use sqlx::Pool;

use crate::{
    people,
    record::{Record, Search},
    sql::Db,
};

#[derive(Clone)]
pub(super) struct ErasureEvidence {
    /// Whether each person's erasure has finished, if one was started.
    erasures: BTreeMap<u32, bool>,
    searches: Vec<Search>,
    /// Each person whose secret is in a table or in a file of the database at the end, with that place.
    copies: BTreeSet<(u32, String)>,
    /// The data of each payment in the log, by person and cents.
    payments: BTreeMap<(u32, u32), String>,
    /// The cents in each model of the two reducers, by its key.
    totals: BTreeMap<String, u32>,
    /// The number of erasures that an `ensue.erased` event tells of.
    notices: usize,
}

impl ErasureEvidence {
    pub(super) async fn gather<DB: Db>(pool: &Pool<DB>, folder: &Path) -> Result<Self> {
        let mut erasures = BTreeMap::new();
        for [who, finished_at] in DB::rows(pool, ["who", "finished_at"], "ensue._erasures").await? {
            erasures.insert(who.trim_start_matches("person-").parse()?, !finished_at.is_empty());
        }
        let mut payments = BTreeMap::new();
        let from = format!("ensue._events WHERE type = '{}'", people::PAID);
        for [id, data] in DB::rows(pool, ["id", "data"], &from).await? {
            let (person, cents) = id.split_once('.').context("a payment has a strange id")?;
            payments.insert((person.parse()?, cents.parse()?), data);
        }
        let mut totals = BTreeMap::new();
        for reducer in people::REDUCERS {
            for [key, cents] in
                DB::rows(pool, ["key", "model ->> 'cents'"], &format!("ensue.{reducer}")).await?
            {
                totals.insert(key, cents.parse()?);
            }
        }
        let notices = "ensue._events WHERE sequence = 'erasures' GROUP BY stream";
        let notices = DB::rows(pool, ["stream"], notices).await?.len();
        let mut texts = DB::rows(pool, ["place", "found"], &people::search(pool, None).await?).await?;
        for file in ["chaos.db", "chaos.db-wal"].into_iter().filter(|file| folder.join(file).exists()) {
            texts
                .push([file.to_owned(), String::from_utf8_lossy(&fs::read(folder.join(file))?).into_owned()]);
        }
        let copies = texts.iter().flat_map(|[place, text]| {
            people::with_secrets_in(text).map(move |person| (person, place.clone()))
        });
        Ok(Self {
            erasures,
            searches: Record::read(folder)?,
            copies: copies.collect(),
            payments,
            totals,
            notices,
        })
    }

    pub(super) fn describe(&self) {
        let (erasures, searches) = (self.erasures.len(), self.searches.len());
        let places = BTreeSet::from_iter(self.copies.iter().map(|(_, place)| place)).len();
        println!(
            "Erasures: {erasures}, of which {searches} were followed by a search at once. \
             The other people's secrets are in {places} places."
        );
    }

    pub(super) fn breaches(&self) -> Vec<String> {
        let mut breaches = Vec::new();
        for (person, _) in self.erasures.iter().filter(|(_, has_finished)| !**has_finished) {
            breaches.push(format!("the erasure of person {person} never finished"));
        }
        for Search { person, places } in self.searches.iter().filter(|search| !search.places.is_empty()) {
            breaches
                .push(format!("the erasure of person {person} reported success with copies in {places:?}"));
        }
        for (person, place) in self.copies.iter().filter(|(person, _)| self.erasures.contains_key(person)) {
            breaches.push(format!("the secret of person {person} is in {place}"));
        }
        if self.notices != self.erasures.len() {
            breaches.push(format!(
                "{} erasures were told of in {} notices",
                self.erasures.len(),
                self.notices
            ));
        }
        let mut totals = BTreeMap::<String, u32>::new();
        for (&(person, cents), data) in &self.payments {
            let (secret, stream) = (people::secret(person), people::stream(person));
            let (expected, keys) = match self.erasures.contains_key(&person) {
                false => (people::data(person, cents, &format!("\"{secret}\"")), vec![stream, secret]),
                true if people::loses_all_data(person) => (String::new(), vec![]),
                true => (people::data(person, cents, "null"), vec![stream]),
            };
            if *data != expected {
                breaches
                    .push(format!("payment {person}.{cents} has the data `{data}`, and not `{expected}`"));
            }
            keys.into_iter().for_each(|key| *totals.entry(key).or_default() += cents);
        }
        for key in BTreeSet::from_iter(totals.keys().chain(self.totals.keys())) {
            let (expected, found) = (totals.get(key), self.totals.get(key));
            if expected != found {
                breaches.push(format!("the model {key} has {found:?} cents, and not {expected:?}"));
            }
        }
        breaches
    }

    /// Changes the evidence in each way in turn, requires a breach each time, and returns the number of ways.
    pub(super) fn try_forgeries(&self) -> Result<usize> {
        for (what, forge) in FORGERIES {
            let mut forged = self.clone();
            forge(&mut forged).with_context(|| format!("the run left nothing from which to forge {what}"))?;
            ensure!(!forged.breaches().is_empty(), "the checker misses {what}");
        }
        Ok(FORGERIES.len())
    }
}

type Forge = fn(&mut ErasureEvidence) -> Option<()>;

const FORGERIES: [(&str, Forge); 6] = [
    ("an erasure that never finished", |evidence| {
        evidence.erasures.values_mut().next().map(|is| *is = false)
    }),
    ("a success with a copy left", |evidence| {
        evidence.searches.first_mut().map(|search| search.places.push("a table".to_owned()))
    }),
    // This shows that the search finds real secrets, by passing another person's off as an erased one's.
    ("a secret that has come back", |evidence| {
        let (_, place) = evidence.copies.iter().find(|(_, place)| place.contains("models"))?.clone();
        evidence.copies.insert((*evidence.erasures.keys().next()?, place)).then_some(())
    }),
    ("an erasure that nobody was told of", |evidence| {
        evidence.notices.checked_sub(1).map(|fewer| evidence.notices = fewer)
    }),
    ("the erasure of somebody else's data", |evidence| {
        evidence.payments.values_mut().find(|data| data.contains("secret-of")).map(String::clear)
    }),
    ("a total that has changed", |evidence| evidence.totals.values_mut().next().map(|cents| *cents += 1)),
];
