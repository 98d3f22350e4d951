//! An application's reads of a reducer's models.

use std::marker::PhantomData;

use ensue_model::{Kind, StoredModel};
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::Transaction;

use crate::{
    Database, Error, Result,
    db::Conn,
    key::{self, Key, KeyPrefix},
    reducer::queries::models,
    runtime::{Engine, operator::find_in},
};

/// A read of the model that a reducer's hot generation has under a key. It happens when it is awaited.
#[must_use = "nothing is read until this is awaited"]
pub struct GetModel<'a, M> {
    source: ModelSource<'a>,
    key: Result<Option<Key>, String>,
    model: PhantomData<fn() -> M>,
}

/// A read of a page of a reducer's keys and models, in the order of the keys' bytes. It happens when it is awaited.
#[must_use = "nothing is read until this is awaited"]
pub struct ListModels<'a, M> {
    source: ModelSource<'a>,
    from: String,
    prefix: Option<Result<KeyPrefix, String>>,
    limit: u32,
    model: PhantomData<fn() -> M>,
}

/// A reducer, and the connection to read its models on.
pub(super) struct ModelSource<'a> {
    engine: &'a Engine,
    within: Option<Conn<'a>>,
    reducer: String,
}

impl<'a> ModelSource<'a> {
    pub(super) fn new(engine: &'a Engine, within: Option<Conn<'a>>, reducer: &str) -> Self {
        Self { engine, within, reducer: reducer.to_owned() }
    }

    pub(super) fn get<M>(self, key: impl Serialize) -> GetModel<'a, M> {
        GetModel { source: self, key: key::encode(&key), model: PhantomData }
    }

    pub(super) fn list<M>(self, after: Option<&str>, limit: u32) -> ListModels<'a, M> {
        // No key has a control character, so no key sorts between `after` and `from`.
        let from = after.map(|after| after.replace('\0', "") + "\u{1}").unwrap_or_default();
        ListModels { source: self, from, prefix: None, limit, model: PhantomData }
    }

    async fn read(&mut self, from: &str, prefix: Option<&KeyPrefix>, limit: u32) -> Result<Vec<StoredModel>> {
        let conn = &mut self.engine.store.connect_unless(self.within.take()).await?;
        find_in(&self.engine.registered_via(conn).await?, &self.reducer, Some(Kind::Reducer))?;
        models::hot(conn, &self.reducer, (from, prefix), limit).await
    }

    fn decode<M: DeserializeOwned>(&self, StoredModel { key, json, .. }: &StoredModel) -> Result<M> {
        serde_json::from_str(json).map_err(|error| {
            let (reducer, rust_type) = (&self.reducer, std::any::type_name::<M>());
            Error::Decode(format!("the model `{key}` of `{reducer}` does not fit {rust_type}: {error}"))
        })
    }
}

impl<'a, M> GetModel<'a, M> {
    /// Reads inside your transaction, and so takes no second connection.
    pub fn within<DB: Database>(mut self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        self.source.within = Some(self.source.engine.store.borrow::<DB>(transaction));
        self
    }
}

impl<'a, M> ListModels<'a, M> {
    /// Reads inside your transaction, and so takes no second connection.
    pub fn within<DB: Database>(mut self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        self.source.within = Some(self.source.engine.store.borrow::<DB>(transaction));
        self
    }

    /// Gives only the models whose composite key begins with these parts. `"France"` and `("France", 7)` both find the
    /// key `("France", 7, "mug")`, and `"Fr"` does not.
    pub fn prefix(self, parts: impl Serialize) -> Self {
        Self { prefix: Some(KeyPrefix::encode(&parts)), ..self }
    }
}

impl<'a, M: DeserializeOwned + 'a> IntoFuture for GetModel<'a, M> {
    type Output = Result<Option<M>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { mut source, key, .. } = self;
        let read = async move {
            let Some(key) = key.map_err(Error::InvalidArgument)? else { return Ok(None) };
            let page = source.read(&key, None, 1).await?;
            page.iter().find(|stored| *stored.key == *key).map(|stored| source.decode(stored)).transpose()
        };
        read.boxed()
    }
}

impl<'a, M: DeserializeOwned + 'a> IntoFuture for ListModels<'a, M> {
    type Output = Result<Vec<(String, M)>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { mut source, from, prefix, limit, .. } = self;
        let read = async move {
            let prefix = prefix.transpose().map_err(Error::InvalidArgument)?;
            let page = source.read(&from, prefix.as_ref(), limit).await?;
            page.iter().map(|stored| Ok((stored.key.clone(), source.decode(stored)?))).collect()
        };
        read.boxed()
    }
}
