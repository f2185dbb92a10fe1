//! Which type a column gets, and what becomes of one that it has.
//!
//! ClickHouse wraps or cuts a number or a date that does not fit, in silence, so those types are widened. It refuses aloud
//! what its other types can't hold, so a user's choice of those stands.

use super::composite::{Composite, unwrapped};
use crate::model::ColumnKind;

/// A key column can never change, so an integer there starts at its widest.
pub fn scalar_type(kind: &ColumnKind, in_key: bool) -> String {
    let integer = |bits: u8, unsigned| {
        format!("{}Int{}", if unsigned { "U" } else { "" }, if in_key { 64 } else { bits.next_power_of_two().max(8) })
    };
    match *kind {
        ColumnKind::Integer { bytes, unsigned } => integer(bytes * 8, unsigned),
        ColumnKind::Bit { bits } => integer(bits, true),
        ColumnKind::Year => integer(16, true),
        ColumnKind::Decimal { precision, scale } => format!("Decimal({precision}, {scale})"),
        ColumnKind::Float => "Float32".into(),
        ColumnKind::Double => "Float64".into(),
        ColumnKind::Boolean => "Bool".into(),
        ColumnKind::Date => "Date32".into(),
        ColumnKind::DateTime { digits } | ColumnKind::Timestamp { digits } => {
            time_type(if in_key { 6 } else { digits.into() })
        }
        _ => "String".into(),
    }
}

fn time_type(digits: u32) -> String {
    format!("DateTime64({digits}, 'UTC')")
}

#[derive(Clone, Copy)]
enum Scalar {
    Integer {
        bits: u32,
        is_signed: bool,
    },
    Decimal {
        whole: u32,
        scale: u32,
    },
    Float {
        bits: u32,
    },
    Bool,
    Date,
    Time {
        digits: u32,
    },
    String,
    /// It takes only some text.
    Restricted,
    /// It takes any value, and NULL.
    Dynamic,
}

impl Scalar {
    fn parse(text: &str) -> Option<Self> {
        let (name, arguments) = text.split_once('(').unwrap_or((text, ""));
        let argument = |place: usize| arguments.split([',', ')']).nth(place)?.trim().parse::<u32>().ok();
        let family = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let bits = name[family.len()..].parse().ok();
        Some(match family {
            "Int" | "UInt" => Self::Integer { bits: bits?, is_signed: family == "Int" },
            "Decimal" => Self::Decimal { whole: argument(0)?.checked_sub(argument(1)?)?, scale: argument(1)? },
            "Float" => Self::Float { bits: bits? },
            "Bool" => Self::Bool,
            "Date" => Self::Date,
            "DateTime" => Self::Time { digits: argument(0).unwrap_or(0) },
            "String" => Self::String,
            "Enum" | "UUID" | "IPv" | "FixedString" => Self::Restricted,
            "Dynamic" | "Variant" => Self::Dynamic,
            _ => return None,
        })
    }

    /// Of an exact number, how many it may have before the point and after it.
    fn digits(self) -> Option<(u32, u32)> {
        match self {
            Self::Integer { bits, is_signed } => Some((((bits - u32::from(is_signed)) * 30103).div_ceil(100_000), 0)),
            Self::Decimal { whole, scale } => Some((whole, scale)),
            _ => None,
        }
    }
}

/// The narrowest type that holds the values of both, if there is one beside `String`.
fn widened(old: &str, new: &str) -> Option<String> {
    use Scalar::{Bool, Date, Dynamic, Float, Integer, Restricted, Time};
    Some(match (Scalar::parse(old)?, Scalar::parse(new)?) {
        (Scalar::String | Dynamic, _) | (Restricted, Scalar::String) => old.into(),
        (Bool, Bool | Integer { bits: 8, .. }) | (Integer { .. }, Bool) => old.into(),
        (Bool, Integer { .. }) | (Date, Date | Time { .. }) => new.into(),
        (Integer { bits: old_bits, is_signed: was_signed }, Integer { bits, is_signed }) => {
            let either = was_signed || is_signed;
            let room = |bits: u32, is_signed: bool| if either && !is_signed { bits * 2 } else { bits };
            let bits = Some(room(old_bits, was_signed).max(room(bits, is_signed))).filter(|bits| *bits <= 256)?;
            format!("{}Int{bits}", if either { "" } else { "U" })
        }
        (Float { bits: old_bits }, Float { bits }) => format!("Float{}", old_bits.max(bits)),
        (Float { bits }, exact) | (exact, Float { bits }) => {
            match exact.digits().map(|(whole, scale)| whole + scale)? {
                ..=6 => format!("Float{bits}"),
                7..=15 => "Float64".into(),
                _ => return None,
            }
        }
        (Time { digits: old_digits }, Time { digits }) => time_type(old_digits.max(digits)),
        (Time { digits }, Date) => time_type(digits),
        (old, new) => {
            let ((old_whole, old_scale), (whole, scale)) = (old.digits()?, new.digits()?);
            let (whole, scale) = (old_whole.max(whole), old_scale.max(scale));
            (whole + scale <= 76).then(|| format!("Decimal({}, {scale})", whole + scale))?
        }
    })
}

