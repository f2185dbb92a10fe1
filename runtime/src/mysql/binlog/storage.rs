//! Each column type's layout in a row image, from its code and metadata in a table map.

use super::{Bytes, Malformed, decimal};
use crate::mysql::dialect::MapStyle;

/// How a value is laid out in a row image. `Chars` is CHAR, VARCHAR and their binary twins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Integer {
        bytes: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Year,
    Bit {
        bits: u8,
    },
    Date,
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    Time {
        digits: u8,
    },
    /// The forms from before MySQL 5.6.4, which have no fractions.
    OldDateTime,
    OldTimestamp,
    OldTime,
    Enum {
        bytes: u8,
    },
    Set {
        bytes: u8,
    },
    Chars {
        max_bytes: u16,
        padded: bool,
    },
    Blob {
        length_bytes: u8,
    },
    Json {
        length_bytes: u8,
    },
    Geometry {
        length_bytes: u8,
    },
    Vector {
        length_bytes: u8,
    },
    /// MariaDB's COMPRESSED columns, which can be stepped over but not read.
    Compressed {
        length_bytes: u8,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Width {
    Fixed(u8),
    /// The value follows its length, which takes this many bytes.
    Counted(u8),
}

impl Storage {
    pub(super) fn read(code: u8, metadata: &mut Bytes<'_>) -> Result<Self, Malformed> {
        let mut within = |most: u8| {
            metadata.byte().ok().filter(|value| *value <= most).ok_or(Malformed("a column's size is not valid"))
        };
        Ok(match code {
            1 | 2 => Self::Integer { bytes: code },
            9 => Self::Integer { bytes: 3 },
            3 => Self::Integer { bytes: 4 },
            8 => Self::Integer { bytes: 8 },
            4 => within(4).map(|_| Self::Float)?,
            5 => within(8).map(|_| Self::Double)?,
            246 => within(65).and_then(|precision| Ok(Self::Decimal { precision, scale: within(precision)? }))?,
            13 => Self::Year,
            16 => Self::Bit { bits: within(7)? + within(8)? * 8 },
            10 | 14 => Self::Date,
            17 => Self::Timestamp { digits: within(6)? },
            18 => Self::DateTime { digits: within(6)? },
            19 => Self::Time { digits: within(6)? },
            7 => Self::OldTimestamp,
            12 => Self::OldDateTime,
            11 => Self::OldTime,
            140 => Self::Compressed { length_bytes: within(4)? },
            141 => Self::Compressed { length_bytes: if metadata.number(2)? > 255 { 2 } else { 1 } },
            15 => Self::Chars { max_bytes: metadata.number(2)? as u16, padded: false },
            254 => match metadata.byte()? {
                247 => Self::Enum { bytes: metadata.byte()?.min(8) },
                248 => Self::Set { bytes: metadata.byte()?.min(8) },
                // Two bits of the type, inverted, are the high bits of the length.
                high => {
                    Self::Chars { max_bytes: u16::from(!high & 0x30) << 4 | u16::from(metadata.byte()?), padded: true }
                }
            },
            252 => Self::Blob { length_bytes: within(4)? },
            245 => Self::Json { length_bytes: within(4)? },
            255 => Self::Geometry { length_bytes: within(4)? },
            242 => Self::Vector { length_bytes: within(4)? },
            _ => return Err(Malformed("a column has a type that this release does not know")),
        })
    }

    pub fn width(self) -> Width {
        match self {
            Self::Integer { bytes } | Self::Enum { bytes } | Self::Set { bytes } => Width::Fixed(bytes),
            Self::Float | Self::OldTimestamp => Width::Fixed(4),
            Self::Double | Self::OldDateTime => Width::Fixed(8),
            Self::Decimal { precision, scale } => Width::Fixed(decimal::size(precision, scale)),
            Self::Year => Width::Fixed(1),
            Self::Bit { bits } => Width::Fixed(bits.div_ceil(8)),
            Self::Date | Self::OldTime => Width::Fixed(3),
            Self::DateTime { digits } => Width::Fixed(5 + digits.div_ceil(2)),
            Self::Timestamp { digits } => Width::Fixed(4 + digits.div_ceil(2)),
            Self::Time { digits } => Width::Fixed(3 + digits.div_ceil(2)),
            Self::Chars { max_bytes, .. } => Width::Counted(if max_bytes > 255 { 2 } else { 1 }),
            Self::Blob { length_bytes }
            | Self::Json { length_bytes }
            | Self::Geometry { length_bytes }
            | Self::Compressed { length_bytes }
            | Self::Vector { length_bytes } => Width::Counted(length_bytes),
        }
    }

    pub(super) fn has_sign(self, style: MapStyle) -> bool {
        matches!(self, Self::Integer { .. } | Self::Float | Self::Double | Self::Decimal { .. })
            || (self == Self::Year && !style.years_lack_signs)
    }

    pub(super) fn has_charset(self, style: MapStyle) -> bool {
        matches!(self, Self::Chars { .. } | Self::Blob { .. } | Self::Vector { .. } | Self::Compressed { .. })
            || (matches!(self, Self::Geometry { .. }) && style.geometries_have_charsets)
    }

    /// Whether MariaDB keeps a UUID or an address so.
    pub(super) fn may_be_packed_text(self) -> bool {
        matches!(self, Self::Chars { max_bytes: 4 | 16, padded: true })
    }

    pub(super) fn is_old_time(self) -> bool {
        matches!(self, Self::OldDateTime | Self::OldTimestamp | Self::OldTime)
    }

    pub(super) fn has_labels(self) -> bool {
        matches!(self, Self::Enum { .. } | Self::Set { .. })
    }
}
