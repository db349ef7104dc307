//! Statements that run unchanged on both databases: `$1` parameters, and three types of value.

use crate::{Error, ErrorKind, Tx};

#[derive(Clone)]
pub(crate) enum Value {
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}

impl From<Vec<u8>> for Value {
    fn from(value: Vec<u8>) -> Self {
        Self::Blob(value)
    }
}

/// A statement's parameters.
macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::Value::from($value)),*] };
}
pub(crate) use values;

/// A result row, read from left to right. `None` is NULL.
pub(crate) struct Row(pub(super) std::vec::IntoIter<Option<Value>>);

fn unexpected() -> Error {
    Error::new(ErrorKind::Damaged, "one of Sendoff's tables lacks a row or holds a wrong type")
}

impl Row {
    /// The row of a statement that always has one.
    pub(crate) fn only(mut rows: Vec<Self>) -> Result<Self, Error> {
        rows.pop().ok_or_else(unexpected)
    }

    pub(crate) fn next_is_null(&self) -> bool {
        matches!(self.0.as_slice(), [None, ..])
    }

    pub(crate) fn int(&mut self) -> Result<i64, Error> {
        let Some(Some(Value::Int(value))) = self.0.next() else { return Err(unexpected()) };
        Ok(value)
    }

    pub(crate) fn text(&mut self) -> Result<String, Error> {
        let Some(Some(Value::Text(value))) = self.0.next() else { return Err(unexpected()) };
        Ok(value)
    }

    pub(crate) fn blob(&mut self) -> Result<Vec<u8>, Error> {
        let Some(Some(Value::Blob(value))) = self.0.next() else { return Err(unexpected()) };
        Ok(value)
    }
}

/// A lent transaction on either store.
#[derive(Clone)]
pub(crate) enum Sql {
    Sqlite(Tx),
    #[cfg(feature = "postgres")]
    Postgres(crate::PgTx),
}

impl Sql {
    pub(crate) async fn query(
        &mut self,
        query: &'static str,
        values: Vec<Value>,
    ) -> Result<Vec<Row>, Error> {
        match self {
            Self::Sqlite(tx) => tx.call(move |db| super::sqlite::query(db, query, &values)).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(tx) => {
                super::postgres::query(&mut *tx.connection().await?, query, values).await
            }
        }
    }

    /// Waits until no other transaction holds `name`, and holds it until this one ends.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub(crate) async fn lock(&mut self, name: &str) -> Result<(), Error> {
        match self {
            // There is one writer.
            Self::Sqlite(_) => Ok(()),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => self.query(super::postgres::LOCK, values![name]).await.map(drop),
        }
    }
}