/// The type that a column of type `old` must have to take this kind too. `None` if it would lose its nature.
pub fn fitted(old: &str, kind: &ColumnKind, needs_null: bool) -> Option<String> {
    if let Some(composite) = Composite::of(old) {
        return composite.takes(old, kind).then(|| old.into());
    }
    let plain = unwrapped(old);
    let is_own_text = matches!(Scalar::parse(plain), Some(Scalar::Restricted));
    let widened = widened(plain, &scalar_type(kind, false)).filter(|_| !(is_own_text && kind.is_derived()))?;
    let allows_null = old.contains("Nullable(") || matches!(Scalar::parse(plain), Some(Scalar::Dynamic));
    Some(if widened == plain && (allows_null || !needs_null) {
        old.into()
    } else if widened == plain && old.starts_with("LowCardinality(") {
        format!("LowCardinality(Nullable({plain}))")
    } else if allows_null || needs_null {
        format!("Nullable({widened})")
    } else {
        widened
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_grows_among_numbers_or_dates_and_never_becomes_text() {
        let cases = [
            ("Int64", "Int32", Some("Int64")),
            ("UInt32", "Int16", Some("Int64")),
            ("Int64", "UInt64", Some("Int128")),
            ("UInt256", "Int8", None),
            ("Decimal(12, 2)", "Decimal(8, 4)", Some("Decimal(14, 4)")),
            ("Int32", "Decimal(8, 2)", Some("Decimal(12, 2)")),
            ("Decimal(9, 2)", "UInt64", Some("Decimal(22, 2)")),
            ("Decimal(65, 0)", "Decimal(30, 30)", None),
            ("Int32", "Float32", Some("Float64")),
            ("Float32", "Int16", Some("Float32")),
            ("Float64", "Decimal(20, 4)", None),
            ("Int64", "Float64", None),
            ("DateTime64(3, 'Asia/Shanghai')", "DateTime64(0, 'UTC')", Some("DateTime64(3, 'UTC')")),
            ("DateTime64(3, 'UTC')", "Date32", Some("DateTime64(3, 'UTC')")),
            ("DateTime('UTC')", "Date32", Some("DateTime64(0, 'UTC')")),
            ("Date", "Date32", Some("Date32")),
            ("Float64", "Float32", Some("Float64")),
            ("Bool", "Int8", Some("Bool")),
            ("Int8", "Bool", Some("Int8")),
            ("UUID", "String", Some("UUID")),
            ("String", "Int32", Some("String")),
            ("Int32", "Date32", None),
            ("Int32", "String", None),
            ("Enum8('a' = 1)", "Int8", None),
            ("Ring", "String", None),
        ];
        for (old, new, expected) in cases {
            assert_eq!(widened(old, new).as_deref(), expected, "{old} for {new}");
        }
    }

    #[test]
    fn a_users_type_gains_null_only_where_it_needs_it_and_can_have_it() {
        let (text, set) = (ColumnKind::Text { max_chars: 9 }, ColumnKind::Set { labels: Vec::new() });
        let cases = [
            ("LowCardinality(String)", &text, false, Some("LowCardinality(String)")),
            ("LowCardinality(String)", &text, true, Some("LowCardinality(Nullable(String))")),
            ("Float32", &ColumnKind::Double, false, Some("Float64")),
            ("Dynamic", &text, true, Some("Dynamic")),
            ("Array(String)", &set, true, Some("Array(String)")),
            ("Map(String, String)", &ColumnKind::Json, true, Some("Map(String, String)")),
            ("Array(String)", &text, true, None),
        ];
        for (old, kind, needs_null, expected) in cases {
            assert_eq!(fitted(old, kind, needs_null).as_deref(), expected, "{old}");
        }
    }
}
