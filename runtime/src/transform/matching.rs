//! Which keys of a lookup table MySQL may find equal. Under a collation, their bytes need not be.

use std::{collections::HashMap, sync::Arc};

use super::Fault;
use crate::{
    model::{ColumnKind, Definition},
    record::{Chunk, json},
};

/// In these, no two printable ASCII characters or Chinese ideographs are equal but by their case, and none is ignored.
const PLAIN_COLLATIONS: [&str; 7] =
    ["general_ci", "unicode_ci", "unicode_520_ci", "0900_ai_ci", "0900_as_ci", "0900_as_cs", "uca1400_ai_ci"];

#[derive(Clone, Copy, PartialEq)]
enum KeyComparison {
    Bytes,
    /// But for trailing spaces.
    Padded,
    Caseless,
    Unknown,
}

/// Two keys of different classes are unequal. A key of no class may equal any.
pub type Class = Option<Vec<u8>>;

/// A row's own key, and its image.
pub type MatchedRow = (Vec<u8>, Arc<[u8]>);

/// How each part of the key is compared.
#[derive(Clone)]
pub struct Matcher(Vec<KeyComparison>);

fn comparison(kind: &ColumnKind, collation: Option<&str>) -> KeyComparison {
    match (kind, collation.and_then(|name| name.split_once('_'))) {
        (ColumnKind::Integer { .. } | ColumnKind::Binary { .. }, _) => KeyComparison::Bytes,
        (ColumnKind::Text { .. }, Some(collation)) => match collation {
            ("utf8mb4" | "utf8mb3" | "utf8" | "ascii" | "latin1", "bin" | "0900_bin") => KeyComparison::Padded,
            ("utf8mb4" | "utf8mb3" | "utf8" | "ascii", rules) if PLAIN_COLLATIONS.contains(&rules) => {
                KeyComparison::Caseless
            }
            ("latin1", "swedish_ci") => KeyComparison::Caseless,
            _ => KeyComparison::Unknown,
        },
        _ => KeyComparison::Unknown,
    }
}

fn may_be_equal(one: &Class, other: &Class) -> bool {
    one.is_none() || other.is_none() || one == other
}

impl Matcher {
    pub fn of(Definition { schema, index, .. }: &Definition) -> Self {
        let of_column = |column: &usize| {
            let part = index.iter().flat_map(|index| &index.parts).find(|part| part.column == *column);
            comparison(&schema.columns[*column].kind, part.and_then(|part| part.collation.as_deref()))
        };
        Self(schema.key.iter().map(of_column).collect())
    }

    /// Whether equal keys have equal bytes.
    pub fn is_exact(&self) -> bool {
        self.0.iter().all(|comparison| *comparison == KeyComparison::Bytes)
    }

    pub fn class(&self, key: &[u8]) -> Class {
        let (mut class, is_plain) = (Vec::new(), |character| matches!(character, ' '..='~' | '\u{4e00}'..='\u{9fa5}'));
        for (comparison, value) in self.0.iter().zip(json::elements(key).skip(1)) {
            let text = json::text(value)?;
            if *comparison == KeyComparison::Unknown
                || (*comparison == KeyComparison::Caseless && !text.chars().all(is_plain))
            {
                return None;
            }
            let text = text.trim_end_matches(' ').bytes().chain([0]);
            class.extend(
                text.map(|byte| if *comparison == KeyComparison::Caseless { byte.to_ascii_lowercase() } else { byte }),
            );
        }
        Some(class)
    }

    /// Finds each key's row. A SELECT does not say which key found a row, so the keys that leave doubt are asked again.
    pub fn find_rows(
        &self,
        keys: Vec<String>,
        mut select: impl FnMut(&[String]) -> Result<Chunk, Fault>,
    ) -> Result<Vec<(String, Option<MatchedRow>)>, Fault> {
        let (mut batches, mut matched, is_exact) = (vec![keys], Vec::new(), self.is_exact());
        while let Some(keys) = batches.pop() {
            let (chunk, count, mut doubtful) = (select(&keys)?, keys.len(), Vec::new());
            let by_key: HashMap<_, _> = chunk.rows().collect();
            let rows = Vec::from_iter(chunk.rows().filter(|_| !is_exact).map(|row| (self.class(row.0), row)));
            let classes = Vec::from_iter(keys.iter().filter(|_| !is_exact).map(|key| self.class(key.as_bytes())));
            let has_one_finder = |row: &Class| classes.iter().filter(|key| may_be_equal(key, row)).nth(1).is_none();
            for (index, key) in keys.into_iter().enumerate() {
                let mut candidates = rows.iter().filter(|(class, _)| may_be_equal(class, &classes[index]));
                let own = by_key.get_key_value(key.as_bytes()).map(|(key, image)| (*key, *image));
                match own.or_else(|| candidates.clone().find(|(class, _)| has_one_finder(class)).map(|(_, row)| *row)) {
                    None if candidates.next().is_some() => doubtful.push(key),
                    row => matched.push((key, row.map(|(key, image)| (key.into(), image.into())))),
                }
            }
            if doubtful.len() == count {
                batches.push(doubtful.split_off(count / 2));
            }
            batches.extend(Some(doubtful).filter(|keys| !keys.is_empty()));
        }
        Ok(matched)
    }
}

#[cfg(test)]
impl Matcher {
    pub fn of_text(collation: &str) -> Self {
        Self(vec![comparison(&ColumnKind::Text { max_chars: 9 }, Some(collation))])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_gets_the_row_that_it_equals_in_few_selects() {
        let key = |text: &str| format!(r#"["t","{text}"]"#);
        let weight = |key: &str| key.to_lowercase().replace('é', "e").replace(' ', "");
        let table = ["ab", "cé", "de", "fg"].map(key);
        for (collation, texts, most_selects) in [
            ("utf8mb4_general_ci", &["AB", "de", "FG ", "x", "y", "z"][..], 1),
            ("utf8mb4_general_ci", &["ab", "AB", "x"], 2),
            ("utf8mb4_general_ci", &["Ab", "aB", "ce", "dé", "x", "é"], 11),
            ("utf8mb4_roman_ci", &["ab", "de", "x", "y", "z"], 2),
        ] {
            let (keys, mut selects) = (Vec::from_iter(texts.iter().copied().map(key)), 0);
            let select = |keys: &[String]| {
                let (mut chunk, is_asked) =
                    (Chunk::default(), |row: &&String| keys.iter().any(|key| weight(key) == weight(row)));
                table.iter().filter(is_asked).for_each(|row| chunk.push(row.as_bytes(), b"{}"));
                selects += 1;
                Ok(chunk)
            };
            let matched = Matcher::of_text(collation).find_rows(keys, select).ok().unwrap();
            assert!(matched.len() == texts.len() && selects <= most_selects, "{texts:?} took {selects}");
            for (key, row) in matched {
                let expected = table.iter().find(|row| weight(row) == weight(&key));
                assert_eq!(row.map(|(key, _)| key), expected.map(|row| row.clone().into_bytes()), "{key}");
            }
        }
    }
}
