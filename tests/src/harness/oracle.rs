//! A table as MySQL's own SELECT gives it, in the JSON forms that records promise. It shares no code with the product.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use mysql::prelude::Queryable;
use serde_json::{Value, json};

use crate::{Database, stack::mysql::quote};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Integer,
    Decimal,
    Float,
    Double,
    Text,
    Json,
    Binary,
    Date,
    DateTime,
    Timestamp,
    Geometry,
    Vector,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: String,
    pub kind: Kind,
    pub in_key: bool,
}

#[derive(Clone, Debug)]
pub struct SourceTable {
    pub(super) columns: Vec<Column>,
    /// Each row's values, in the order of the columns.
    pub rows: Vec<Vec<Value>>,
}

impl SourceTable {
    pub fn read(database: &Database, table: &str) -> Result<Self> {
        Self::read_where(database, table, "TRUE")
    }

    pub fn read_where(database: &Database, table: &str, condition: &str) -> Result<Self> {
        let mut connection = database.connect()?;
        let columns = connection.exec_map(
            "SELECT column_name, data_type, column_key = 'PRI' FROM information_schema.columns \
             WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position",
            (&database.name, table),
            |(name, data_type, in_key): (String, String, bool)| Column { name, kind: Kind::of(&data_type), in_key },
        )?;
        ensure!(!columns.is_empty(), "{}.{table} is missing", database.name);

        let selected: Vec<_> = columns.iter().map(|column| column.kind.select(&quote(&column.name))).collect();
        let query = format!("SELECT {} FROM {} WHERE {condition}", selected.join(", "), quote(table));
        let mut rows = Vec::new();
        for row in connection.query_iter(query)? {
            let cells = row?.unwrap().into_iter().zip(&columns).map(|(cell, column)| match cell {
                mysql::Value::Bytes(bytes) => column.kind.render(bytes).with_context(|| column.name.clone()),
                _ => Ok(Value::Null),
            });
            rows.push(cells.collect::<Result<_>>()?);
        }
        Ok(Self { columns, rows })
    }

    pub fn named_rows(&self) -> impl Iterator<Item = crate::Row> {
        self.rows
            .iter()
            .map(|row| self.columns.iter().map(|column| column.name.clone()).zip(row.iter().cloned()).collect())
    }

    /// Leaves a column out of comparisons.
    pub fn without(mut self, name: &str) -> Result<Self> {
        let index = self.columns.iter().position(|column| column.name == name).context("there is no such column")?;
        self.columns.remove(index);
        self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
        Ok(self)
    }
}

impl Kind {
    fn of(data_type: &str) -> Self {
        match data_type {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" | "year" => Self::Integer,
            "decimal" => Self::Decimal,
            "float" => Self::Float,
            "double" => Self::Double,
            "json" => Self::Json,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Binary,
            "date" => Self::Date,
            "datetime" => Self::DateTime,
            "timestamp" => Self::Timestamp,
            "vector" => Self::Vector,
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon"
            | "geomcollection" | "geometrycollection" => Self::Geometry,
            _ => Self::Text,
        }
    }

    /// Arithmetic drops ZEROFILL and turns BIT into a number; a FLOAT printed as such would lose digits.
    fn select(self, column: &str) -> String {
        match self {
            Self::Integer | Self::Decimal => format!("{column} + 0"),
            Self::Float | Self::Double => format!("{column} * 1E0"),
            _ => column.to_owned(),
        }
    }

    fn render(self, bytes: Vec<u8>) -> Result<Value> {
        Ok(match self {
            Self::Integer => serde_json::from_slice(&bytes)?,
            Self::Float | Self::Double => String::from_utf8(bytes)?.parse::<f64>()?.into(),
            Self::Decimal | Self::Text | Self::Json | Self::Date => String::from_utf8(bytes)?.into(),
            Self::DateTime => String::from_utf8(bytes)?.replace(' ', "T").into(),
            Self::Timestamp => (String::from_utf8(bytes)?.replace(' ', "T") + "Z").into(),
            Self::Binary => BASE64_STANDARD.encode(bytes).into(),
            Self::Geometry => {
                let (srid, wkb) = bytes.split_first_chunk().context("a geometry starts with its SRID")?;
                json!({"srid": u32::from_le_bytes(*srid), "wkb": BASE64_STANDARD.encode(wkb)})
            }
            Self::Vector => bytes.as_chunks().0.iter().map(|bits| f32::from_le_bytes(*bits)).collect(),
        })
    }
}
