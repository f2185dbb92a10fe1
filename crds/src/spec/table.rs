//! The tables to capture, and how their rows are shaped before they reach Kafka.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// A row passes `lookups`, `filter`, `columns.computed`, `function`, and then the rest of `columns`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Table {
    /// `database.table`; `*` is a wildcard.
    pub from: String,
    /// The target's name in each sink. The default is `<database>_<table>`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// Patterns like `from`, for tables to leave out.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// The columns of a NOT NULL unique key that identifies rows. The default is the primary key, or else the
    /// first such key.
    #[serde(default)]
    pub key: Vec<String>,
    /// Columns to add from other tables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<Lookup>,
    /// A CEL expression over `row`. Only the rows for which it is true are in the sinks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// A WebAssembly module that maps each row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<Function>,
    /// Which columns reach Kafka, and in what form.
    #[serde(default, skip_serializing_if = "is_default")]
    pub columns: Columns,
}

impl Table {
    pub fn has_transform(&self) -> bool {
        !self.lookups.is_empty() || self.filter.is_some() || self.function.is_some() || !is_default(&self.columns)
    }
}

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

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Function {
    /// Where the module is, in `binaryData`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<ConfigMapKeyRef>,
    /// The module's path, from the manifest's folder, in place of `configMapKeyRef`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// By name, the type of each column that the function adds or retypes, as for a computed column.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
}

/// One key of a ConfigMap in the pipeline's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigMapKeyRef {
    /// The ConfigMap's name.
    pub name: String,
    /// The key within it.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Lookup {
    /// The lookup table, as `database.table`. It need not be captured.
    pub from: String,
    /// The source that has it. The default is the row's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// By column of the row, the lookup table's column that must equal it. Those are a NOT NULL unique key.
    pub r#match: BTreeMap<String, String>,
    /// By column of the lookup table, its name in the row. They are NULL where nothing matches.
    pub columns: BTreeMap<String, String>,
    /// The most memory that the reader gives to rows of the lookup table.
    #[serde(default = "cache_size")]
    pub cache_size: crate::ByteSize,
    /// The most rows a second that are read again because their lookup row changed.
    #[serde(default = "refresh_rate")]
    pub refresh_rows_per_second: u32,
}

fn cache_size() -> crate::ByteSize {
    crate::ByteSize(16 << 20)
}

fn refresh_rate() -> u32 {
    10_000
}
