//! A row as a document's `_source`, and back. Only the values that a field needs in another form are touched.

use std::borrow::Cow;

use jiff::tz::TimeZone;

use super::{
    date_format,
    flat::{self, Room, elements, members, write_all, write_name},
};
use crate::{
    model::{Column, ColumnKind},
    record::{json, render, value::record_form},
    sink::{Dates, Target},
    state::{FieldForm, TargetInfo},
};

/// A column whose values are not passed on as they are.
struct Converted {
    position: usize,
    /// As JSON.
    name: Vec<u8>,
    kind: ColumnKind,
    form: Option<FieldForm>,
    children: Vec<Converted>,
}

pub struct Sources {
    columns: Vec<Converted>,
    dates: Dates,
    /// The one that DATETIME values are in.
    zone: TimeZone,
}

fn converted(parent: &str, columns: &[Column], info: &TargetInfo) -> Vec<Converted> {
    let plan = |(position, Column { name, kind, .. }): (usize, &Column)| {
        let path = format!("{parent}{name}");
        let form = info.forms.get(&path).cloned().or((*kind == ColumnKind::JsonValue).then_some(flat::USUAL));
        let children = match (kind, &form) {
            (ColumnKind::Children { columns }, None) => converted(&format!("{path}."), columns, info),
            _ => Vec::new(),
        };
        let is_converted = kind.is_date() || !children.is_empty() || !matches!(form, None | Some(FieldForm::Plain));
        is_converted.then(|| Converted { position, name: render::text_of(name), kind: kind.clone(), form, children })
    };
    columns.iter().enumerate().filter_map(plan).collect()
}

impl Sources {
    pub fn new(target: &Target) -> Self {
        let zone = target.epoch.datetime_zone();
        Self {
            columns: converted("", &target.epoch.schema.columns, &target.info),
            dates: Dates::with_offsets(zone.clone()),
            zone: zone.unwrap_or(TimeZone::UTC),
        }
    }

    /// Returns how many dates became NULL.
    pub fn write(&self, row: &[u8], body: &mut Vec<u8>) -> u64 {
        self.write_object(&self.columns, row, body)
    }

    fn write_object(&self, columns: &[Converted], object: &[u8], body: &mut Vec<u8>) -> u64 {
        let (mut values, mut next, mut copied, mut nulled) = (json::items(object), 0, 0, 0);
        for column in columns {
            let Some(value) = values.nth(2 * (column.position - next) + 1) else { break };
            next = column.position + 1;
            if object[value.clone()] != *json::NULL {
                body.extend_from_slice(&object[copied..value.start]);
                copied = value.end;
                nulled += self.write_value(column, &object[value], body);
            }
        }
        body.extend_from_slice(&object[copied..]);
        nulled
    }

    /// A form may be meant for a later epoch, in which the column is of another kind.
    fn write_value(&self, column: &Converted, value: &[u8], body: &mut Vec<u8>) -> u64 {
        let mut nulled = 0;
        match (&column.form, value) {
            (form, [b'"', ..]) if column.kind.is_date() => nulled = u64::from(!self.write_date(value, form, body)),
            (Some(FieldForm::Flat { depth, skips_long_text }), _) => {
                flat::write(value, Room::new(*depth, *skips_long_text), body);
            }
            (Some(FieldForm::Text), _) if needs_quoting(value) => render::text(body, &String::from_utf8_lossy(value)),
            (Some(FieldForm::Boolean), b"0") => body.extend_from_slice(b"false"),
            (Some(FieldForm::Boolean), [b'-' | b'1'..=b'9', ..]) => body.extend_from_slice(b"true"),
            (Some(FieldForm::Number), b"true" | b"false") => body.push(if value == b"true" { b'1' } else { b'0' }),
            (Some(FieldForm::Number), [b'"', digits @ .., b'"'])
                if matches!(column.kind, ColumnKind::Decimal { .. }) =>
            {
                body.extend_from_slice(digits);
            }
            (Some(FieldForm::Wkt), _) if column.kind == ColumnKind::Point => {
                let coordinates: Vec<_> = json::values(value).map(String::from_utf8_lossy).collect();
                render::text(body, &format!("POINT ({})", coordinates.join(" ")));
            }
            (None, [b'[', ..]) => write_all(*b"[]", json::elements(value), body, |child, body| {
                nulled += self.write_object(&column.children, child, body);
            }),
            _ => body.extend_from_slice(value),
        }
        nulled
    }

