//! Doris's column types, and which text each accepts.

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::Offset,
};

use super::{Refusal, printing};

/// Not UTC, so that a load that forgets its `timezone` header shows.
pub const CLUSTER_ZONE: Offset = Offset::constant(8);
pub const MOST_STRING_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Boolean,
    /// With so many bits.
    Integer(u32),
    Float,
    Double,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Date,
    /// With so many fractional digits.
    DateTime(usize),
    /// Lengths count bytes.
    Char(usize),
    Varchar(usize),
    String,
    Json,
    /// An array of STRING, or of VARCHAR with so many bytes. Other arrays are not modelled.
    Texts(Option<usize>),
}

/// Cells of one column compare as Doris compares them, floating point aside.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Null,
    Integer(i128),
    Decimal {
        units: i128,
        scale: u32,
    },
    /// The shortest digits that read back the same.
    Floating(String),
    Text(String),
}

impl Type {
    /// As error messages name it.
    pub fn primitive_name(self) -> &'static str {
        match self {
            Self::Boolean => "BOOLEAN",
            Self::Integer(8) => "TINYINT",
            Self::Integer(16) => "SMALLINT",
            Self::Integer(32) => "INT",
            Self::Integer(64) => "BIGINT",
            Self::Integer(_) => "LARGEINT",
            Self::Float => "FLOAT",
            Self::Double => "DOUBLE",
            Self::Decimal { precision: ..=9, .. } => "DECIMAL32",
            Self::Decimal { precision: ..=18, .. } => "DECIMAL64",
            Self::Decimal { .. } => "DECIMAL128",
            Self::Date => "DATEV2",
            Self::DateTime(_) => "DATETIMEV2",
            Self::Char(_) => "CHAR",
            Self::Varchar(_) => "VARCHAR",
            Self::String => "STRING",
            Self::Json => "JSON",
            Self::Texts(_) => "ARRAY",
        }
    }

    /// As DESC shows it.
    pub fn sql(self) -> String {
        match self {
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Self::Date => "date".to_owned(),
            Self::DateTime(0) => "datetime".to_owned(),
            Self::DateTime(digits) => format!("datetime({digits})"),
            Self::Char(bytes) => format!("char({bytes})"),
            Self::Varchar(bytes) => format!("varchar({bytes})"),
            Self::String => "text".to_owned(),
            Self::Texts(bytes) => format!("array<{}>", bytes.map_or(Self::String, Self::Varchar).sql()),
            other => other.primitive_name().to_lowercase(),
        }
    }

    /// A time with an offset is moved to `zone`; one without is kept as it is.
    pub fn convert(self, text: &str, zone: Offset) -> Result<Cell, Refusal> {
        let fitting = |bytes: usize| match text.len() {
            length if length <= bytes => Ok(Cell::Text(text.to_owned())),
            length => Err(format!(
                "the length of input is too long than schema. first 32 bytes of input str: [{text:.32}] \
                 schema length: {bytes}; actual length: {length}; "
            )),
        };
        let cell = match self {
            Self::Char(bytes) | Self::Varchar(bytes) => return fitting(bytes),
            // A load checks the length, against a setting.
            Self::String => return fitting(usize::MAX),
            Self::Json => printing::json(text).map(Cell::Text),
            Self::Texts(bytes) => printing::texts(text, bytes).map(Cell::Text),
            Self::Boolean => match text {
                "0" | "false" => Some(Cell::Integer(0)),
                "1" | "true" => Some(Cell::Integer(1)),
                _ => None,
            },
            Self::Integer(bits) => {
                text.parse().ok().filter(|n: &i128| matches!(n >> (bits - 1), 0 | -1)).map(Cell::Integer)
            }
            Self::Float => text.parse().ok().filter(|number: &f32| number.is_finite()).map(floating),
            Self::Double => text.parse().ok().filter(|number: &f64| number.is_finite()).map(floating),
            Self::Decimal { precision, scale } => decimal(text, precision, scale),
            Self::Date => text.parse().ok().map(|date: Date| Cell::Text(date.to_string())),
            Self::DateTime(digits) => {
                date_time(text, zone).map(|time| Cell::Text(format!("{time:.digits$}").replace('T', " ")))
            }
        };
        cell.ok_or_else(|| format!("it is no {}", self.primitive_name()))
    }
}

fn floating(number: impl std::fmt::LowerExp) -> Cell {
    Cell::Floating(printing::shortest(number))
}

/// Digits past the scale are rounded away without complaint, even in strict mode.
fn decimal(text: &str, precision: u32, scale: u32) -> Option<Cell> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if text.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let width = scale as usize;
    let mut units: i128 = format!("{whole}{fraction:0<width$.width$}").parse().ok()?;
    if fraction.as_bytes().get(width).is_some_and(|digit| *digit >= b'5') {
        units += if whole.starts_with('-') { -1 } else { 1 };
    }
    (units.unsigned_abs() < 10u128.pow(precision)).then_some(Cell::Decimal { units, scale })
}

fn date_time(text: &str, zone: Offset) -> Option<DateTime> {
    match text.strip_suffix('Z') {
        Some(_) => text.parse().ok().map(|instant: Timestamp| zone.to_datetime(instant)),
        None => text.parse().ok(),
    }
}

impl Cell {
    /// As SQL prints it; `None` for NULL.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Integer(units) | Self::Decimal { units, scale: 0 } => Some(units.to_string()),
            Self::Decimal { units, scale } => {
                let (sign, one, width) = (if *units < 0 { "-" } else { "" }, 10u128.pow(*scale), *scale as usize);
                Some(format!("{sign}{}.{:0width$}", units.unsigned_abs() / one, units.unsigned_abs() % one))
            }
            Self::Floating(text) | Self::Text(text) => Some(text.clone()),
        }
    }
}
