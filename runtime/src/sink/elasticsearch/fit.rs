//! Whether a field that exists can serve a column, and in what form it takes the values.
//!
//! A field serves if it takes the column's rows and searches on it find what they should. A single value that is out
//! of range is no matter here, since the server refuses it aloud.

use serde_json::Value;

use super::{
    date_format,
    fields::{LONGEST_KEYWORD, type_of},
    flat,
};
use crate::{model::ColumnKind, state::FieldForm};

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Whole,
    Fraction,
    Date,
    Text,
    Binary,
    Boolean,
    /// With fields of its own.
    Object,
    /// Takes anything, and indexes nothing.
    Unindexed,
    Flat,
    GeoPoint,
    Shape,
    Address,
    Vector,
    /// Takes only objects of a certain form.
    Structured,
    /// Takes nothing from a document.
    Derived,
    /// A type that a person chose, and the server will judge.
    Other,
}

fn family(field: &Value) -> Family {
    match type_of(field) {
        _ if field.get("script").is_some() => Family::Derived,
        "alias" => Family::Derived,
        "byte" | "short" | "integer" | "long" | "unsigned_long" => Family::Whole,
        "half_float" | "float" | "double" | "scaled_float" => Family::Fraction,
        "date" | "date_nanos" => Family::Date,
        "text" | "keyword" | "wildcard" | "match_only_text" | "search_as_you_type" => Family::Text,
        "binary" => Family::Binary,
        "boolean" => Family::Boolean,
        "object" | "nested" if field["enabled"] == false => Family::Unindexed,
        "object" | "nested" => Family::Object,
        "flattened" | "flat_object" => Family::Flat,
        "geo_point" => Family::GeoPoint,
        "geo_shape" | "shape" | "point" | "xy_shape" | "xy_point" => Family::Shape,
        "ip" | "ip_range" => Family::Address,
        "dense_vector" | "knn_vector" => Family::Vector,
        "rank_features" | "sparse_vector" | "histogram" | "aggregate_metric_double" | "percolator" => {
            Family::Structured
        }
        name if name.ends_with("_range") => Family::Structured,
        _ => Family::Other,
    }
}

pub fn has_own_fields(field: &Value) -> bool {
    family(field) == Family::Object
}

#[derive(Debug, PartialEq)]
pub enum Misfit {
    /// It would serve the column under this cast.
    NeedsCast(&'static str),
    /// Its date format has no alternative that can be written and that holds the column.
    Format,
    Type,
}

/// `coerces` is the index's default for reading numbers out of text. `None` is the form that records have.
pub fn fit(kind: &ColumnKind, field: &Value, coerces: bool) -> Result<Option<FieldForm>, Misfit> {
    use ColumnKind as Kind;
    use Family::*;
    let is_textual = matches!(kind, Kind::Text { .. } | Kind::Enum { .. } | Kind::Set { .. } | Kind::List { .. });
    let form = match (kind, family(field)) {
        (_, Derived) => return Err(Misfit::Type),
        (Kind::JsonValue | Kind::Children { .. }, Flat) => flat_form(field),
        (Kind::JsonValue | Kind::Children { .. }, Text) => FieldForm::Text,
        (Kind::JsonValue, _) => FieldForm::Plain,
        (_, Unindexed | Other) => return Ok(None),
        (Kind::Json, Text) => return Ok(None),
        (Kind::Json, _) => return Err(Misfit::NeedsCast("json")),
        (Kind::Geometry, GeoPoint | Shape) => return Err(Misfit::NeedsCast("point")),
        (Kind::Point, Shape | Text) => FieldForm::Wkt,
        (Kind::Point, GeoPoint) | (Kind::Point | Kind::Geometry, Object | Flat) | (Kind::Children { .. }, Object) => {
            return Ok(None);
        }
        (Kind::Point | Kind::Geometry | Kind::Children { .. }, _) => return Err(Misfit::Type),
        (Kind::Integer { .. } | Kind::Bit { .. }, Boolean) => FieldForm::Boolean,
        (Kind::Boolean, Whole | Fraction) => FieldForm::Number,
        (Kind::Decimal { scale: 0, .. }, Whole) | (Kind::Decimal { .. }, Fraction) => {
            return Ok((!field["coerce"].as_bool().unwrap_or(coerces)).then_some(FieldForm::Number));
        }
        (_, Date) => return date_format::form(kind, field["format"].as_str()).ok_or(date_misfit(kind)),
        (Kind::Enum { labels }, Boolean) if labels.iter().any(|label| !["true", "false", ""].contains(&&**label)) => {
            return Err(Misfit::Type);
        }
        (_, Boolean | GeoPoint | Shape | Address) if is_textual => return Ok(None),
        (_, Text)
        | (Kind::Integer { .. } | Kind::Bit { .. } | Kind::Year, Whole | Fraction)
        | (Kind::Float | Kind::Double, Fraction)
        | (Kind::Vector, Fraction | Vector | GeoPoint)
        | (Kind::Binary { .. }, Binary)
        | (Kind::Boolean, Boolean) => return Ok(None),
        _ => return Err(Misfit::Type),
    };
    // That one needs no record.
    Ok(Some(form).filter(|form| *form != flat::USUAL || *kind != Kind::JsonValue))
}

fn date_misfit(kind: &ColumnKind) -> Misfit {
    if kind.is_date() { Misfit::Format } else { Misfit::Type }
}

fn flat_form(field: &Value) -> FieldForm {
    const DEFAULT_DEPTH_OF_FLATTENED: u64 = 20;
    if type_of(field) == "flat_object" {
        return flat::USUAL;
    }
    FieldForm::Flat {
        depth: field["depth_limit"].as_u64().unwrap_or(DEFAULT_DEPTH_OF_FLATTENED).min(flat::DEEPEST.into()) as u32,
        skips_long_text: field["ignore_above"].as_u64().is_some_and(|chars| chars <= LONGEST_KEYWORD.into()),
    }
}

/// What a field that serves its column does less well than the usual one.
pub fn shortcoming(kind: &ColumnKind, field: &Value, form: Option<&FieldForm>) -> Option<&'static str> {
    use ColumnKind as Kind;
    const NARROW: &str = "may not take every value of its column";
    match (kind, family(field)) {
        (Kind::Integer { bytes, unsigned }, Family::Whole) => {
            let held = ["byte", "short", "integer", "long"].iter().position(|name| *name == type_of(field))?;
            ((1 << held) < bytes + u8::from(*unsigned)).then_some(NARROW)
        }
        (Kind::Integer { .. } | Kind::Bit { bits: 2.. }, Family::Boolean) => Some("keeps any number but 0 as true"),
        (Kind::Boolean, Family::Whole | Family::Fraction) => Some("gets 1 for true and 0 for false"),
        (Kind::Decimal { .. }, Family::Whole) => Some(NARROW),
        (Kind::Double | Kind::Decimal { .. }, _) if ["float", "half_float"].contains(&type_of(field)) => Some(NARROW),
        (Kind::DateTime { .. } | Kind::Timestamp { .. }, _) if loses_digits(kind, form) => {
            Some("keeps fewer digits of a second than its column has")
        }
        (_, Family::Date) => (type_of(field) == "date_nanos").then_some(NARROW),
        (Kind::Children { .. }, _) => (type_of(field) != "nested").then_some("can't be searched with a nested query"),
        (Kind::JsonValue | Kind::Point, Family::Unindexed) => Some("is not indexed, so it can't be searched"),
        (Kind::JsonValue, Family::Text) => Some("gets objects as text, so their members can't be searched"),
        (Kind::JsonValue, family) => (family != Family::Flat).then_some(NARROW),
        (Kind::Boolean | Kind::Bit { .. } | Kind::Point, _) => None,
        (_, Family::Boolean | Family::GeoPoint | Family::Shape | Family::Address | Family::Other) => Some(NARROW),
        _ => None,
    }
}

