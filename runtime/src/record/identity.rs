//! What stands in for the key of a table that has none: a hash of the rendered row, and a number for each identical row.
//!
//! The binlog and a SELECT render a row to the same bytes, so both give the same hash. Sinks store it, so what is hashed
//! must stay byte for byte.

use sha2::{Digest, Sha256};

use super::{
    HashKey, json,
    render::{self, RowFormat},
};
use crate::model::{ColumnKind, Definition, IDENTITY_COLUMNS, Origin, lower};

const MAX_LOCATORS: usize = 3;
const MAX_LOCATOR_BYTES: usize = 66;
const HASH_DIGITS: usize = 32;

pub type RowHash = u128;

/// How much of a column can make a difference to the records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    Nothing,
    /// Only whether it is NULL.
    Presence,
    Value,
}

pub struct CoveredColumn {
    pub index: usize,
    name: String,
    pub coverage: Coverage,
}

pub struct Identity {
    /// Secret if the hash covers a column that is hidden from anyone, and otherwise empty.
    salt: String,
    /// Keeps the order of a copy from telling as much.
    pub order_salt: String,
    /// By name, so that moving a column changes no hash.
    pub covered: Vec<CoveredColumn>,
    /// The columns by which MySQL looks for a changed row, each with its name as JSON.
    locators: Vec<(usize, Vec<u8>, ColumnKind)>,
    keys: RowFormat,
}

/// One row's arrival or departure, as the backlog lists it.
pub struct RowChange<'a> {
    pub is_insert: bool,
    pub hash: RowHash,
    /// A JSON object with the values of those locators that MySQL is sure to match.
    pub located_by: &'a str,
}

impl<'a> RowChange<'a> {
    pub fn parse(listed: &'a str) -> Option<Self> {
        let (hash, located_by) = listed.get(1..)?.split_at_checked(HASH_DIGITS)?;
        Some(Self { is_insert: listed.starts_with('+'), hash: RowHash::from_str_radix(hash, 16).ok()?, located_by })
    }
}

impl Identity {
    /// `coverage` has one for each column. A column that `is_hidden` from Kafka is never a locator.
    pub fn new(
        origin: &Origin,
        definition: &Definition,
        coverage: &[Coverage],
        is_hidden: impl Fn(&str) -> bool,
        key: Option<&HashKey>,
    ) -> Self {
        let columns = &definition.schema.columns;
        let covered = coverage.iter().enumerate().filter(|(_, coverage)| **coverage != Coverage::Nothing);
        let mut covered = Vec::from_iter(covered.map(|(index, coverage)| CoveredColumn {
            index,
            name: lower(&columns[index].name),
            coverage: *coverage,
        }));
        covered.sort_by(|one, other| one.name.cmp(&other.name));

        let is_indexed =
            |column| definition.index.iter().flat_map(|index| &index.parts).any(|part| part.column == column);
        let rank = |index: usize| {
            let by_kind = match &columns[index].kind {
                kind if kind.is_date() => 0,
                ColumnKind::Integer { bytes, .. } => 9 - bytes,
                ColumnKind::Text { .. } => 9,
                _ => return None,
            };
            let is_usable = coverage[index] == Coverage::Value && !is_hidden(&columns[index].name);
            is_usable.then_some((!is_indexed(index), by_kind, index))
        };
        let mut ranked = Vec::from_iter((0..columns.len()).filter_map(rank));
        ranked.sort_unstable();
        let locator = |(_, _, index): (bool, u8, usize)| {
            (index, render::text_of(&columns[index].name), columns[index].kind.clone())
        };
        let [salt, order_salt] =
            ["identity", "order"].map(|purpose| key.map(|key| key.derive(purpose)).unwrap_or_default());
        Self {
            salt,
            order_salt,
            covered,
            locators: ranked.into_iter().take(MAX_LOCATORS).map(locator).collect(),
            keys: RowFormat::new(origin, &definition.schema),
        }
    }

    /// A NULL adds nothing, so a new column that is NULL changes no hash.
    pub fn hash(&self, image: &[u8]) -> RowHash {
        let (cells, mut digest) = (Vec::from_iter(json::values(image)), Sha256::new_with_prefix(&self.salt));
        for CoveredColumn { index, name, coverage } in &self.covered {
            if let Some(&cell) = cells.get(*index).filter(|cell| **cell != json::NULL) {
                let value: &[u8] = if *coverage == Coverage::Value { cell } else { &[] };
                [name.as_bytes(), b"\0", value, b"\0"].into_iter().for_each(|part| digest.update(part));
            }
        }
        digest.finalize()[..16].iter().fold(0, |hash, byte| hash << 8 | RowHash::from(*byte))
    }

    pub fn key(&self, hash: RowHash, copy: u64) -> Vec<u8> {
        self.keys.key_of([format!("\"{hash:032x}\",{copy}").as_bytes()].into_iter())
    }

    pub fn parse_key(key: &str) -> Option<(RowHash, u64)> {
        let (_, hash, copy): (String, String, u64) = serde_json::from_str(key).ok()?;
        Some((RowHash::from_str_radix(&hash, 16).ok()?, copy))
    }

