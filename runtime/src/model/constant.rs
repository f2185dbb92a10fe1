//! The value that ADD COLUMN gives the rows that exist, where the statement alone proves it.
//!
//! The catalog can't tell: by the time a reader asks, a later statement may have changed or dropped the default.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema::{Column, ColumnKind};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Constant {
    /// Digits, perhaps with a minus sign and a fraction.
    Number(String),
    Bits(u64),
    /// Printable ASCII with no quote or backslash, which every character set and SQL mode reads alike.
    Text(String),
    /// The column is NOT NULL and has no default.
    Implicit,
}

impl Constant {
    /// As a record has it. `None` wherever MySQL might round, pad or convert it, or use the session's time zone.
    pub fn value_in(&self, column: &Column) -> Option<String> {
        use ColumnKind as Kind;
        let quoted = |text: &str| Value::from(text).to_string();
        let is_whole = matches!(column.kind, Kind::Integer { .. } | Kind::Bit { .. });
        match (self, &column.kind) {
            (Self::Implicit, _) if column.nullable => None,
            (Self::Implicit, Kind::Text { .. } | Kind::Set { .. }) => Some(quoted("")),
            (Self::Implicit, Kind::Enum { .. }) => None,
            (Self::Implicit, _) => Self::Number("0".into()).value_in(column),
            (Self::Bits(bits), _) => is_whole.then(|| bits.to_string()),
            (Self::Text(_), Kind::Bit { .. }) => None,
            (Self::Number(text) | Self::Text(text), _) if is_whole => fixed_point(text, 0),
            (Self::Number(text) | Self::Text(text), Kind::Year) => {
                text.parse().ok().filter(|year| (1901..=2155).contains(year)).map(|year: u16| year.to_string())
            }
            (Self::Number(text) | Self::Text(text), Kind::Decimal { scale, .. }) => {
                fixed_point(text, (*scale).into()).as_deref().map(quoted)
            }
            (Self::Number(text) | Self::Text(text), Kind::Float | Kind::Double) => {
                // So few digits come back from either type as they went in.
                let number: f64 = fixed_point(text, 3).filter(|_| text.len() <= 6)?.parse().ok()?;
                (number != 0.0 || !text.starts_with('-')).then(|| Value::from(number).to_string())
            }
            (Self::Number(text), Kind::Text { .. }) => fixed_point(text, 0).as_deref().map(quoted),
            (Self::Text(text), Kind::Text { .. }) => (!text.ends_with(' ')).then(|| quoted(text)),
            (Self::Text(text), Kind::Set { .. }) if text.is_empty() => Some(quoted("")),
            (Self::Text(text), Kind::Enum { labels } | Kind::Set { labels }) => {
                // The first label that compares equal is the one that is stored.
                let first = labels.iter().find(|label| !label.is_ascii() || label.eq_ignore_ascii_case(text))?;
                (first == text).then(|| quoted(text))
            }
            (Self::Text(text), Kind::Date) => clock(text, "%Y-%m-%d").map(|_| quoted(text)),
            (Self::Text(text), Kind::DateTime { digits }) => {
                let time = clock(text, "%Y-%m-%d %H:%M:%S").or_else(|| clock(text, "%Y-%m-%d"))?;
                Some(quoted(&format!("{time:.*}", usize::from(*digits))))
            }
            _ => None,
        }
    }
}

/// With exactly so many digits after the point. `None` if that takes rounding.
fn fixed_point(text: &str, scale: usize) -> Option<String> {
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_number = !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let (sign, point) = (if whole.len() + fraction.len() > 0 { sign } else { "" }, if scale > 0 { "." } else { "" });
    (is_number && fraction.len() <= scale).then(|| format!("{sign}{whole:0>1}{point}{fraction:0<scale$}"))
}

/// Only a real time that is written in just this form.
fn clock(text: &str, form: &str) -> Option<DateTime> {
    DateTime::strptime(form, text).ok().filter(|time| time.year() >= 1000 && time.strftime(form).to_string() == text)
}
