//! The field for each kind of column. A field's type can never change, so each is the widest of its family.

use serde_json::{Map, Value, json};
use syncline_crds::Index;

use crate::{
    model::ColumnKind,
    sink::{Failure, ORIGIN, SinkEpoch, Target, VERSION},
};

/// Lucene refuses a longer term, at four bytes a character.
const LONGEST_KEYWORD: u32 = 8191;
const DIGITS_IN_A_DOUBLE: u8 = 15;
/// Names that a document can't use for its own fields.
const METADATA: &str = "_id _index _source _routing _version _seq_no _primary_term _type _field_names _ignored \
                        _ignored_source _doc_count _tier _feature _nested_path _data_stream_timestamp _tsid";

fn keyword() -> Value {
    json!({"type": "keyword", "ignore_above": LONGEST_KEYWORD})
}

fn field(kind: &ColumnKind, in_key: bool) -> Value {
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
        Geometry | JsonValue | Point | Children { .. } => json!({"type": "object", "enabled": false}),
        Vector => json!({"type": "float", "index": false}),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Whole,
    Fraction,
    Date,
    Text,
    Binary,
    Object,
    /// A type that a person chose, and the server will judge.
    Other,
}

fn type_of(field: &Value) -> &str {
    field["type"].as_str().unwrap_or("object")
}

fn family(field: &Value) -> Family {
    match type_of(field) {
        "byte" | "short" | "integer" | "long" | "unsigned_long" => Family::Whole,
        "half_float" | "float" | "double" | "scaled_float" => Family::Fraction,
        "date" | "date_nanos" => Family::Date,
        "text" | "keyword" => Family::Text,
        "binary" => Family::Binary,
        "object" if field["enabled"] != false => Family::Object,
        _ => Family::Other,
    }
}

/// Whether searches on the existing field would find what the wanted one would. A number out of range is no matter
/// here, since the server refuses it aloud.
fn serves(existing: &Value, wanted: &Value) -> bool {
    match (family(existing), family(wanted)) {
        (Family::Other, _) | (Family::Object, Family::Other) | (Family::Fraction, Family::Whole) => true,
        (Family::Text, wanted) => wanted != Family::Other,
        (existing, wanted) => existing == wanted,
    }
}

/// A dot in a name makes the field part of an object.
pub fn existing_field<'a>(mappings: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = name.split('.').try_fold(mappings, |parent, step| parent["properties"].get(step));
    nested.or_else(|| mappings["properties"].get(name))
}

/// The fields that `mappings` lacks.
pub fn missing_fields(target: &Target, mappings: &Value) -> Result<Map<String, Value>, Failure> {
    let schema = &target.epoch.schema;
    let columns = schema.columns.iter().enumerate();
    let columns =
        columns.map(|(index, column)| (column.name.as_str(), field(&column.kind, schema.key.contains(&index))));
    let own = [(VERSION, json!({"type": "long"}))].into_iter().chain(target.origin().map(|_| (ORIGIN, keyword())));
    let (mut missing, mut misfits) = (Map::new(), Vec::new());
    for (name, wanted) in columns.chain(own) {
        if METADATA.split_whitespace().any(|reserved| reserved == name) {
            return Err(Failure::Refused(format!(
                "Elasticsearch reserves the name of column {name}. Rename the column"
            )));
        }
        match existing_field(mappings, name) {
            None => drop(missing.insert(name.to_owned(), wanted)),
            Some(existing) if [VERSION, ORIGIN].contains(&name) => {
                if type_of(existing) != type_of(&wanted) {
                    misfits.push(wrong_type(target, name, existing, &wanted));
                }
            }
            Some(existing) if serves(existing, &wanted) => {}
            Some(existing) => misfits.push(wrong_type(target, name, existing, &wanted)),
        }
    }
    let fix = "Delete the index, so that it is made anew and filled again, or rebuild it with a new index.revision";
    if misfits.is_empty() { Ok(missing) } else { Err(Failure::Refused(format!("{}. {fix}", misfits.join("; ")))) }
}

