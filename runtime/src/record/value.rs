//! Brings a value from outside, such as a store's or a user function's, into the form that records give it.

use std::collections::BTreeMap;

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use serde_json::{Number, Value, value::RawValue};

use super::{json, render};
use crate::model::{Column, ColumnKind, Schema};

/// `None` if the text is no value of this kind. A TIMESTAMP with no offset is in `zone`. The kinds that are JSON values
/// come as JSON text, and two that are equal as values get the same bytes.
pub fn record_form(kind: &ColumnKind, text: &str, zone: &TimeZone) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    match kind {
        ColumnKind::Integer { .. } | ColumnKind::Bit { .. } | ColumnKind::Year => {
            let number = text.parse::<bool>().map(i128::from).or_else(|_| text.trim_end_matches(".0").parse()).ok()?;
            render::integer(&mut out, number);
        }
        ColumnKind::Decimal { scale, .. } => return Some(render::text_of(&decimal(text, usize::from(*scale))?)),
        ColumnKind::Float => render::float(&mut out, text.parse::<f32>().ok().filter(|number| number.is_finite())?),
        ColumnKind::Double => render::float(&mut out, text.parse::<f64>().ok().filter(|number| number.is_finite())?),
        ColumnKind::Geometry => {
            out = serde_json::to_vec(&serde_json::from_str::<serde_json::Value>(text).ok()?).ok()?
        }
        ColumnKind::Vector => {
            let numbers: Vec<f32> = serde_json::from_str(text).ok()?;
            render::vector(&mut out, &numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>());
        }
        ColumnKind::Date => return Some(render::text_of(&date(text)?.to_string())),
        ColumnKind::DateTime { digits } => return Some(render::text_of(&clock(wall_clock(text)?, *digits))),
        ColumnKind::Timestamp { digits } => {
            // By way of the zone's clock, so that the two instants which a store there can't tell apart become one.
            let local = instant(text).map(|instant| zone.to_datetime(instant)).or_else(|| text.parse().ok())?;
            let utc = TimeZone::UTC.to_datetime(zone.to_timestamp(local).ok()?);
            return Some(render::text_of(&(clock(utc, *digits) + "Z")));
        }
        ColumnKind::Boolean => {
            let number = || text.parse::<i64>().ok().map(|number| number != 0);
            out = text.parse().ok().or_else(number)?.to_string().into();
        }
        ColumnKind::JsonValue | ColumnKind::List { .. } | ColumnKind::Point => {
            out = serde_json::to_vec(&with_plain_numbers(serde_json::from_str(text).ok()?)).ok()?
        }
        ColumnKind::Children { columns } => return children(columns, text, zone),
        _ => render::text(&mut out, text),
    }
    Some(out)
}

/// Stores print `1.0` as `1`, and the reverse.
fn with_plain_numbers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_plain_numbers).collect(),
        Value::Object(members) => members.into_iter().map(|(name, value)| (name, with_plain_numbers(value))).collect(),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0);
            Value::Number(whole.and_then(|float| Number::from_i128(float as i128)).unwrap_or(number))
        }
        other => other,
    }
}

/// A member that is missing counts as NULL, and one that is no column as a difference.
fn children(columns: &[Column], text: &str, zone: &TimeZone) -> Option<Vec<u8>> {
    let rows: Vec<BTreeMap<String, Option<&RawValue>>> = serde_json::from_str(text).ok()?;
    let format = render::RowFormat::of_rows(&Schema { columns: columns.into(), key: Vec::new() });
    let mut out = vec![b'['];
    for (position, mut row) in rows.into_iter().enumerate() {
        out.extend((position > 0).then_some(b','));
        let cell = |column: &Column| {
            let Some(value) = row.remove(&column.name).flatten().map(RawValue::get) else {
                return Some(json::NULL.into());
            };
            let text = if column.kind == ColumnKind::JsonValue { value.into() } else { json::text(value.as_bytes())? };
            // An odd date has no other form than its own.
            record_form(&column.kind, &text, zone).or_else(|| Some(value.into()))
        };
        let cells: Vec<Vec<u8>> = columns.iter().map(cell).collect::<Option<_>>()?;
        row.values().all(Option::is_none).then(|| format.row_of(&mut out, &cells))?;
    }
    out.push(b']');
    Some(out)
}