    /// Returns whether the store holds it.
    fn write_date(&self, quoted: &[u8], form: &Option<FieldForm>, body: &mut Vec<u8>) -> bool {
        let Some(form) = form else { return self.dates.write(quoted, body) };
        let mut iso = Vec::new();
        let is_held = self.dates.write(quoted, &mut iso);
        if json::text(&iso).and_then(|iso| date_format::write(&iso, form, body)).is_none() {
            body.extend(iso);
        }
        is_held
    }

    /// With each value as a record has it. What is not as we would have written it is left alone.
    pub fn restore<'a>(&self, source: &'a [u8]) -> Cow<'a, [u8]> {
        // Whoever reads a row understands its own dates, with any offset.
        if self.columns.iter().all(|column| column.kind.is_date() && column.form.is_none()) {
            return source.into();
        }
        let mut row = Vec::with_capacity(source.len());
        self.restore_object(&self.columns, source, &mut row);
        row.into()
    }

    fn restore_object(&self, columns: &[Converted], object: &[u8], out: &mut Vec<u8>) {
        if !object.starts_with(b"{") {
            return out.extend_from_slice(object);
        }
        write_all(*b"{}", members(object), out, |(name, value), out| {
            write_name(name, out);
            let column = columns.iter().find(|column| column.name == name);
            if column.and_then(|column| self.restore_value(column, value, out)).is_none() {
                out.extend_from_slice(value);
            }
        });
    }

    /// `None` if it has written nothing.
    fn restore_value(&self, column: &Converted, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let text = json::text(value)?;
        match (&column.form, &column.kind) {
            (form, kind) if kind.is_date() => {
                let zone = if matches!(kind, ColumnKind::DateTime { .. }) { &self.zone } else { &TimeZone::UTC };
                let clock = form.as_ref().and_then(|form| date_format::read(&text, form, zone));
                out.extend(record_form(kind, &clock.map_or(text, |clock| clock.to_string().into()), &TimeZone::UTC)?);
            }
            (Some(FieldForm::Flat { .. }), _) => flat::restore(value, out),
            (Some(FieldForm::Text), _) => {
                let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
                out.extend_from_slice((is_json && text.starts_with(['{', '[', '"'])).then_some(text.as_bytes())?);
            }
            (Some(FieldForm::Boolean), _) => render::integer(out, u8::from(text.parse::<bool>().ok()?)),
            (Some(FieldForm::Number), ColumnKind::Boolean) => {
                out.extend_from_slice(if text.parse::<f64>().ok()? == 0.0 { b"false" } else { b"true" });
            }
            (Some(FieldForm::Number), _) => render::text(out, &text),
            (Some(FieldForm::Wkt), _) => {
                let (lon, lat) = text.strip_prefix("POINT (")?.strip_suffix(')')?.split_once(' ')?;
                [lon, lat].iter().try_for_each(|number| number.parse::<serde_json::Number>().ok().map(drop))?;
                out.extend(format!(r#"{{"lon":{lon},"lat":{lat}}}"#).bytes());
            }
            _ => write_all(*b"[]", elements(value.starts_with(b"[").then_some(value)?), out, |child, out| {
                self.restore_object(&column.children, child, out);
            }),
        }
        Some(())
    }
}

/// A text field takes scalars and arrays of them. Text that looks like JSON is quoted too, to tell the two apart.
fn needs_quoting(value: &[u8]) -> bool {
    match value {
        [b'[', ..] => json::elements(value).any(|element| matches!(element, [b'{' | b'[', ..])),
        _ => matches!(value, [b'{', ..] | [b'"', b'{' | b'[', ..] | [b'"', b'\\', b'"', ..]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::fixtures::{INT, laid_out};

    fn children(columns: &[(&str, ColumnKind)]) -> ColumnKind {
        let column =
            |(name, kind): &(&str, ColumnKind)| Column { name: (*name).into(), kind: kind.clone(), nullable: true };
        ColumnKind::Children { columns: columns.iter().map(column).collect() }
    }

    /// What is written and how many dates became NULL, and what is read back.
    fn trip(columns: &[(&str, ColumnKind)], forms: &[(&str, FieldForm)], row: &str) -> (String, u64, String) {
        let (_, mut target) = laid_out(0, columns, serde_json::json!({"timeZone": "Asia/Shanghai"}));
        target.info.forms = forms.iter().map(|(path, form)| (path.to_string(), form.clone())).collect();
        let (sources, mut body) = (Sources::new(&target), Vec::new());
        let nulled = sources.write(row.as_bytes(), &mut body);
        let restored = String::from_utf8(sources.restore(&body).into()).unwrap();
        (String::from_utf8(body).unwrap(), nulled, restored)
    }

    #[test]
    fn children_are_converted_at_any_depth() {
        let parts = children(&[("at", ColumnKind::DateTime { digits: 0 }), ("ok", INT), ("j", ColumnKind::JsonValue)]);
        let columns = [("id", INT), ("items", children(&[("n", INT), ("parts", parts)])), ("day", ColumnKind::Date)];
        let row = |first: &str, second: &str| {
            format!(r#"{{"id":1,"items":[{{"n":1,"parts":[]}},{{"n":2,"parts":[{first},{second}]}}],"day":null}}"#)
        };
        let (first, nulled) = (r#"{"at":"2025-01-31T08:00:00","ok":1,"j":7}"#, r#"{"at":null,"ok":null,"j":null}"#);
        let zero = r#"{"at":"0000-00-00T00:00:00","ok":null,"j":null}"#;
        let written = r#"{"at":"2025-01-31T08:00:00+08:00","ok":true,"j":{"_syncline_value":7}}"#;
        assert_eq!(
            trip(&columns, &[("items.parts.ok", FieldForm::Boolean)], &row(first, zero)),
            (row(written, nulled), 1, row(first, nulled))
        );
    }

    #[test]
    fn each_form_is_written_and_read_back() {
        let pattern = FieldForm::Date { pattern: "%Y-%m-%d %H:%M:%S".into(), digits: 0 };
        let cases = [
            (ColumnKind::Boolean, FieldForm::Number, "true", "1"),
            (ColumnKind::Decimal { precision: 9, scale: 2 }, FieldForm::Number, r#""-0.50""#, "-0.50"),
            (ColumnKind::Point, FieldForm::Wkt, r#"{"lon":1.5,"lat":-2.0}"#, r#""POINT (1.5 -2.0)""#),
            (ColumnKind::JsonValue, FieldForm::Plain, "7", "7"),
            (ColumnKind::JsonValue, FieldForm::Text, r#"["a",1]"#, r#"["a",1]"#),
            (ColumnKind::JsonValue, FieldForm::Text, r#"{"a":1}"#, r#""{\"a\":1}""#),
            (ColumnKind::JsonValue, FieldForm::Text, r#""{}""#, r#""\"{}\"""#),
            (ColumnKind::Timestamp { digits: 0 }, pattern, r#""2025-01-31T08:00:00Z""#, r#""2025-01-31 08:00:00""#),
            (ColumnKind::DateTime { digits: 0 }, FieldForm::Epoch { digits: 0 }, r#""1970-01-01T08:00:09""#, "9"),
        ];
        for (kind, form, value, expected) in cases {
            let [row, expected] = [value, expected].map(|value| format!(r#"{{"id":1,"a":{value}}}"#));
            assert_eq!(trip(&[("id", INT), ("a", kind)], &[("a", form)], &row), (expected, 0, row));
        }
    }
}