    /// Adds the two columns to a row's image.
    pub fn number(image: &mut Vec<u8>, hash: RowHash, copy: u64) {
        let [hash_name, copy_name] = IDENTITY_COLUMNS;
        image.pop();
        image.extend_from_slice(format!(r#","{hash_name}":"{hash:032x}","{copy_name}":{copy}}}"#).as_bytes());
    }

    pub fn is_locator(&self, column: usize) -> bool {
        self.locators.iter().any(|(index, ..)| *index == column)
    }

    /// What [`RowChange::parse`] reads.
    pub fn describe_change(&self, is_insert: bool, hash: RowHash, image: &[u8]) -> String {
        let cells = Vec::from_iter(json::values(image));
        let member = |(index, name, kind): &(usize, Vec<u8>, ColumnKind)| {
            let cell = cells.get(*index).filter(|cell| is_plain(cell, kind))?;
            Some([&name[..], b":", cell].concat())
        };
        let members = Vec::from_iter(self.locators.iter().filter_map(member)).join(&b',');
        format!("{}{hash:032x}{{{}}}", if is_insert { '+' } else { '-' }, String::from_utf8_lossy(&members))
    }
}

/// Whether a comparison with this value is sure to find the row, in any character set and SQL mode.
fn is_plain(cell: &[u8], kind: &ColumnKind) -> bool {
    let is_real_day = || {
        let day = cell.get(1..11).and_then(|day| str::from_utf8(day).ok());
        day.and_then(|day| day.parse::<jiff::civil::Date>().ok()).is_some_and(|day| day.year() > 0)
    };
    match kind {
        _ if cell == json::NULL => true,
        ColumnKind::Integer { .. } => true,
        ColumnKind::Text { .. } => {
            let is_common = |byte: &u8| byte.is_ascii_alphanumeric() || b"\" -_./:".contains(byte);
            cell.len() <= MAX_LOCATOR_BYTES && cell.iter().all(is_common)
        }
        _ => is_real_day(),
    }
}

#[cfg(test)]
mod tests {
    use super::{Coverage::*, *};
    use crate::model::{Column, Index, Schema, TableName};

    fn identity(columns: &[(&str, Coverage)], key: Option<&str>) -> Identity {
        let column = |(name, _): &(&str, Coverage)| {
            let kind = if *name == "day" { ColumnKind::Date } else { ColumnKind::Text { max_chars: 9 } };
            Column { name: (*name).into(), kind, nullable: true }
        };
        let definition = Definition {
            projection: None,
            schema: Schema { columns: columns.iter().map(column).collect(), key: Vec::new() },
            encodings: Vec::new(),
            index: Some(Index { name: None, parts: Vec::new(), is_missing: true }),
            cascades: Vec::new(),
        };
        let (origin, coverage) = (TableName::new("d", "t").at("s"), Vec::from_iter(columns.iter().map(|pair| pair.1)));
        Identity::new(&origin, &definition, &coverage, |name| name == "secret", key.map(HashKey::new).as_ref())
    }

    #[test]
    fn a_hash_stays_as_released_and_outlasts_a_moved_column_or_a_new_one_that_is_null() {
        let plain = identity(&[("a", Value), ("b", Value)], None);
        let hash = plain.hash(br#"{"a":"x","b":"y"}"#);
        let key = String::from_utf8(plain.key(hash, 2)).unwrap();
        assert_eq!(key, r#"["s/d.t","88f866b4b8d63fb576ec815a0961eb66",2]"#);
        assert_eq!(Identity::parse_key(&key), Some((hash, 2)));
        let altered = identity(&[("B", Value), ("c", Value), ("a", Value)], None);
        assert_eq!(altered.hash(br#"{"B":"y","c":null,"a":"x"}"#), hash);
        assert_ne!(plain.hash(br#"{"a":"x","b":null}"#), plain.hash(br#"{"a":null,"b":"x"}"#));
    }

    #[test]
    fn a_hidden_value_is_left_out_of_the_hash_or_keyed_and_is_never_listed() {
        let (one, other) = (br#"{"a":"x","secret":"1"}"#, br#"{"a":"x","secret":"2"}"#);
        let hashes = |coverage, key| {
            let identity = identity(&[("a", Value), ("secret", coverage)], key);
            assert!(identity.describe_change(true, 0, one).ends_with(r#"0{"a":"x"}"#));
            [identity.hash(one), identity.hash(other)]
        };
        for [first, second] in [hashes(Nothing, None), hashes(Presence, None)] {
            assert_eq!(first, second);
        }
        let [first, second] = hashes(Value, Some("a key"));
        assert!(first != second && first != hashes(Value, None)[0] && first != hashes(Value, Some("another"))[0]);
    }

    #[test]
    fn only_values_that_mysql_is_sure_to_match_locate_a_row() {
        let identity = identity(&[("a", Value), ("day", Value)], None);
        for (image, located_by) in [
            (r#"{"a":null,"day":"2024-02-29"}"#, r#"{"day":"2024-02-29","a":null}"#),
            (r#"{"a":"?","day":"2025-02-31"}"#, "{}"),
            (r#"{"a":"é","day":"0000-00-00"}"#, "{}"),
        ] {
            let listed = identity.describe_change(false, 7, image.as_bytes());
            let change = RowChange::parse(&listed).unwrap();
            assert_eq!((change.is_insert, change.hash, change.located_by), (false, 7, located_by));
        }
    }
}