pub fn clock(time: DateTime, digits: u8) -> String {
    format!("{time:.*}", usize::from(digits))
}

/// Digits past the scale stay, so that such a value equals no value of the column.
fn decimal(text: &str, scale: usize) -> Option<String> {
    if text.contains(['e', 'E']) {
        return Some(format!("{:.scale$}", text.parse::<f64>().ok()?));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let fraction = fraction.trim_end_matches('0');
    let is_number = !digits.is_empty() && digits.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let point = if scale + fraction.len() > 0 { "." } else { "" };
    is_number.then(|| format!("{whole}{point}{fraction:0<scale$}"))
}

/// Other tools write a date as days since 1970, and a time as milliseconds or microseconds.
fn since_1970(text: &str) -> Option<Timestamp> {
    match text.parse::<i64>().ok()? {
        micros if micros.unsigned_abs() >= 300_000_000_000_000 => Timestamp::from_microsecond(micros).ok(),
        millis => Timestamp::from_millisecond(millis).ok(),
    }
}

fn instant(text: &str) -> Option<Timestamp> {
    since_1970(text).or_else(|| text.parse().ok())
}

fn wall_clock(text: &str) -> Option<DateTime> {
    since_1970(text).map(|at| TimeZone::UTC.to_datetime(at)).or_else(|| text.trim_end_matches('Z').parse().ok())
}

fn date(text: &str) -> Option<Date> {
    match text.parse::<i32>() {
        Ok(days) if days.unsigned_abs() < 3_000_000 => {
            jiff::civil::date(1970, 1, 1).checked_add(jiff::Span::new().days(days)).ok()
        }
        _ => wall_clock(text).map(|time| time.date()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_stores_and_other_tools_use_become_a_records() {
        let (money, zone) = (ColumnKind::Decimal { precision: 9, scale: 2 }, TimeZone::get("Asia/Shanghai").unwrap());
        let column = |name: &str, kind| Column { name: name.into(), kind, nullable: true };
        let items =
            ColumnKind::Children { columns: vec![column("p", money.clone()), column("j", ColumnKind::JsonValue)] };
        let cases = [
            (ColumnKind::Boolean, "1", Some("true")),
            (ColumnKind::JsonValue, r#"{"b": 2.0, "a": [1e30, 0.5]}"#, Some(r#"{"a":[1e+30,0.5],"b":2}"#)),
            (items.clone(), r#"[{"j": "1", "p": 2.5}, {}]"#, Some(r#"[{"p":"2.50","j":"1"},{"p":null,"j":null}]"#)),
            (items, r#"[{"other": 1}]"#, None),
            (ColumnKind::Year, "true", Some("1")),
            (money.clone(), "12.3", Some("\"12.30\"")),
            (money.clone(), "-1.2e3", Some("\"-1200.00\"")),
            (money.clone(), "1.005", Some("\"1.005\"")),
            (money, "1,5", None),
            (ColumnKind::Date, "20119", Some("\"2025-01-31\"")),
            (ColumnKind::Date, "0000-00-00", None),
            (ColumnKind::DateTime { digits: 3 }, "1738310400120", Some("\"2025-01-31T08:00:00.120\"")),
            (ColumnKind::DateTime { digits: 0 }, "2025-01-31T08:00:00+08:00", Some("\"2025-01-31T08:00:00\"")),
            (ColumnKind::Timestamp { digits: 0 }, "2025-01-31 16:00:00", Some("\"2025-01-31T08:00:00Z\"")),
            (ColumnKind::Timestamp { digits: 1 }, "2025-01-31T08:00:00Z", Some("\"2025-01-31T08:00:00.0Z\"")),
        ];
        for (kind, text, expected) in cases {
            assert_eq!(record_form(&kind, text, &zone).as_deref(), expected.map(str::as_bytes), "{text}");
        }
    }
}
