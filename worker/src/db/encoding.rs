//! The encoding that a database stores its text in.
//!
//! A new database must be UTF8. But one that is already set up, or that a poller reads, may have another encoding.
//! There, one character can make PostgreSQL refuse a statement that serves thousands of messages. So Ensue finds such
//! characters before it sends the text.

use std::{borrow::Cow, fmt::Write, sync::Arc};

use sqlx::{Connection, PgConnection};

use super::{Conn, Sql};
use crate::{Error, RecordedEvent, Result, key::Key};

/// The mark that [`Encoding::readable`] puts in place of an unreadable character. Neither names nor JSON can hold it.
pub(crate) const UNREADABLE: char = '\x1a';

/// The SQL that finds which characters the database can store. It tries each character beyond ASCII, since no catalog
/// lists those of an encoding.
const FIND_CHARACTERS: &str = "DO $$
DECLARE
    is_narrow boolean := pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) = 1;
    one text;
    known text := '';
BEGIN
    FOR code IN 128..CASE WHEN is_narrow THEN 255 ELSE 65535 END LOOP
        BEGIN
            one := CASE WHEN is_narrow THEN chr(code) ELSE unistr(chr(92) || lpad(to_hex(code), 4, '0')) END;
            PERFORM convert_to(one, 'UTF8');
            known := known || one;
        EXCEPTION WHEN data_exception OR syntax_error THEN
            NULL;
        END;
    END LOOP;
    PERFORM set_config('ensue.characters', known, TRUE);
END $$";

#[derive(Debug, Clone)]
pub(crate) enum Encoding {
    Utf8,
    /// PostgreSQL's `SQL_ASCII`, which stores any bytes, and so also some that are not UTF-8.
    Bytes,
    /// An encoding that has only these characters beyond ASCII. They are sorted.
    Limited {
        name: String,
        characters: Arc<[char]>,
    },
}

impl Encoding {
    pub(crate) async fn of(connection: &mut PgConnection) -> sqlx::Result<Self> {
        let name = sqlx::query_scalar("SELECT pg_catalog.current_setting('server_encoding')");
        let name: String = name.fetch_one(&mut *connection).await?;
        match name.as_str() {
            "UTF8" => return Ok(Self::Utf8),
            "SQL_ASCII" => return Ok(Self::Bytes),
            _ => {}
        }
        let begin = "BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL search_path = pg_catalog, pg_temp";
        let mut transaction = connection.begin_with(begin).await?;
        sqlx::query(FIND_CHARACTERS).execute(&mut *transaction).await?;
        let known = sqlx::query_scalar::<_, String>("SELECT current_setting('ensue.characters')");
        let mut characters: Vec<_> = known.fetch_one(&mut *transaction).await?.chars().collect();
        transaction.rollback().await?;
        characters.sort_unstable();
        Ok(Self::Limited { name, characters: characters.into() })
    }

    pub(crate) fn is_limited(&self) -> bool {
        matches!(self, Self::Limited { .. })
    }

    /// Fails if the text cannot be stored. `what` names the text in the error's message.
    pub(crate) fn check(&self, what: &str, text: &str) -> Result<(), String> {
        let Self::Limited { name, .. } = self else { return Ok(()) };
        text.chars().find(|one| !self.has(*one)).map_or(Ok(()), |one| Err(refusal(what, one.into(), name)))
    }

    pub(crate) fn check_event(&self, event: &RecordedEvent) -> Result<()> {
        if !self.is_limited() {
            return Ok(());
        }
        let meta = &event.meta;
        let required = [meta.id(), meta.source(), meta.event_type(), meta.correlation_id()];
        let optional = [meta.stream(), meta.causation_id(), meta.attributes.as_deref(), event.json()];
        let mut texts = required.into_iter().chain(optional.into_iter().flatten());
        texts.try_for_each(|text| self.check("it", text)).map_err(Error::InvalidEvent)
    }

