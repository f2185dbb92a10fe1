//! The settings of the session that wrote a row, as far as its virtual columns may depend on them.
//!
//! The binlog holds a virtual column as its writer computed it. A transaction's BEGIN names some of the writer's
//! settings, and any that it does not prove equal to ours is in doubt.

use mysql::{Conn, prelude::Queryable};
use serde::{Deserialize, Serialize};

use super::query::{Query, Variables};
use crate::source::Server;

/// NO_ZERO_IN_DATE and NO_ZERO_DATE.
const NO_ZERO_DATES: u64 = 3 << 23;
const PAD_CHAR_TO_FULL_LENGTH: u64 = 1 << 31;
const TIME_TRUNCATE_FRACTIONAL: u64 = 1 << 32;

/// The settings that a new session has, and that virtual columns may depend on.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Defaults {
    time_zone: String,
    /// What the zone SYSTEM stands for is UTC.
    is_system_utc: bool,
    locale: String,
    /// The modes under which a function of a zero date is NULL.
    pub zero_date_modes: Vec<String>,
}

impl Defaults {
    pub(in crate::source) fn read(connection: &mut Conn) -> mysql::Result<Self> {
        let query = "SELECT @@global.time_zone, @@system_time_zone = 'UTC', @@global.lc_time_names, @@global.sql_mode";
        let (time_zone, is_system_utc, locale, modes): (_, _, _, String) =
            connection.query_first(query)?.unwrap_or_default();
        let zero_date_modes = modes.split(',').filter(|mode| mode.starts_with("NO_ZERO_")).map(String::from).collect();
        Ok(Self { time_zone, is_system_utc, locale, zero_date_modes })
    }

    /// `None` for UTC.
    pub fn local_zone(&self) -> Option<&str> {
        Some(self.time_zone.as_str()).filter(|zone| !self.is_utc(zone.as_bytes()))
    }

    fn is_time_zone(&self, name: &[u8]) -> bool {
        self.local_zone().map_or_else(|| self.is_utc(name), |zone| zone.as_bytes() == name)
    }

    fn is_utc(&self, zone: &[u8]) -> bool {
        matches!(zone, b"+00:00" | b"UTC" | b"Etc/UTC") || (zone == b"SYSTEM" && self.is_system_utc)
    }

    pub fn differences(&self, other: &Self) -> Settings {
        let (time_zone, locale) = (self.local_zone() != other.local_zone(), self.locale != other.locale);
        Settings { time_zone, locale, zero_dates: self.zero_date_modes != other.zero_date_modes, ..Settings::default() }
    }
}

/// A set of a session's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    pub time_zone: bool,
    /// `lc_time_names`.
    pub locale: bool,
    /// The modes that pad CHAR values or cut fractions of a second.
    pub sql_mode: bool,
    /// The modes that matter only to a row with a zero date.
    pub zero_dates: bool,
    /// Those that the binlog never names: `div_precision_increment` and `block_encryption_mode`.
    pub unlogged: bool,
}

impl Settings {
    pub const ALL: Self = Self { time_zone: true, locale: true, sql_mode: true, zero_dates: true, unlogged: true };

    pub fn among(self, other: Self) -> Self {
        Self {
            time_zone: self.time_zone && other.time_zone,
            locale: self.locale && other.locale,
            sql_mode: self.sql_mode && other.sql_mode,
            zero_dates: self.zero_dates && other.zero_dates,
            unlogged: self.unlogged && other.unlogged,
        }
    }

    /// Whether they can matter to the row in these rendered images.
    pub fn bear_on(self, images: [&[u8]; 2]) -> bool {
        let has_zero_date = |image: &&[u8]| memchr::memmem::find(image, b"-00").is_some();
        Self { zero_dates: false, ..self } != Self::default() || (self.zero_dates && images.iter().any(has_zero_date))
    }

    /// Those in which the first statement after this BEGIN may differ from a copy's SELECT.
    pub(super) fn in_doubt(server: &Server, begin: &Query<'_>) -> Self {
        let (Variables { sql_mode, time_zone, has_locale, .. }, defaults) = (begin.variables(), &server.defaults);
        Self {
            time_zone: time_zone.is_none_or(|zone| !defaults.is_time_zone(zone)),
            locale: has_locale || defaults.locale != "en_US",
            sql_mode: sql_mode & (PAD_CHAR_TO_FULL_LENGTH | TIME_TRUNCATE_FRACTIONAL) != 0,
            zero_dates: sql_mode & NO_ZERO_DATES != 0 || !defaults.zero_date_modes.is_empty(),
            unlogged: true,
        }
    }
}
