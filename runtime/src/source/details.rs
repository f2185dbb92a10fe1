//! What the catalog says of a table beyond its [`Definition`], where that decides whether DDL has changed its rows,
//! or whether a column gives a hidden one away.

use std::collections::{BTreeMap, BTreeSet};

use mysql::{Conn, prelude::Queryable};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    TableName,
    ddl::{Alteration, lower},
    definition::Definition,
    quote,
    snapshot::virtual_columns::may_read,
};
use crate::schema::{Column, ColumnKind};

/// Engines that keep the rows which they are given.
const PLAIN_ENGINES: [&str; 2] = ["InnoDB", "MyISAM"];
/// What makes an expression's value depend on the session, beside a TIMESTAMP column.
const SESSION_WORDS: [&str; 8] =
    [" / ", "unixtime(", "unix_timestamp(", "date_format(", "dayname(", "monthname(", "week(", "str_to_date("];

/// Columns are named in lower case.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    /// Absent for a plain engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    engine: Option<String>,
    /// By column, what MySQL makes its values obey: numbering, rounding, a sign or an expression.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    rules: BTreeMap<String, String>,
    /// The TEXT columns, whose size counts bytes rather than characters.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    sized_in_bytes: BTreeSet<String>,
    /// A rebuild works a stored column out again, and another session may get another value.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    depends_on_session: bool,
    /// Each generated column, with each column that it may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<(String, String)>,
}

struct CatalogColumn {
    name: String,
    full_type: String,
    collation: Option<String>,
    extra: String,
    expression: String,
}

impl Details {
    pub(super) fn read(connection: &mut Conn, table: &TableName) -> mysql::Result<Self> {
        let name = (&table.database, &table.table);
        let engine: Option<Option<String>> = connection.exec_first(
            "SELECT ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?",
            name,
        )?;
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let columns = connection.exec_map(
            "SELECT COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IFNULL(EXTRA, ''), IFNULL(GENERATION_EXPRESSION, '') \
             FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION",
            name,
            |(name, full_type, collation, extra, expression)| CatalogColumn {
                name: lower(&text(name)),
                full_type: text(full_type),
                collation,
                extra,
                expression: text(expression),
            },
        )?;
        Ok(Self::of(engine.flatten(), &columns))
    }

    fn of(engine: Option<String>, columns: &[CatalogColumn]) -> Self {
        let engine = engine.filter(|engine| !PLAIN_ENGINES.contains(&engine.as_str()));
        let mut details = Self { engine, ..Self::default() };
        let is_varying = |column: &CatalogColumn| {
            SESSION_WORDS.iter().any(|word| column.expression.contains(word))
                || column.possible_inputs(columns).any(|input| input.full_type.starts_with("timestamp"))
                || (!column.expression.is_empty() && column.full_type.starts_with("timestamp"))
        };
        // A stored column may be worked out from a virtual one.
        details.depends_on_session =
            columns.iter().any(|column| column.extra.contains("STORED GENERATED")) && columns.iter().any(is_varying);
        for column in columns {
            details.rules.extend(column.rule(columns).map(|rule| (column.name.clone(), rule)));
            details.inputs.extend(column.possible_inputs(columns).map(|it| (column.name.clone(), it.name.clone())));
            details.sized_in_bytes.extend(column.full_type.ends_with("text").then(|| column.name.clone()));
        }
        details
    }

    pub fn inputs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.inputs.iter().map(|(column, input)| (column.as_str(), input.as_str()))
    }

    /// Whether a row of `old`, which had these details, may read differently in `new`.
    pub fn changes_rows_into(&self, old: &Definition, next: &Self, new: &Definition) -> bool {
        let is_changed = |column: &Column| {
            let Some(before) = old.schema.position(&column.name).map(|index| &old.schema.columns[index]) else {
                return !column.nullable;
            };
            let name = lower(&column.name);
            let is_cut = match (&before.kind, &column.kind) {
                (ColumnKind::Text { max_chars: characters }, ColumnKind::Text { max_chars: bytes }) => {
                    next.sized_in_bytes.contains(&name)
                        && !self.sized_in_bytes.contains(&name)
                        && *bytes < characters * 4
                }
                _ => false,
            };
            is_cut
                || before.name != column.name
                || next.rules.get(&name).is_some_and(|rule| self.rules.get(&name) != Some(rule))
        };
        self.engine != next.engine || new.schema.columns.iter().any(is_changed)
    }

    /// Whether a statement may have changed rows of this table in a way that no definition shows.
    pub fn is_rewritten_by(&self, alteration: &Alteration, definition: &Definition) -> bool {
        let is_at_risk = |column: &Column| match &column.kind {
            ColumnKind::Enum { labels } | ColumnKind::Set { labels } => {
                (alteration.converts || alteration.modified.contains(&lower(&column.name)))
                    // The catalog shows `?` for an emoji, and only a lax session accepts labels that compare equal.
                    && (labels.iter().any(|label| label.contains('?')) || (alteration.is_lax && may_be_equal(labels)))
            }
            _ => false,
        };
        let moves_keys = alteration.resets_odd_dates && definition.schema.key_columns().any(|it| it.kind.is_date());
        self.depends_on_session || moves_keys || definition.schema.columns.iter().any(is_at_risk)
    }
}

fn may_be_equal(labels: &[String]) -> bool {
    let distinct: BTreeSet<_> = labels.iter().map(|label| label.to_lowercase()).collect();
    distinct.len() < labels.len() || labels.iter().any(|label| !label.is_ascii())
}

impl CatalogColumn {
    fn inputs<'a>(&self, columns: &'a [Self]) -> impl Iterator<Item = &'a Self> {
        let expression = lower(&self.expression);
        let candidates = if expression.is_empty() { &[] } else { columns };
        candidates.iter().filter(move |column| expression.contains(&quote(&column.name)))
    }

    fn possible_inputs<'a>(&self, columns: &'a [Self]) -> impl Iterator<Item = &'a Self> {
        let expression = lower(&self.expression);
        let candidates = if expression.is_empty() { &[] } else { columns };
        candidates.iter().filter(move |column| may_read(&expression, &column.name))
    }

    fn rule(&self, columns: &[Self]) -> Option<String> {
        let is = |start: &str| self.full_type.starts_with(start);
        if !self.expression.is_empty() {
            // An expression can show an input's type, as CONCAT does with ZEROFILL.
            let types: Vec<_> =
                self.inputs(columns).chain([self]).map(|column| (&column.full_type, &column.collation)).collect();
            let described = serde_json::json!([self.expression, types]).to_string();
            Some(hex::encode(&Sha256::digest(described)[..8]))
        } else if self.extra.contains("auto_increment") {
            Some("auto_increment".into())
        } else if is("float") || is("double") {
            self.full_type.contains(['(', ' ']).then(|| self.full_type.clone())
        } else {
            (is("decimal") && self.full_type.contains("unsigned")).then(|| "unsigned".into())
        }
    }
}