pub fn loses_digits(kind: &ColumnKind, form: Option<&FieldForm>) -> bool {
    let kept = form.and_then(FieldForm::digits);
    matches!(kind, ColumnKind::DateTime { digits } | ColumnKind::Timestamp { digits } if kept.is_some_and(|kept| kept < *digits))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sink::fixtures::INT;

    const TEXT: ColumnKind = ColumnKind::Text { max_chars: 9 };
    const MONEY: ColumnKind = ColumnKind::Decimal { precision: 9, scale: 2 };

    #[test]
    fn a_field_gets_the_form_that_it_needs_or_is_refused() {
        let cases = [
            (INT, "integer", Ok(None)),
            (INT, "double", Ok(None)),
            (INT, "keyword", Ok(None)),
            (INT, "rank_feature", Ok(None)),
            (INT, "boolean", Ok(Some(FieldForm::Boolean))),
            (ColumnKind::Boolean, "long", Ok(Some(FieldForm::Number))),
            (ColumnKind::Point, "geo_shape", Ok(Some(FieldForm::Wkt))),
            (ColumnKind::JsonValue, "object", Ok(Some(FieldForm::Plain))),
            (ColumnKind::JsonValue, "flat_object", Ok(None)),
            (ColumnKind::JsonValue, "flattened", Ok(Some(FieldForm::Flat { depth: 20, skips_long_text: false }))),
            (TEXT, "ip", Ok(None)),
            (ColumnKind::Geometry, "geo_point", Err(Misfit::NeedsCast("point"))),
            (ColumnKind::Json, "nested", Err(Misfit::NeedsCast("json"))),
            (ColumnKind::Json, "flattened", Err(Misfit::NeedsCast("json"))),
            (ColumnKind::Enum { labels: vec!["Y".into()] }, "boolean", Err(Misfit::Type)),
            (ColumnKind::Double, "long", Err(Misfit::Type)),
            (ColumnKind::Date, "boolean", Err(Misfit::Type)),
            (ColumnKind::Date, "date_range", Err(Misfit::Type)),
            (INT, "date", Err(Misfit::Type)),
            (INT, "ip", Err(Misfit::Type)),
            (INT, "alias", Err(Misfit::Type)),
            (TEXT, "long", Err(Misfit::Type)),
            (TEXT, "flattened", Err(Misfit::Type)),
        ];
        for (kind, name, expected) in cases {
            assert_eq!(fit(&kind, &json!({"type": name}), true), expected, "{kind:?} in {name}");
        }
    }

    #[test]
    fn a_decimal_loses_its_quotes_only_where_the_server_would_not_read_it() {
        assert_eq!(fit(&MONEY, &json!({"type": "double"}), true), Ok(None));
        assert_eq!(fit(&MONEY, &json!({"type": "double"}), false), Ok(Some(FieldForm::Number)));
        assert_eq!(fit(&MONEY, &json!({"type": "double", "coerce": false}), true), Ok(Some(FieldForm::Number)));
    }
}
