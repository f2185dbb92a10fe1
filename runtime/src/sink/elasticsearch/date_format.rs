//! The `format` of a date field: alternatives, each a name or a pattern of Java's. One is chosen to write in.

use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, datetime},
    fmt::{
        strtime::{self, BrokenDownTime},
        temporal::Pieces,
    },
    tz::TimeZone,
};

use crate::{model::ColumnKind, record::render, state::FieldForm};

const DEFAULT: &str = "strict_date_optional_time||epoch_millis";
const START_OF_1970: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
/// Without `strict_`.
const NAMED: [(&str, &str); 11] = [
    ("date", "yyyy-MM-dd"),
    ("year_month_day", "yyyy-MM-dd"),
    ("date_time", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"),
    ("date_time_no_millis", "yyyy-MM-dd'T'HH:mm:ssXXX"),
    ("date_hour_minute", "yyyy-MM-dd'T'HH:mm"),
    ("date_hour_minute_second", "yyyy-MM-dd'T'HH:mm:ss"),
    ("date_hour_minute_second_millis", "yyyy-MM-dd'T'HH:mm:ss.SSS"),
    ("date_hour_minute_second_fraction", "yyyy-MM-dd'T'HH:mm:ss.SSS"),
    ("basic_date", "yyyyMMdd"),
    ("basic_date_time", "yyyyMMdd'T'HHmmss.SSSZ"),
    ("basic_date_time_no_millis", "yyyyMMdd'T'HHmmssZ"),
];

/// `None` if no alternative serves, and `Some(None)` if one takes what records have.
pub fn form(kind: &ColumnKind, format: Option<&str>) -> Option<Option<FieldForm>> {
    // In version 6, an 8 in front chose the patterns that are now the only ones.
    let format = format.unwrap_or(DEFAULT).trim_start_matches('8');
    let alternatives = || format.split("||").map(|name| name.trim().trim_start_matches("strict_"));
    let has = |names: &[&str]| alternatives().any(|name| names.contains(&name));
    let needed = match kind {
        ColumnKind::Date => None,
        ColumnKind::DateTime { digits } | ColumnKind::Timestamp { digits } => Some(*digits),
        ColumnKind::Year => return has(&["yyyy", "uuuu", "year"]).then_some(None),
        // Milliseconds outgrow four bytes within a month.
        ColumnKind::Integer { bytes, .. } => {
            return (has(&["epoch_second"]) || (*bytes == 8 && has(&["epoch_millis"]))).then_some(None);
        }
        _ => return None,
    };
    let takes_a_plain_date = needed.is_none() && has(&["yyyy-MM-dd", "uuuu-MM-dd", "date", "year_month_day"]);
    if takes_a_plain_date || has(&["date_optional_time", "date_optional_time_nanos", "iso8601"]) {
        return Some(None);
    }
    let usable = alternatives().filter_map(translate).filter(|(_, has_time)| *has_time || needed.is_none());
    // Of those that keep most, a pattern before a number, and a plain date for a DATE.
    let best = usable.min_by_key(|(form, has_time)| {
        let lost = needed.unwrap_or(0).saturating_sub(form.digits().unwrap_or(0));
        (lost, matches!(form, FieldForm::Epoch { .. }), *has_time)
    });
    // A pattern that starts as ISO 8601 does and then gets too intricate is left for the server to judge.
    let is_like_iso = |name: &str| translate(name).is_none() && name.replace('[', "").contains("-MM-dd'T'HH:mm");
    best.map(|(form, _)| Some(form)).or_else(|| alternatives().any(is_like_iso).then_some(None))
}

/// Also gives whether it holds the time of day to the second. `None` unless it holds a whole date.
fn translate(format: &str) -> Option<(FieldForm, bool)> {
    match format {
        "epoch_second" => return Some((FieldForm::Epoch { digits: 0 }, true)),
        "epoch_millis" => return Some((FieldForm::Epoch { digits: 3 }, true)),
        _ => {}
    }
    let mut rest = NAMED.iter().find(|(name, _)| *name == format).map_or(format, |(_, pattern)| pattern);
    let (mut pattern, mut units, mut digits) = (String::new(), String::new(), 0);
    while let Some(letter) = rest.chars().next() {
        if letter == '\'' {
            let (literal, after) = rest[1..].split_once('\'')?;
            pattern += &if literal.is_empty() { "'".into() } else { literal.replace('%', "%%") };
            rest = after;
            continue;
        }
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(letter).len());
        rest = after;
        let (unit, directive) = match (letter, run.len()) {
            // What is optional is written.
            ('[' | ']', _) => continue,
            ('y' | 'u', 4) => ('y', "%Y".into()),
            ('M' | 'd' | 'H' | 'm' | 's', width @ (1 | 2)) => {
                let name = ["Mm", "dd", "HH", "mM", "sS"].iter().find_map(|pair| pair.strip_prefix(letter))?;
                (letter, format!("%{}{name}", if width == 1 { "-" } else { "" }))
            }
            ('S', width @ 1..=9) => {
                digits = width as u8;
                ('S', format!("%{width}f"))
            }
            ('X' | 'x', 1 | 2) | ('Z', 1..=3) => ('Z', "%z".into()),
            ('X' | 'x', 3) | ('Z', 5) => ('Z', "%:z".into()),
            _ if letter.is_ascii_alphabetic() => return None,
            _ => {
                pattern += &run.replace('%', "%%");
                continue;
            }
        };
        if units.contains(unit) {
            return None;
        }
        units.push(unit);
        pattern += &directive;
    }
    let has = |wanted: &str| wanted.chars().all(|unit| units.contains(unit));
    has("yMd").then(|| (FieldForm::Date { pattern, digits }, has("Hms")))
}