fn wrong_type(target: &Target, name: &str, existing: &Value, wanted: &Value) -> String {
    let (index, from, to) = (&target.name, type_of(existing), type_of(wanted));
    format!("field {name} of index {index} is {from}, and Elasticsearch can't change it to {to}")
}

/// The fields that can serve their column, but not with each of its values.
pub fn narrow_fields(target: &Target, mappings: &Value) -> Vec<String> {
    let narrow = |column: &crate::model::Column| {
        let field = existing_field(mappings, &column.name)?;
        let is_narrow = match (&column.kind, type_of(field)) {
            (ColumnKind::Integer { bytes, unsigned }, field) => {
                let held = [("byte", 1), ("short", 2), ("integer", 4), ("long", 8)]
                    .into_iter()
                    .find(|(name, _)| *name == field);
                held.is_some_and(|(_, held)| held < bytes + u8::from(*unsigned))
            }
            (ColumnKind::Double | ColumnKind::Decimal { .. }, "float" | "half_float") => true,
            (_, "date") => field["format"].as_str().is_some_and(|format| !format.contains("date_optional_time")),
            _ => family(field) == Family::Other,
        };
        is_narrow.then(|| {
            format!(
                "field {} is {}, which may not take every value of its column",
                column.name,
                field["format"].as_str().unwrap_or(type_of(field))
            )
        })
    };
    target.epoch.schema.columns.iter().filter_map(narrow).collect()
}

/// A mapping may have fields that no column fills. So only one that is nearly an unmapped column's name is refused.
pub fn unmatched(options: &Index, epochs: &[&SinkEpoch]) -> Vec<String> {
    // Shorter names differ in one letter by chance.
    const SHORTEST_MISSPELT: usize = 4;
    let Some(Value::Object(fields)) = options.mappings.0.get("properties") else { return Vec::new() };
    let columns = || epochs.iter().flat_map(|epoch| &epoch.schema.columns).map(|column| &column.name);
    let text = json!(fields).to_string();
    // As the destination of a `copy_to` is.
    let is_referred_to = |name: &str| text.matches(&json!(name).to_string()).count() > 1;
    let misspelt = |(name, field): (&String, &Value)| {
        let is_derived = field["type"] == "alias" || field.get("script").is_some() || is_referred_to(name);
        if is_derived || columns().any(|column| column == name) {
            return None;
        }
        let most = usize::from(name.chars().count() >= SHORTEST_MISSPELT);
        let is_near = |column: &&String| strsim::osa_distance(&name.to_lowercase(), &column.to_lowercase()) <= most;
        let column = columns().filter(|column| !fields.contains_key(*column)).find(is_near)?;
        Some(format!("index.mappings has a field {name}, which no column fills: correct it to {column}, or map both"))
    };
    fields.iter().filter_map(misspelt).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::fixtures::{INT, target};

    fn missing(kind: ColumnKind, existing: &str) -> Result<Vec<String>, Failure> {
        let mappings = json!({"properties": {"a": {"properties": {"b": {"type": existing}}}}});
        missing_fields(&target(0, &[("a.b", kind)]), &mappings).map(|fields| fields.keys().cloned().collect())
    }

    #[test]
    fn a_field_that_can_serve_the_column_is_left_alone() {
        for existing in ["integer", "double", "keyword", "ip"] {
            assert_eq!(missing(INT, existing).unwrap(), [VERSION], "{existing}");
        }
    }

    #[test]
    fn a_field_that_would_distort_the_column_is_refused() {
        let cases = [(ColumnKind::Double, "long"), (INT, "date"), (ColumnKind::Text { max_chars: 9 }, "long")];
        for (kind, existing) in cases {
            assert!(matches!(missing(kind, existing), Err(Failure::Refused(cause)) if cause.contains("field a.b")));
        }
    }

    #[test]
    fn a_column_named_like_metadata_is_refused() {
        let refusal = missing_fields(&target(1, &[("_id", INT)]), &Value::Null);
        assert!(matches!(refusal, Err(Failure::Refused(cause)) if cause.contains("column _id")));
    }
}