    /// Fails if a `\u` escape stands for a character that cannot be stored. This check is for JSON that the database
    /// looks into, and whose escapes it must therefore turn into characters.
    pub(crate) fn check_escapes(&self, what: &str, json: &str) -> Result<(), String> {
        let name = match self {
            Self::Utf8 => return Ok(()),
            Self::Bytes => "SQL_ASCII",
            Self::Limited { name, .. } => name,
        };
        let json = json.replace(r"\\", "");
        let mut codes =
            json.split(r"\u").skip(1).filter_map(|rest| u32::from_str_radix(rest.get(..4)?, 16).ok());
        let fits = |code| {
            char::from_u32(code).is_some_and(|one| one.is_ascii() || self.is_limited() && self.has(one))
        };
        codes.find(|code| !fits(*code)).map_or(Ok(()), |code| Err(refusal(what, code, name)))
    }

    /// Spells each character that cannot be stored as a JSON escape, such as `\u20ac`. So JSON keeps its meaning, and
    /// an error's text can always be recorded.
    pub(crate) fn escape<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.is_limited() || text.chars().all(|one| self.has(one)) {
            return text.into();
        }
        let mut escaped = String::with_capacity(text.len());
        for one in text.chars() {
            if self.has(one) {
                escaped.push(one);
            } else {
                one.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(escaped, r"\u{unit:04x}"));
            }
        }
        escaped.into()
    }

    /// Escapes a key as the queue will store it. The key then matches its queued messages, and its events keep their
    /// order.
    pub(crate) fn escape_key(&self, key: Key) -> Key {
        match self.escape(&key) {
            Cow::Owned(escaped) => escaped.into(),
            Cow::Borrowed(_) => key,
        }
    }

    /// Wraps the SQL for a text so that it gives [`UNREADABLE`] in place of any bytes that stand for no character. Some
    /// encodings, such as WIN1252, can store such bytes.
    pub(crate) fn readable<'a>(&self, sql: &'a str) -> Cow<'a, str> {
        match self {
            Self::Limited { characters, .. } if characters.len() != 128 => {
                let known = String::from_iter(&**characters);
                format!(r#"regexp_replace(({sql}) COLLATE "C", E'[^\\x01-\\x7f{known}]', chr(26), 'g')"#)
                    .into()
            }
            _ => sql.into(),
        }
    }

    fn has(&self, one: char) -> bool {
        match self {
            Self::Limited { characters, .. } => one.is_ascii() || characters.binary_search(&one).is_ok(),
            Self::Utf8 | Self::Bytes => true,
        }
    }
}

fn refusal(what: &str, code: u32, encoding: &str) -> String {
    format!("{what} has U+{code:04X}, which the database's encoding, {encoding}, cannot store")
}

/// Fails unless the database can hold any text. It is for a database that Ensue has yet to set up.
pub(super) async fn require_utf8(conn: &mut Conn<'_>) -> Result<()> {
    let sql = Sql::new("{pg: SELECT current_setting('server_encoding')} {sqlite: PRAGMA encoding}");
    // SQLite gives the name in that encoding, and UTF-16 has a zero byte beside each letter.
    match sql.value::<String>(conn).await?.replace('\0', "").as_str() {
        "UTF8" | "UTF-8" => Ok(()),
        other => Err(Error::Schema(format!(
            "the database's encoding is {other}, and Ensue needs UTF8; create a database with that encoding"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn latin() -> Encoding {
        Encoding::Limited { name: "LATIN1".to_owned(), characters: ('\u{80}'..='\u{ff}').collect() }
    }

    #[test]
    fn escaped_json_keeps_its_meaning() {
        let escaped = latin().escape(r#""é€😀""#);
        assert_eq!(escaped, r#""é\u20ac\ud83d\ude00""#);
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), "é€😀");
    }

    #[test]
    fn an_escape_is_checked_as_the_character_that_it_stands_for() {
        assert_eq!(latin().check_escapes("it", r#""\u00e9 \\u20ac""#), Ok(()));
        assert!(latin().check_escapes("it", r#""\u20ac""#).unwrap_err().contains("U+20AC"));
        assert!(Encoding::Bytes.check_escapes("it", r#""\u00e9""#).unwrap_err().contains("SQL_ASCII"));
    }
}
