//! Which of a table's columns reach Kafka, and in what form.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Columns {
    /// The only columns to keep, beside the key's and those that the transform adds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// Columns to leave out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// By column, its new name. All else in the entry uses the old one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rename: BTreeMap<String, String>,
    /// Columns to add. Each may use those before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub computed: Vec<Computed>,
    /// By column, `Redact` for `***`, or `Hash` for its HMAC-SHA-256 under `hashKey`. NULL stays NULL.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub mask: BTreeMap<String, Mask>,
    /// By column, the form that it gets: `json` for JSON or text that holds it, `boolean` for an integer or BIT, `list`
    /// for a SET, and `point` for a POINT.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cast: BTreeMap<String, Cast>,
}

impl Columns {
    /// Whether one of the table's own columns, outside its key, is left out.
    pub fn drops(&self, column: &str) -> bool {
        let lists = |names: &[String]| names.iter().any(|name| same_column(name, column));
        lists(&self.exclude) || !(self.include.is_empty() || lists(&self.include))
    }

    pub fn hides(&self, column: &str) -> bool {
        self.drops(column) || self.mask.keys().any(|name| same_column(name, column))
    }
}

/// MySQL ignores the case of column names.
pub fn same_column(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Mask {
    Redact,
    Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cast {
    Json,
    Boolean,
    List,
    Point,
}

impl Cast {
    /// As a manifest spells it. Stored digests have it too.
    pub fn word(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Boolean => "boolean",
            Self::List => "list",
            Self::Point => "point",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Computed {
    /// The new column's name.
    pub name: String,
    /// `bigint`, `boolean`, `double`, `decimal(p,s)`, `varchar(n)`, `text`, `date`, `datetime` or `timestamp`.
    pub r#type: String,
    /// A CEL expression over `row`.
    pub expression: String,
}
