//! `columns.cast`: gives a column the form that a store can search, in place of MySQL's own.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use syncline_crds::{Cast, Columns};

use crate::{
    model::{ColumnKind, Schema},
    record::{json, render},
};

/// As in MySQL.
const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub struct Casts(Vec<CastColumn>);

struct CastColumn {
    index: usize,
    name: String,
    cast: Cast,
    /// It is text, which may hold anything.
    is_unchecked: bool,
}

impl Casts {
    /// Gives the schema's columns their new kinds. With `is_lenient`, the table need not have each column.
    pub fn new(columns: &Columns, schema: &mut Schema, is_lenient: bool) -> Result<Self, String> {
        let mut casts = Vec::new();
        for (name, &cast) in &columns.cast {
            let index = match schema.position(name) {
                None if is_lenient => continue,
                None => return Err(format!("there is no column {name}: correct or remove that name")),
                Some(index) if schema.key.contains(&index) => {
                    return Err(format!("column {name} is part of the key, which can't be cast"));
                }
                Some(index) => index,
            };
            // A mask has the last word, and hashes what MySQL has.
            if columns.mask.keys().chain(&columns.exclude).any(|hidden| syncline_crds::same_column(hidden, name)) {
                continue;
            }
            let column = &mut schema.columns[index];
            let is_unchecked = matches!(column.kind, ColumnKind::Text { .. });
            column.kind = kind_after(cast, &column.kind).map_err(|serves| {
                format!(
                    "column {name} can't be cast to {}, which is for {serves}: correct or remove that cast",
                    cast.word()
                )
            })?;
            column.nullable |= matches!(cast, Cast::Json | Cast::Point);
            casts.push(CastColumn { index, name: column.name.clone(), cast, is_unchecked });
        }
        Ok(Self(casts))
    }

    pub fn changes(&self, index: usize) -> bool {
        self.0.iter().any(|column| column.index == index)
    }

    /// Fails with the column's name and the cause, and never with its value.
    pub fn apply(&self, cells: &mut [Cow<'_, [u8]>]) -> Result<(), (&str, &'static str)> {
        for CastColumn { index, name, cast, is_unchecked } in &self.0 {
            let cell = &mut cells[*index];
            let Some(text) = json::text(cell) else { continue };
            let value = match cast {
                Cast::Boolean => Ok(Cow::Borrowed(if text == "0" { &b"false"[..] } else { b"true" })),
                Cast::List => Ok(list(&text).into()),
                Cast::Point => point(cell).map(Cow::Owned).ok_or("it holds a geometry that is not a point"),
                Cast::Json if *is_unchecked && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_err() => {
                    Err("it holds text that is not JSON")
                }
                Cast::Json => compact(&text).map(Cow::Owned).ok_or("its JSON is more than 100 levels deep"),
            };
            *cell = value.map_err(|cause| (name.as_str(), cause))?;
        }
        Ok(())
    }
}

/// Fails with what the cast is for.
fn kind_after(cast: Cast, kind: &ColumnKind) -> Result<ColumnKind, &'static str> {
    match (cast, kind) {
        (Cast::Json, ColumnKind::Json | ColumnKind::Text { .. }) => Ok(ColumnKind::JsonValue),
        (Cast::Json, _) => Err("JSON and text"),
        (Cast::Boolean, ColumnKind::Integer { .. } | ColumnKind::Bit { .. }) => Ok(ColumnKind::Boolean),
        (Cast::Boolean, _) => Err("integers and BIT"),
        (Cast::List, ColumnKind::Set { labels }) => Ok(ColumnKind::List { labels: labels.clone() }),
        (Cast::List, _) => Err("SET"),
        (Cast::Point, ColumnKind::Geometry) => Ok(ColumnKind::Point),
        (Cast::Point, _) => Err("POINT"),
    }
}

fn list(labels: &str) -> Vec<u8> {
    let labels = labels.split(',').filter(|_| !labels.is_empty());
    serde_json::to_vec(&Vec::from_iter(labels)).expect("text is JSON")
}

/// MySQL stores longitude first, whatever order its spatial reference system prints.
fn point(geometry: &[u8]) -> Option<Vec<u8>> {
    let wkb = BASE64_STANDARD.decode(json::text(json::values(geometry).nth(1)?)?.as_bytes()).ok()?;
    // What a NOT NULL column holds in the rows that it was added to.
    if wkb.is_empty() {
        return Some(json::NULL.into());
    }
    let ([x, y], []) = wkb.strip_prefix(&[1, 1, 0, 0, 0])?.as_chunks() else { return None };
    let mut out = br#"{"lon":"#.to_vec();
    render::float(&mut out, f64::from_le_bytes(*x));
    out.extend_from_slice(br#","lat":"#);
    render::float(&mut out, f64::from_le_bytes(*y));
    out.push(b'}');
    Some(out)
}

/// Valid JSON without its white space. It is not parsed, so every number keeps its digits.
fn compact(text: &str) -> Option<Vec<u8>> {
    let (bytes, mut out) = (text.as_bytes(), Vec::with_capacity(text.len()));
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = bytes.get(at) {
        let end = if byte == b'"' { json::string_end(bytes, at)? } else { at };
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return None,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            out.extend_from_slice(&bytes[at..=end]);
        }
        at = end + 1;
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Column;

    const TEXT: ColumnKind = ColumnKind::Text { max_chars: 1000 };

    fn cast(rules: &str, kind: ColumnKind, cell: &[u8]) -> Result<String, String> {
        let column = |name: &str, kind| Column { name: name.into(), kind, nullable: false };
        let mut schema = Schema { columns: vec![column("id", ColumnKind::Year), column("C", kind)], key: vec![0] };
        let casts = Casts::new(&serde_json::from_str(rules).unwrap(), &mut schema, false)?;
        let mut cells = [Cow::Borrowed(&b"1"[..]), cell.into()];
        casts.apply(&mut cells).map_err(|(name, cause)| format!("{name}: {cause}"))?;
        Ok(String::from_utf8(cells[1].to_vec()).unwrap())
    }

    #[test]
    fn json_keeps_its_digits_and_the_spaces_in_its_strings() {
        let json = |text: &str| cast(r#"{"cast": {"c": "json"}}"#, TEXT, &render::text_of(text));
        let text = " {\"a b\": [1.10, 12345678901234567890123, \"\\\" [ \"],\n\t\"c\": null} ";
        assert_eq!(json(text).unwrap(), r#"{"a b":[1.10,12345678901234567890123,"\" [ "],"c":null}"#);
        for broken in ["", "{", "{'a': 1}", "1 2", "secret"] {
            assert_eq!(json(broken).unwrap_err(), "C: it holds text that is not JSON");
        }
        let nested = |depth| json(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(nested(100).is_ok() && nested(101).is_err() && nested(1_000_000).is_err());
    }

    #[test]
    fn a_cast_that_does_not_fit_names_the_column_and_what_it_is_for() {
        for (rules, expected) in [
            (r#"{"cast": {"c": "list"}}"#, "column c can't be cast to list, which is for SET"),
            (r#"{"cast": {"id": "boolean"}}"#, "column id is part of the key"),
            (r#"{"cast": {"typo": "json"}}"#, "there is no column typo"),
        ] {
            assert!(cast(rules, TEXT, b"null").unwrap_err().starts_with(expected), "{rules}");
        }
    }

    #[test]
    fn a_masked_column_is_not_cast() {
        assert_eq!(cast(r#"{"cast": {"c": "json"}, "mask": {"C": "Hash"}}"#, TEXT, br#""{""#).unwrap(), r#""{""#);
    }
}