/// `iso` has an offset or a `Z` if it names an instant. A pattern gets its digits unshifted.
pub fn write(iso: &str, form: &FieldForm, body: &mut Vec<u8>) -> Option<()> {
    let pieces = Pieces::parse(iso).ok()?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
    if let FieldForm::Date { pattern, .. } = form {
        let mut time = BrokenDownTime::from(clock);
        time.set_offset(Some(offset));
        render::text(body, &time.to_string(pattern).ok()?);
    } else {
        let since = clock.duration_since(START_OF_1970) - SignedDuration::from_secs(offset.seconds().into());
        render::integer(body, since.as_nanos().div_euclid(nanos_per_unit(form)?.into()));
    }
    Some(())
}

/// The clock that was written: UTC's for a TIMESTAMP. `zone` is the one that the column's values are in.
pub fn read(text: &str, form: &FieldForm, zone: &TimeZone) -> Option<DateTime> {
    if let FieldForm::Date { pattern, .. } = form {
        let time = strtime::parse(pattern, text).ok()?;
        return Some(time.to_date().ok()?.to_datetime(time.to_time().unwrap_or_default()));
    }
    let units_per_second = 1_000_000_000 / nanos_per_unit(form)?;
    let since = SignedDuration::from_millis(text.parse::<i64>().ok()?.checked_mul(1000 / units_per_second)?);
    // The last day of 9999 is past the last instant that the library has.
    let offset = zone.to_offset(Timestamp::from_duration(since).unwrap_or(Timestamp::MAX));
    START_OF_1970.checked_add(since.checked_add(SignedDuration::from_secs(offset.seconds().into()))?).ok()
}

fn nanos_per_unit(form: &FieldForm) -> Option<i64> {
    Some(if form.digits()? == 0 { 1_000_000_000 } else { 1_000_000 })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECONDS: ColumnKind = ColumnKind::DateTime { digits: 0 };
    const MILLIS: ColumnKind = ColumnKind::DateTime { digits: 3 };
    const COMMON: &str = "yyyy-MM-dd HH:mm:ss||yyyy-MM-dd||epoch_millis";

    #[test]
    fn a_date_is_written_in_the_alternative_that_keeps_most_and_is_read_back() {
        let cases = [
            (SECONDS, COMMON, "2025-01-31T08:05:09+08:00", r#""2025-01-31 08:05:09""#),
            (ColumnKind::Date, "8epoch_millis||yyyy/MM/dd HH:mm:ss||yyyy/MM/dd", "2025-01-31", r#""2025/01/31""#),
            (ColumnKind::Date, "yyyy-MM-dd HH:mm:ss", "0001-01-31", r#""0001-01-31 00:00:00""#),
            (MILLIS, COMMON, "2025-01-31T16:00:00.120+08:00", "1738310400120"),
            (MILLIS, "epoch_millis", "1970-01-01T07:59:59.999+08:00", "-1"),
            (SECONDS, "epoch_second", "9999-12-31T23:59:59+08:00", "253402271999"),
            (MILLIS, "basic_date_time", "2025-01-31T08:05:09.120+08:00", r#""20250131T080509.120+0800""#),
            (SECONDS, "strict_date_time_no_millis", "2025-01-31T08:05:09", r#""2025-01-31T08:05:09+00:00""#),
            (SECONDS, "d.M.uuuu[ 'at 100%' H:mm:ss]", "2025-01-03T08:05:09", r#""3.1.2025 at 100% 8:05:09""#),
            (ColumnKind::Date, "yyyy年MM月dd日", "2025-01-31", r#""2025年01月31日""#),
        ];
        let zone = TimeZone::fixed(jiff::tz::offset(8));
        for (kind, format, iso, expected) in cases {
            let (form, mut body) = (form(&kind, Some(format)).flatten().unwrap(), Vec::new());
            write(iso, &form, &mut body).unwrap();
            assert_eq!(str::from_utf8(&body).unwrap(), expected, "{format}");
            assert_eq!(read(expected.trim_matches('"'), &form, &zone), iso.parse().ok(), "{format}");
        }
    }

    #[test]
    fn a_format_takes_records_as_they_are_or_can_not_serve() {
        for format in [None, Some("yyyy||date_optional_time"), Some("yyyy-MM-dd['T'HH:mm:ss[.SSSSSS][.SSS]]")] {
            assert_eq!(form(&MILLIS, format), Some(None), "{format:?}");
        }
        assert_eq!(form(&ColumnKind::Date, Some(COMMON)), Some(None));
        for format in ["yyyy-MM-dd", "yyyy-MM-dd HH:mm", "HH:mm:ss", "yyyy-MM-dd hh:mm:ss", "week_date", "'", ""] {
            assert_eq!(form(&SECONDS, Some(format)), None, "{format}");
        }
    }
}
