//! The field that each kind of column gets. A field's type can never change, so each is the widest of its family.

use serde_json::{Map, Value, json};

use super::flat;
use crate::model::{Column, ColumnKind};

/// Lucene refuses a longer term, at four bytes a character.
pub const LONGEST_KEYWORD: u32 = 8191;
pub const DIGITS_IN_A_DOUBLE: u8 = 15;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Engine {
    #[default]
    Elasticsearch,
    OpenSearch,
}

impl Engine {
    /// From an index's settings, which need no privilege on the cluster. OpenSearch sets this bit in its versions.
    pub fn of(index: &Value) -> Self {
        const OPENSEARCH: u64 = 0x0800_0000;
        let version = index["settings"]["index"]["version"]["created"].as_str().and_then(|id| id.parse::<u64>().ok());
        if version.is_some_and(|id| id & OPENSEARCH != 0) { Self::OpenSearch } else { Self::Elasticsearch }
    }
}

pub fn keyword() -> Value {
    json!({"type": "keyword", "ignore_above": LONGEST_KEYWORD})
}

pub fn usual_field(kind: &ColumnKind, in_key: bool, engine: Engine) -> Value {
    use ColumnKind::*;
    match kind {
        Integer { bytes: 8, unsigned: true } | Bit { bits: 64 } => json!({"type": "unsigned_long"}),
        Integer { .. } | Bit { .. } | Year => json!({"type": "long"}),
        Decimal { precision, .. } if *precision > DIGITS_IN_A_DOUBLE => {
            json!({"type": "double", "fields": {"exact": keyword()}})
        }
        Decimal { .. } | Float | Double => json!({"type": "double"}),
        Text { .. } | Binary { .. } if in_key => keyword(),
        Text { .. } => json!({"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}),
        Binary { .. } => json!({"type": "binary"}),
        Enum { .. } | Set { .. } | List { .. } | Time { .. } => keyword(),
        Boolean => json!({"type": "boolean"}),
        Json => json!({"type": "text"}),
        Date | DateTime { .. } | Timestamp { .. } => json!({"type": "date"}),
        Geometry => json!({"type": "object", "enabled": false}),
        Point => json!({"type": "geo_point"}),
        Vector => json!({"type": "float", "index": false}),
        JsonValue if engine == Engine::OpenSearch => json!({"type": "flat_object"}),
        JsonValue => json!({"type": "flattened", "ignore_above": LONGEST_KEYWORD, "depth_limit": flat::DEEPEST}),
        Children { columns } => {
            let field = |column: &Column| (column.name.clone(), usual_field(&column.kind, false, engine));
            json!({"type": "nested", "properties": columns.iter().map(field).collect::<Map<_, _>>()})
        }
    }
}

pub fn type_of(field: &Value) -> &str {
    field["type"].as_str().unwrap_or("object")
}

/// A dot in a name makes the field part of an object.
pub fn existing_field<'a>(mappings: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = name.split('.').try_fold(mappings, |parent, step| parent["properties"].get(step));
    nested.or_else(|| mappings["properties"].get(name))
}
