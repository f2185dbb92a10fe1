//! Fits a JSON value to ClickHouse's JSON type, and tells whether that gives it back as it was.
//!
//! The type stores a value for each path. So it drops nulls and empty objects, takes a dot in a name for a level, rounds
//! to 64 bits, gives the items of an array one type, and reads an integer as a float where an earlier row had one.

use std::collections::BTreeMap;

use crate::{
    model::{Column, ColumnKind},
    record::{json, render},
};

/// The member that holds a value which is no object.
const WRAPPED: &[u8] = br#"{"_value":"#;
/// ClickHouse's own way to write a dot in a name.
const ESCAPED_DOT: &str = "%2E";

/// Appends an object that the type takes for any value. Returns whether it is exact.
pub fn write_as_object(value: &[u8], out: &mut Vec<u8>) -> bool {
    if value.starts_with(b"{") {
        return write_object(value, &[], out);
    }
    out.extend_from_slice(WRAPPED);
    write_value(value, &[], out);
    out.push(b'}');
    false
}

/// The same for an array of objects. A NULL in one of `columns` is known by its absence.
pub fn write_as_objects(value: &[u8], columns: &[Column], out: &mut Vec<u8>) -> bool {
    if value.starts_with(b"[") && items(value).all(|item| item.starts_with(b"{")) {
        return write_array(value, columns, out);
    }
    out.extend_from_slice(b"[]");
    false
}

/// MySQL's own text has a space after each comma and colon.
fn items(json: &[u8]) -> impl Iterator<Item = &[u8]> {
    json::elements(json).map(<[u8]>::trim_ascii)
}

fn write_value(value: &[u8], columns: &[Column], out: &mut Vec<u8>) -> bool {
    match value.first() {
        Some(b'{') => write_object(value, columns, out),
        Some(b'[') => write_array(value, columns, out),
        // Half of a surrogate pair is no text.
        Some(b'"') if json::text(value).is_none() => {
            render::null(out);
            false
        }
        Some(b'-' | b'0'..=b'9') => write_number(&String::from_utf8_lossy(value), out),
        _ => {
            out.extend_from_slice(value);
            true
        }
    }
}

fn write_object(object: &[u8], columns: &[Column], out: &mut Vec<u8>) -> bool {
    let (mut members, mut items, mut is_exact) = (BTreeMap::new(), items(object), true);
    while let Some((name, value)) = items.next().zip(items.next()) {
        // Two members with one path would fail the whole insert.
        let name = json::text(name).filter(|name| !name.is_empty() && !name.contains(ESCAPED_DOT));
        is_exact &= name.is_some_and(|name| members.insert(name, value).is_none());
    }
    out.push(b'{');
    for (position, (name, value)) in members.iter().enumerate() {
        out.extend((position > 0).then_some(b','));
        render::text(out, &name.replace('.', ESCAPED_DOT));
        out.push(b':');
        let kind = columns.iter().find(|column| column.name == *name).map(|column| &column.kind);
        let children = if let Some(ColumnKind::Children { columns }) = kind { &columns[..] } else { &[] };
        let is_dropped = *value == b"{}" || (*value == json::NULL && kind.is_none());
        // No row has a float in such a column, so a large id is safe there.
        let is_id = matches!(kind, Some(ColumnKind::Integer { .. }));
        is_exact &= (write_value(value, children, out) || is_id) && !is_dropped && !name.contains('.');
    }
    out.push(b'}');
    is_exact
}

fn write_array(array: &[u8], columns: &[Column], out: &mut Vec<u8>) -> bool {
    let (mut first_class, mut is_exact) = (None, true);
    out.push(b'[');
    for (position, item) in items(array).enumerate() {
        out.extend((position > 0).then_some(b','));
        let class = class_in_array(item);
        is_exact &= write_value(item, columns, out) && class.is_some() && *first_class.get_or_insert(class) == class;
    }
    out.push(b']');
    is_exact
}

/// Items of one class stay as they are beside each other. `None` for one that may not.
fn class_in_array(item: &[u8]) -> Option<u8> {
    match *item.first()? {
        class @ (b'"' | b'{') => Some(class),
        b't' | b'f' => Some(b't'),
        b'[' | b'n' => None,
        _ => Some(b'0'),
    }
}

fn write_number(text: &str, out: &mut Vec<u8>) -> bool {
    const EXACT_AS_FLOAT: f64 = (1u64 << 53) as f64;
    let is_integer = !text.contains(['.', 'e', 'E']);
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite());
    let fits = if is_integer { text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok() } else { float.is_some() };
    if fits {
        out.extend_from_slice(text.as_bytes())
    } else {
        render::text(out, text)
    }
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    // A whole float comes back as an integer.
    let is_shortest = |float: f64| float.fract() != 0.0 && digits(&format!("{float:e}")) == digits(text);
    float
        .is_some_and(|float| if is_integer { text != "-0" && float.abs() < EXACT_AS_FLOAT } else { is_shortest(float) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_object(value: &str) -> (String, bool) {
        let mut out = Vec::new();
        let is_exact = write_as_object(value.as_bytes(), &mut out);
        (String::from_utf8(out).unwrap(), is_exact)
    }

    #[test]
    fn a_usual_document_needs_no_copy_of_its_text() {
        for value in ["{}", r#"{"a":{"b":[1,2.5]},"c":["x"],"d":[{"e":true}],"f":-9007199254740991,"g":[]}"#] {
            assert_eq!(as_object(value), (value.into(), true));
        }
        assert_eq!(as_object(r#"{"a": [1, 2], "b": "x, y"}"#), (r#"{"a":[1,2],"b":"x, y"}"#.into(), true));
    }

    #[test]
    fn what_the_type_would_refuse_is_written_in_a_form_that_it_takes() {
        let cases = [
            ("5", r#"{"_value":5}"#),
            ("[1]", r#"{"_value":[1]}"#),
            (r#"{"a":{"b":2},"a.b":1,"a%2Eb":3,"":4}"#, r#"{"a":{"b":2},"a%2Eb":1}"#),
            (r#"{"a":1,"a":2}"#, r#"{"a":2}"#),
            (r#"{"a":123456789012345678901,"b":1e999}"#, r#"{"a":"123456789012345678901","b":"1e999"}"#),
            (r#"{"a":"\ud800"}"#, r#"{"a":null}"#),
        ];
        for (value, expected) in cases {
            assert_eq!(as_object(value), (expected.into(), false));
        }
    }

    #[test]
    fn what_the_type_would_change_is_not_exact() {
        for member in ["null", "{}", "2.0", "0.12345678901234567891", "[true,1]", "9007199254740993", "[[1]]"] {
            assert!(!as_object(&format!(r#"{{"a":{member}}}"#)).1, "{member}");
        }
    }

    #[test]
    fn a_childs_null_is_known_by_its_absence() {
        let columns = [Column { name: "a".into(), kind: ColumnKind::JsonValue, nullable: true }];
        assert!(write_as_objects(br#"[{"a":null}]"#, &columns, &mut Vec::new()));
        assert!(!write_as_objects(br#"[{"a":{"b":null}}]"#, &columns, &mut Vec::new()));
    }
}
