//! Dates and times as stored. Each function takes exactly the bytes that its type's width gives.

use super::little_endian;
use crate::record::render::{Clock, Date, big_endian};

pub fn date(stored: &[u8]) -> Date {
    let packed = little_endian(stored) as u32;
    Date { year: packed >> 9, month: packed >> 5 & 15, day: packed & 31 }
}

pub fn date_time(stored: &[u8]) -> (Date, Clock) {
    unpack_date_time(packed(stored, 5).unsigned_abs())
}

/// Whether it is negative, and its size.
pub fn time(stored: &[u8]) -> (bool, Clock) {
    unpack_time(packed(stored, 3))
}

/// In UTC. Second 0 is MySQL's zero value, not 1970.
pub fn timestamp(stored: &[u8]) -> (Date, Clock) {
    let (seconds, fraction) = stored.split_at(4);
    let (seconds, micros) = (big_endian(seconds) as u32, micros(big_endian(fraction), fraction.len()) as u32);
    let clock = Clock { hours: seconds / 3600 % 24, minutes: seconds / 60 % 60, seconds: seconds % 60, micros };
    match jiff::Timestamp::from_second(seconds.into()) {
        // MariaDB also has the instants within the first second.
        Ok(instant) if seconds > 0 || micros > 0 => {
            let day = jiff::tz::Offset::UTC.to_datetime(instant);
            (Date { year: day.year() as u32, month: day.month() as u32, day: day.day() as u32 }, clock)
        }
        _ => (Date::default(), clock),
    }
}

/// From the decimal digits YYYYMMDDhhmmss.
pub fn old_date_time(stored: &[u8]) -> (Date, Clock) {
    let (day, clock) = ((little_endian(stored) / 1_000_000) as u32, little_endian(stored) % 1_000_000);
    (Date { year: day / 10_000 % 10_000, month: day / 100 % 100, day: day % 100 }, old_clock(clock))
}

/// From the decimal digits hhmmss.
pub fn old_clock(digits: u64) -> Clock {
    let digits = digits as u32;
    Clock { hours: digits / 10_000, minutes: digits / 100 % 100, seconds: digits % 100, micros: 0 }
}

/// From MySQL's in-memory form, which JSON stores too: 24 bits of microseconds below the other fields.
pub fn unpack_date_time(packed: u64) -> (Date, Clock) {
    let (months, whole) = ((packed >> 46) as u32, packed >> 24);
    let date = Date { year: months / 13, month: months % 13, day: (whole >> 17 & 31) as u32 };
    (date, unpack_time((packed & ((1 << 41) - 1)) as i64).1)
}

pub fn unpack_time(packed: i64) -> (bool, Clock) {
    let (whole, micros) = ((packed.unsigned_abs() >> 24) as u32, packed.unsigned_abs() as u32 & 0xff_ffff);
    (packed < 0, Clock { hours: whole >> 12 & 1023, minutes: whole >> 6 & 63, seconds: whole & 63, micros })
}

/// The whole part and the fraction are stored as one number, offset so that negative values sort first.
fn packed(stored: &[u8], whole_bytes: usize) -> i64 {
    let fraction_bytes = stored.len() - whole_bytes;
    let value = i128::from(big_endian(stored)) - (1 << (stored.len() * 8 - 1));
    let (size, fraction_bits) = (value.unsigned_abs() as u64, fraction_bytes * 8);
    let packed = (size >> fraction_bits << 24 | micros(size & ((1 << fraction_bits) - 1), fraction_bytes)) as i64;
    if value < 0 { packed.wrapping_neg() } else { packed }
}

/// Each byte of a fraction holds two digits.
fn micros(fraction: u64, bytes: usize) -> u64 {
    fraction * [0, 10_000, 100, 1][bytes]
}
