//! Columns that hold objects and arrays.
//!
//! Most of these types have no NULL, and the JSON type changes some values. So each such column has a companion, which is
//! NULL if the value is, empty if the column holds it exactly, and otherwise the value's JSON text.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;

use super::exact_json;
use crate::{
    model::{Column, ColumnKind},
    record::{json, render},
    sink::{OWN_PREFIX, Stored, Target},
};

pub fn companion(column: &str) -> String {
    format!("{OWN_PREFIX}exact_{column}")
}

/// The type of a new column outside the key. `None` for a kind that gets a scalar.
pub fn composite_type(column: &Column, has_json_type: bool) -> Option<&'static str> {
    // Arrays whose names begin alike up to a dot must have the same length.
    let may_be_array = !column.name.contains('.');
    match column.kind {
        ColumnKind::JsonValue if has_json_type => Some("Nullable(JSON)"),
        ColumnKind::Children { .. } if has_json_type && may_be_array => Some("Array(JSON)"),
        ColumnKind::List { .. } if may_be_array => Some("Array(String)"),
        ColumnKind::Point => Some("Tuple(lon Nullable(Float64), lat Nullable(Float64))"),
        _ => None,
    }
}

/// The type without `LowCardinality` and `Nullable`.
pub fn unwrapped(name: &str) -> &str {
    ["LowCardinality(", "Nullable("]
        .iter()
        .fold(name, |name, wrapper| name.strip_prefix(wrapper).and_then(|name| name.strip_suffix(')')).unwrap_or(name))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Composite {
    Json,
    JsonArray,
    Array,
    /// A Map or a Tuple.
    Object,
    /// ClickHouse's own, which JSON has as an array.
    Point,
}

impl Composite {
    pub fn of(data_type: &str) -> Option<Self> {
        let starts = [
            ("JSON", Self::Json),
            ("Array(JSON", Self::JsonArray),
            ("Array(", Self::Array),
            ("Map(", Self::Object),
            ("Tuple(", Self::Object),
            ("Point", Self::Point),
        ];
        starts.into_iter().find(|(start, _)| unwrapped(data_type).starts_with(start)).map(|(_, composite)| composite)
    }

    pub fn takes(self, data_type: &str, kind: &ColumnKind) -> bool {
        // A Tuple passes over the members that it lacks.
        let has =
            |members: [&str; 2]| !data_type.contains("Tuple(") || members.iter().all(|name| data_type.contains(name));
        match kind {
            ColumnKind::Json | ColumnKind::JsonValue => self != Self::Point,
            ColumnKind::Children { .. } => matches!(self, Self::Json | Self::JsonArray | Self::Array),
            ColumnKind::Set { .. } | ColumnKind::List { .. } | ColumnKind::Vector => self == Self::Array,
            ColumnKind::Point => matches!(self, Self::Json | Self::Object | Self::Point) && has(["lon ", "lat "]),
            ColumnKind::Geometry => matches!(self, Self::Json | Self::Object) && has(["srid ", "wkb "]),
            _ => false,
        }
    }

    pub fn in_target(target: &Target, column: &Column) -> Option<Self> {
        Self::of(target.info.column_types.get(&column.name)?)
    }

    /// Returns whether the column will hold the value exactly.
    pub fn write(self, kind: &ColumnKind, value: &[u8], out: &mut Vec<u8>) -> bool {
        let columns = if let ColumnKind::Children { columns } = kind { &columns[..] } else { &[] };
        match (self, value.first()) {
            (Self::Json, _) => return exact_json::write_as_object(value, out),
            (Self::JsonArray, _) => return exact_json::write_as_objects(value, columns, out),
            (Self::Array, Some(b'[')) | (Self::Object, Some(b'{')) => out.extend_from_slice(value),
            (Self::Point, Some(b'{')) => {
                out.push(b'[');
                out.extend(Vec::from_iter(json::values(value)).join(&b','));
                out.push(b']');
            }
            _ => {
                render::null(out);
                return false;
            }
        }
        true
    }

    /// The reverse of [`Self::write`] and of [`as_json`].
    fn read(self, kind: &ColumnKind, stored: &str) -> Option<String> {
        match (self, kind) {
            (Self::Point, _) => {
                let [lon, lat]: [&RawValue; 2] = serde_json::from_str(stored).ok()?;
                Some(format!(r#"{{"lon":{lon},"lat":{lat}}}"#))
            }
            (_, ColumnKind::Set { .. }) => Some(serde_json::from_str::<Vec<String>>(stored).ok()?.join(",")),
            _ => Some(stored.into()),
        }
    }
}

/// A record has these two kinds as text.
pub fn as_json<'a>(kind: &ColumnKind, value: &'a [u8]) -> Cow<'a, [u8]> {
    let text = || json::text(value).unwrap_or_default();
    match kind {
        ColumnKind::Json => text().into_owned().into_bytes().into(),
        ColumnKind::Set { .. } => {
            serde_json::to_vec(&Vec::from_iter(text().split_terminator(','))).expect("text is JSON").into()
        }
        _ => value.into(),
    }
}

/// `None` for what is no JSON object, and for a row of another origin.
pub fn stored(target: &Target, line: &[u8]) -> Option<Stored> {
    let members: HashMap<Cow<'_, str>, &RawValue> = serde_json::from_slice(line).ok()?;
    let text = |name: &str| json::text(members.get(name)?.get().as_bytes()).map(Cow::into_owned);
    Stored::new(target, |name| {
        let Some(composite) = target.info.column_types.get(name).and_then(|name| Composite::of(name)) else {
            return text(name);
        };
        let kind = &target.epoch.schema.columns[target.epoch.schema.position(name)?].kind;
        match text(&companion(name)) {
            Some(exact) if !exact.is_empty() => Some(exact),
            // Another writer's table has no companion until it is prepared.
            None if members.contains_key(companion(name).as_str()) => None,
            _ => composite.read(kind, &text(name)?),
        }
    })
}
