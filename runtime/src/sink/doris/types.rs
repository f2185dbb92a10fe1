//! The Doris type for each kind of column, and how a type grows.

use std::fmt;

use crate::model::ColumnKind;

const MAX_VARCHAR_BYTES: u64 = 65_533;
const MAX_DECIMAL_DIGITS: u8 = 38;
/// Room for any number or date as text.
const SCALAR_BYTES: u64 = 80;
const INTEGERS: [(&str, u8); 5] = [("TINYINT", 1), ("SMALLINT", 2), ("INT", 4), ("BIGINT", 8), ("LARGEINT", 16)];

#[derive(Clone, Debug, PartialEq)]
pub enum DorisType {
    /// Signed, of so many bytes.
    Integer(u8),
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Date,
    DateTime(u8),
    /// Of so many bytes.
    Varchar(u64),
    String,
    Boolean,
    Json,
    /// One that a person chose, and that a strict load will judge.
    Other(String),
}

impl DorisType {
    pub fn of(kind: &ColumnKind) -> Self {
        let bits = |bits: u8| Self::Integer(bits.div_ceil(8).next_power_of_two());
        let bytes = |bytes: u64| if bytes > MAX_VARCHAR_BYTES { Self::String } else { Self::Varchar(bytes.max(1)) };
        let chars = |label: &String| label.chars().count() as u64;
        match kind {
            ColumnKind::Integer { bytes, unsigned } => bits(bytes * 8 + u8::from(*unsigned)),
            ColumnKind::Bit { bits: count } => bits(count + 1),
            ColumnKind::Year => Self::Integer(2),
            ColumnKind::Decimal { precision, scale } => Self::decimal(precision - scale, *scale),
            ColumnKind::Float => Self::Float,
            ColumnKind::Double => Self::Double,
            ColumnKind::Text { max_chars } => bytes(max_chars.saturating_mul(4)),
            ColumnKind::Binary { max_bytes } => bytes(max_bytes.div_ceil(3).saturating_mul(4)),
            ColumnKind::Enum { labels } => bytes(labels.iter().map(chars).max().unwrap_or(0) * 4),
            ColumnKind::Set { labels } => bytes(labels.iter().map(|label| chars(label) * 4 + 1).sum()),
            ColumnKind::Date => Self::Date,
            ColumnKind::DateTime { digits } | ColumnKind::Timestamp { digits } => Self::DateTime(*digits),
            ColumnKind::Time { .. } => bytes("-838:59:59.000000".len() as u64),
            // Doris's own JSON type rounds long decimals and refuses long keys.
            ColumnKind::Json | ColumnKind::Geometry | ColumnKind::Vector => Self::String,
            ColumnKind::Boolean => Self::Boolean,
            ColumnKind::JsonValue | ColumnKind::List { .. } | ColumnKind::Point | ColumnKind::Children { .. } => {
                Self::Json
            }
        }
    }

    /// Doris can never change a key column, so it starts as wide as it may have to become.
    pub fn as_key(&self) -> Self {
        match *self {
            Self::Integer(bytes) => Self::Integer(bytes.max(8)),
            Self::Float | Self::Double | Self::Varchar(_) | Self::String | Self::Json => {
                Self::Varchar(MAX_VARCHAR_BYTES)
            }
            Self::DateTime(_) => Self::DateTime(6),
            ref other => other.clone(),
        }
    }

    /// Whether a key column of this type keeps all values of `wanted` apart. A strict load refuses text that is too long.
    pub fn holds_key(&self, wanted: &Self) -> bool {
        matches!(self, Self::Varchar(_)) || self.widened_for(wanted).as_ref() == Some(self)
    }

    fn decimal(whole: u8, scale: u8) -> Self {
        let precision = whole + scale;
        if precision > MAX_DECIMAL_DIGITS { Self::Varchar(SCALAR_BYTES) } else { Self::Decimal { precision, scale } }
    }

    /// Reads the `DorisType` that `DESC` shows, in any version's spelling.
    pub fn parse(text: &str) -> Self {
        let upper = text.to_uppercase();
        let mut parts = upper.split(['(', ',', ')']).map(str::trim);
        let name = parts.next().unwrap_or_default();
        let sizes: Vec<u64> = parts.filter_map(|size| size.parse().ok()).collect();
        if let Some((_, bytes)) = INTEGERS.iter().find(|(integer, _)| *integer == name) {
            return Self::Integer(*bytes);
        }
        match (name, sizes.as_slice()) {
            ("DECIMAL" | "DECIMALV3", &[precision, scale]) if scale <= precision && precision <= 76 => {
                Self::Decimal { precision: precision as u8, scale: scale as u8 }
            }
            ("FLOAT", _) => Self::Float,
            ("DOUBLE", _) => Self::Double,
            ("DATE" | "DATEV2", _) => Self::Date,
            ("DATETIME" | "DATETIMEV2", sizes) => Self::DateTime(sizes.first().map_or(0, |digits| *digits as u8)),
            ("CHAR" | "VARCHAR", &[bytes]) => Self::Varchar(bytes),
            ("VARCHAR", []) => Self::Varchar(MAX_VARCHAR_BYTES),
            ("STRING" | "TEXT", _) => Self::String,
            ("BOOLEAN", _) => Self::Boolean,
            ("JSON" | "JSONB", _) => Self::Json,
            _ => Self::Other(text.to_owned()),
        }
    }

