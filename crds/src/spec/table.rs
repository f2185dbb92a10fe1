//! The tables to capture, and how their rows are shaped before they reach Kafka.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Columns, is_default, same_column};

/// A table's own children are the first level.
const MAX_CHILD_LEVELS: usize = 3;

/// A row passes `lookups`, `filter`, `columns.computed`, `function`, `children`, and then the rest of `columns`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Table {
    /// `database.table`; `*` is a wildcard.
    pub from: String,
    /// `from` and `exclude` are regular expressions for the whole `database.table`, and `to` may use `$1` or `${name}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub regex: bool,
    /// The target's name in each sink. The default is `<database>_<table>`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// Patterns like `from`, for tables to leave out.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// The columns that identify rows. The default is the primary key, or else the first NOT NULL unique key, or else
    /// a hash of the row. Columns that no such key covers are taken to be unique on your word.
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
    /// Tables whose matching rows are nested in each row, as arrays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "children_schema")]
    pub children: Vec<Child>,
}

impl Table {
    /// A child's rows are shaped as those of a table with this entry.
    pub fn of_child(child: &Child) -> Self {
        let Child { from, lookups, filter, columns, children, .. } = child.clone();
        Self { from, lookups, filter, columns, children, ..Self::default() }
    }

    pub fn has_transform(&self) -> bool {
        let has_steps = !self.lookups.is_empty() || self.filter.is_some() || self.function.is_some();
        has_steps || !is_default(&self.columns) || !self.children.is_empty()
    }

    /// Whether its rows are always read from the source, together with their children and the lookups in that source.
    pub fn is_document(&self) -> bool {
        let mut lookups = self.lookups.iter().enumerate();
        !self.children.is_empty() || lookups.any(|(index, lookup)| lookup.follows(&self.lookups[..index]))
    }

    /// The `from` of each child and lookup that a document is read with, at any depth.
    pub fn part_tables(&self) -> Vec<&str> {
        let lookups = self.all_lookups().filter(|lookup| lookup.source.is_none() && self.is_document());
        let children = Child::flatten(&self.children).into_iter().map(|child| child.from.as_str());
        lookups.map(|lookup| lookup.from.as_str()).chain(children).collect()
    }

    /// Its own lookups, and its children's at any depth.
    pub fn all_lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.lookups.iter().chain(Child::flatten(&self.children).into_iter().flat_map(|child| &child.lookups))
    }

    /// Its own rules for columns, and its children's at any depth.
    pub fn all_columns(&self) -> impl Iterator<Item = &Columns> {
        [&self.columns].into_iter().chain(Child::flatten(&self.children).into_iter().map(|child| &child.columns))
    }
}

/// A table whose matching rows become an array of objects, in the order of its primary key.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Child {
    /// The child table, as `database.table`, in the parent's source. It need not be captured.
    pub from: String,
    /// By column of the parent, the child's column that must equal it. Both sides need an index.
    pub r#match: BTreeMap<String, String>,
    /// The name of the array in the parent.
    pub r#as: String,
    /// As for a table, but with no `source`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<Lookup>,
    /// A CEL expression over the child's `row`. Only the rows for which it is true are in the array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// As for a table, but the key's columns can be left out or masked too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub columns: Columns,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub children: Vec<Child>,
    /// The most rows that one parent may have, before `filter`. A document with more is held back.
    #[serde(default = "max_rows")]
    pub max_rows: u32,
}

/// As many as a search service nests by default.
fn max_rows() -> u32 {
    10_000
}

impl Child {
    /// These children, each followed by its own at every depth.
    pub fn flatten(children: &[Self]) -> Vec<&Self> {
        children.iter().flat_map(|child| [child].into_iter().chain(Self::flatten(&child.children))).collect()
    }
}

/// A CRD's schema can't refer to itself, so each level is spelt out. The last has a `children` that takes no entry, or
/// the API server would drop a deeper level in silence.
fn children_schema(generator: &mut SchemaGenerator) -> Schema {
    let one_level = Child::json_schema(generator).to_value();
    let innermost = json_schema!({"type": "array", "maxItems": 0, "items": {"type": "object"}});
    (0..MAX_CHILD_LEVELS).fold(innermost, |mut deeper, _| {
        let mut child = one_level.clone();
        let description = format!("The child's own children, down to {MAX_CHILD_LEVELS} levels below the table.");
        deeper.insert("description".into(), description.into());
        child["properties"]["children"] = deeper.to_value();
        json_schema!({"type": "array", "items": child})
    })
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
    /// By column of the row or of an earlier lookup, the lookup table's column that must equal it. Those are a NOT NULL
    /// unique key.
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

impl Lookup {
    pub fn adds(&self, column: &str) -> bool {
        self.columns.values().any(|name| same_column(name, column))
    }

    /// Whether it matches on a column that one of these adds.
    pub fn follows(&self, earlier: &[Self]) -> bool {
        self.r#match.keys().any(|own| earlier.iter().any(|lookup| lookup.adds(own)))
    }
}

fn cache_size() -> crate::ByteSize {
    crate::ByteSize(16 << 20)
}

fn refresh_rate() -> u32 {
    10_000
}
