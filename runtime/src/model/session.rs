//! The settings of a MySQL session that a virtual column's value may depend on.

use serde::{Deserialize, Serialize};

/// The settings that a new session has, and that virtual columns may depend on.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Defaults {
    pub time_zone: String,
    /// What the zone SYSTEM stands for is UTC.
    pub is_system_utc: bool,
    pub locale: String,
    /// The modes under which a function of a zero date is NULL.
    pub zero_date_modes: Vec<String>,
}

impl Defaults {
    /// `None` for UTC.
    pub fn local_zone(&self) -> Option<&str> {
        Some(self.time_zone.as_str()).filter(|zone| !self.is_utc(zone.as_bytes()))
    }

    pub fn is_time_zone(&self, name: &[u8]) -> bool {
        self.local_zone().map_or_else(|| self.is_utc(name), |zone| zone.as_bytes() == name)
    }

    fn is_utc(&self, zone: &[u8]) -> bool {
        matches!(zone, b"+00:00" | b"UTC" | b"Etc/UTC") || (zone == b"SYSTEM" && self.is_system_utc)
    }

    pub fn differences(&self, other: &Self) -> SessionSettings {
        let (time_zone, locale) = (self.local_zone() != other.local_zone(), self.locale != other.locale);
        SessionSettings {
            time_zone,
            locale,
            zero_dates: self.zero_date_modes != other.zero_date_modes,
            ..SessionSettings::default()
        }
    }
}

/// A set of a session's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SessionSettings {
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

impl SessionSettings {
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

    pub fn with(self, other: Self) -> Self {
        Self {
            time_zone: self.time_zone || other.time_zone,
            locale: self.locale || other.locale,
            sql_mode: self.sql_mode || other.sql_mode,
            zero_dates: self.zero_dates || other.zero_dates,
            unlogged: self.unlogged || other.unlogged,
        }
    }

    /// Whether they can matter to the row in these rendered images.
    pub fn bear_on(self, images: [&[u8]; 2]) -> bool {
        let has_zero_date = |image: &&[u8]| memchr::memmem::find(image, b"-00").is_some();
        Self { zero_dates: false, ..self } != Self::default() || (self.zero_dates && images.iter().any(has_zero_date))
    }
}