    /// The narrowest type that this one can become and that also holds every value of `wanted` exactly.
    pub fn widened_for(&self, wanted: &Self) -> Option<Self> {
        use DorisType::*;
        Some(match (self, wanted) {
            // Doris changes neither into anything that we could want.
            (_, Other(_)) | (Boolean | Json, _) | (Integer(_) | Decimal { .. }, Boolean) => self.clone(),
            (String, Json) => Json,
            // A SET's text is no JSON, so Doris could not convert the rows that it has.
            (Varchar(_), Json) => Varchar(MAX_VARCHAR_BYTES),
            (String | Other(_), _) | (Double, Float | Double | Integer(..=4)) | (DateTime(_), Date) => self.clone(),
            (Integer(old), Integer(new)) => Integer(*old.max(new)),
            (Float, Float | Double) | (Date, Date | DateTime(_)) => wanted.clone(),
            (DateTime(old), DateTime(new)) => DateTime(*old.max(new)),
            (&Decimal { precision, scale }, &Decimal { precision: new_precision, scale: new_scale }) => {
                match ((precision - scale).max(new_precision - new_scale), scale.max(new_scale)) {
                    widened if widened == (precision - scale, scale) => self.clone(),
                    (whole, scale) => Self::decimal(whole, scale),
                }
            }
            (Decimal { .. }, &Integer(bytes)) => {
                let digits = (1u128 << (bytes.min(9) * 8 - 1)).ilog10() as u8 + 1;
                return self.widened_for(&Decimal { precision: digits, scale: 0 });
            }
            (Varchar(old), Varchar(new)) => Varchar(*old.max(new)),
            (Varchar(_) | Integer(_) | Decimal { .. } | Float | Double, String) => String,
            (Integer(_) | Decimal { .. } | Float | Double, Varchar(bytes)) => Varchar(SCALAR_BYTES.max(*bytes)),
            (Varchar(bytes), _) => Varchar(SCALAR_BYTES.max(*bytes)),
            _ => return None,
        })
    }
}

impl fmt::Display for DorisType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(size) => {
                f.write_str(INTEGERS.iter().find(|(_, bytes)| bytes >= size).unwrap_or(&INTEGERS[4]).0)
            }
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Date => f.write_str("DATE"),
            Self::DateTime(digits) => write!(f, "DATETIME({digits})"),
            Self::Varchar(bytes) => write!(f, "VARCHAR({bytes})"),
            Self::String => f.write_str("STRING"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Json => f.write_str("JSON"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_holds_the_largest_value_of_its_column() {
        let cases = [
            (ColumnKind::Integer { bytes: 1, unsigned: true }, "SMALLINT"),
            (ColumnKind::Integer { bytes: 3, unsigned: true }, "INT"),
            (ColumnKind::Integer { bytes: 8, unsigned: true }, "LARGEINT"),
            (ColumnKind::Bit { bits: 8 }, "SMALLINT"),
            (ColumnKind::Decimal { precision: 65, scale: 30 }, "VARCHAR(80)"),
            (ColumnKind::Text { max_chars: 4 }, "VARCHAR(16)"),
            (ColumnKind::Text { max_chars: 16_384 }, "STRING"),
            (ColumnKind::Binary { max_bytes: 4 }, "VARCHAR(8)"),
        ];
        for (kind, expected) in cases {
            assert_eq!(DorisType::of(&kind).to_string(), expected);
        }
    }

    #[test]
    fn a_column_grows_and_never_shrinks() {
        let cases = [
            ("int(11)", "BIGINT", Some("BIGINT")),
            ("largeint", "INT", Some("LARGEINT")),
            ("decimalv3(12, 2)", "DECIMAL(8,4)", Some("DECIMAL(14,4)")),
            ("decimal(38,0)", "DECIMAL(4,2)", Some("VARCHAR(80)")),
            ("decimal(4,2)", "INT", Some("DECIMAL(12,2)")),
            ("varchar(40)", "VARCHAR(8)", Some("VARCHAR(40)")),
            ("datev2", "DATETIME(3)", Some("DATETIME(3)")),
            ("text", "DATE", Some("STRING")),
            ("tinyint", "BOOLEAN", Some("TINYINT")),
            ("text", "JSON", Some("JSON")),
            ("varchar(9)", "JSON", Some("VARCHAR(65533)")),
            ("jsonb", "STRING", Some("JSON")),
            ("date", "INT", None),
            ("int", "DECIMAL(12,2)", None),
        ];
        for (old, wanted, expected) in cases {
            let widened =
                DorisType::parse(old).widened_for(&DorisType::parse(wanted)).map(|widened| widened.to_string());
            assert_eq!(widened.as_deref(), expected, "{old} for {wanted}");
        }
    }
}
