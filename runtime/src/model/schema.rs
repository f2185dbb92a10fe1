//! A table's shape as loaders see it: what the JSON of each column holds.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// Where a row comes from. Shown as `source/database.table`, which is also the first element of a record's key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Origin {
    pub source: String,
    pub database: String,
    pub table: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}.{}", self.source, self.database, self.table)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Schema {
    /// In the order in which `before` and `after` list them.
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in the order in which a record's key lists them.
    pub key: Vec<usize>,
}

impl Schema {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| syncline_crds::same_column(&column.name, name))
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().filter_map(|&index| self.columns.get(index))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Column {
    pub name: String,
    #[serde(flatten)]
    pub kind: ColumnKind,
    pub nullable: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ColumnKind {
    /// A number. `bytes` is 1, 2, 3, 4 or 8.
    Integer {
        bytes: u8,
        unsigned: bool,
    },
    /// A number below 2^`bits`.
    Bit {
        bits: u8,
    },
    /// A number: 0, or 1901 to 2155.
    Year,
    /// A string with the exact digits.
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    /// CHAR, VARCHAR and the TEXT types. A character takes up to four bytes of UTF-8.
    Text {
        max_chars: u64,
    },
    /// BINARY, VARBINARY and the BLOB types, in base64.
    Binary {
        max_bytes: u64,
    },
    /// One of the labels, or the empty string for MySQL's invalid value.
    Enum {
        labels: Vec<String>,
    },
    /// Labels joined by commas.
    Set {
        labels: Vec<String>,
    },
    /// A string that holds the document's text.
    Json,
    /// `2025-01-31`. Outside strict mode MySQL also stores zero parts and days such as `2025-02-31`.
    Date,
    /// `2025-01-31T08:00:00.123`, with `digits` fractional digits and the same odd dates as `Date`.
    DateTime {
        digits: u8,
    },
    /// As `DateTime`, in UTC and ending in `Z`. The zero value is `0000-00-00T00:00:00Z`.
    Timestamp {
        digits: u8,
    },
    /// A signed duration: `-100:20:30.5`.
    Time {
        digits: u8,
    },
    /// `{"srid": n, "wkb": base64}`.
    Geometry,
    /// An array of numbers.
    Vector,
    /// `true` or `false`.
    Boolean,
    /// Any JSON value, as itself. JSON's `null` and NULL are one.
    JsonValue,
    /// An array of labels.
    List {
        labels: Vec<String>,
    },
    /// `{"lon": x, "lat": y}`.
    Point,
    /// An array of objects, one for each row of a child table. Their members are these columns, in this order.
    Children {
        columns: Vec<Column>,
    },
}

impl ColumnKind {
    pub fn is_date(&self) -> bool {
        matches!(self, Self::Date | Self::DateTime { .. } | Self::Timestamp { .. })
    }

    /// Whether only a cast or a child table gives it, and no column of MySQL's.
    pub fn is_derived(&self) -> bool {
        matches!(self, Self::Boolean | Self::JsonValue | Self::List { .. } | Self::Point | Self::Children { .. })
    }
}

/// What MySQL's COMMENT clauses say. An empty one is left out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Comments {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub table: String,
    /// By the column's name, as its schema spells it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
}

impl Comments {
    pub fn is_empty(&self) -> bool {
        self.table.is_empty() && self.columns.is_empty()
    }
}

/// A change of columns that a store can make to the rows that it has, with none read again.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ColumnEdit {
    /// Every row has this value in the new column. It is JSON text, as a record would have it, and is never `null`.
    Add { column: String, value: String },
    /// No other edit of the same barrier has either name.
    Rename { from: String, to: String },
}
