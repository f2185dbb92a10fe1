//! Exact sets of GTIDs. One of MySQL's may have holes, and its numbers say nothing about order. One of MariaDB's is the
//! last transaction of each server in each domain, and stands for those before it too.

use std::{collections::BTreeMap, fmt, ops::RangeInclusive, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::domains::{DomainGtid, Domains};

/// The server that a transaction began on, and its tag, which is empty if it has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    server: Uuid,
    tag: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "GtidSet", into = "String")]
pub struct Gtid(Form);

#[derive(Clone, Debug, PartialEq)]
enum Form {
    InSeries(Series, u64),
    InDomain(DomainGtid),
}

impl From<DomainGtid> for Gtid {
    fn from(gtid: DomainGtid) -> Self {
        Self(Form::InDomain(gtid))
    }
}

impl Gtid {
    pub fn new(server: [u8; 16], tag: &str, number: u64) -> Self {
        Self(Form::InSeries(Series { server: Uuid::from_bytes(server), tag: tag.to_owned() }, number))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct GtidSet {
    /// Each series' intervals are sorted, and neither overlap nor touch.
    intervals: BTreeMap<Series, Vec<RangeInclusive<u64>>>,
    pub domains: Domains,
}

#[derive(Debug, thiserror::Error)]
#[error("not a GTID set like 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-23, or 0-1-23 on MariaDB")]
pub struct InvalidGtidSet;

impl GtidSet {
    pub fn add(&mut self, gtid: &Gtid) {
        match &gtid.0 {
            Form::InSeries(series, number) => self.add_interval(series, *number..=*number),
            Form::InDomain(gtid) => self.domains.add(*gtid),
        }
    }

    pub fn extend(&mut self, other: &Self) {
        other.domains.iter().for_each(|gtid| self.domains.add(gtid));
        for (series, intervals) in &other.intervals {
            intervals.iter().for_each(|interval| self.add_interval(series, interval.clone()));
        }
    }

    fn add_interval(&mut self, series: &Series, new: RangeInclusive<u64>) {
        let Some(intervals) = self.intervals.get_mut(series) else {
            self.intervals.insert(series.clone(), vec![new]);
            return;
        };
        let first = intervals.partition_point(|old| old.end().saturating_add(1) < *new.start());
        let end = intervals.partition_point(|old| *old.start() <= new.end().saturating_add(1));
        let joined = intervals[first..end].iter().fold(new, |a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
        intervals.splice(first..end, [joined]);
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.domains.iter().all(|gtid| self.domains.has(gtid))
            && other.intervals.iter().all(|(series, wanted)| {
                let held = self.intervals.get(series).map_or(&[][..], Vec::as_slice);
                wanted.iter().all(|wanted| {
                    let candidate = held.get(held.partition_point(|held| held.end() < wanted.start()));
                    candidate.is_some_and(|held| held.start() <= wanted.start() && wanted.end() <= held.end())
                })
            })
    }

    pub fn has(&self, gtid: &Gtid) -> bool {
        match &gtid.0 {
            Form::InSeries(series, number) => {
                self.intervals.get(series).is_some_and(|held| held.iter().any(|interval| interval.contains(number)))
            }
            Form::InDomain(gtid) => self.domains.has(*gtid),
        }
    }

    /// In a domain, those after it go too.
    pub fn remove(&mut self, gtid: &Gtid) {
        let (series, number) = match &gtid.0 {
            Form::InSeries(series, number) => (series, number),
            Form::InDomain(gtid) => {
                return self.domains.add(DomainGtid { number: gtid.number.saturating_sub(1), ..*gtid });
            }
        };
        for interval in self.intervals.remove(series).unwrap_or_default() {
            let (first, last) = interval.into_inner();
            let parts = [first..=last.min(number - 1), first.max(number + 1)..=last];
            parts.into_iter().filter(|part| !part.is_empty()).for_each(|part| self.add_interval(series, part));
        }
    }

    /// A domain counts as one series.
    pub fn last_of_each_series(&self) -> impl Iterator<Item = Gtid> {
        let last = self
            .intervals
            .iter()
            .filter_map(|(series, held)| Some(Form::InSeries(series.clone(), *held.last()?.end())));
        last.map(Gtid).chain(self.domains.last_of_each().map(Gtid::from))
    }

    pub fn is_empty(&self) -> bool {
        self.intervals.is_empty() && self.domains.is_empty()
    }

    pub fn add_series(&mut self, server: [u8; 16], tag: &str, intervals: impl Iterator<Item = RangeInclusive<u64>>) {
        let series = Series { server: Uuid::from_bytes(server), tag: tag.to_owned() };
        intervals.for_each(|interval| self.add_interval(&series, interval));
    }

    /// Each server and tag, with the numbers that the set has of it.
    pub fn series(&self) -> impl Iterator<Item = ([u8; 16], &str, &[RangeInclusive<u64>])> {
        self.intervals
            .iter()
            .map(|(series, intervals)| (series.server.into_bytes(), series.tag.as_str(), &intervals[..]))
    }
}

impl FromStr for GtidSet {
    type Err = InvalidGtidSet;

    /// Takes the server's own form, in which a tag holds for the intervals after it: `uuid:1-9:ops:1,uuid:4`.
    fn from_str(text: &str) -> Result<Self, InvalidGtidSet> {
        let mut set = Self::default();
        for group in text.split(',').map(str::trim).filter(|group| !group.is_empty()) {
            let Some((server, parts)) = group.split_once(':') else {
                set.domains.add(DomainGtid::parse(group).ok_or(InvalidGtidSet)?);
                continue;
            };
            let mut series = Series { server: server.trim().parse().map_err(|_| InvalidGtidSet)?, tag: String::new() };
            for part in parts.split(':').map(str::trim) {
                if part.starts_with(|first: char| first.is_ascii_digit()) {
                    set.add_interval(&series, parse_interval(part).ok_or(InvalidGtidSet)?);
                } else if (1..=32).contains(&part.len())
                    && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                {
                    series.tag = part.to_ascii_lowercase();
                } else {
                    return Err(InvalidGtidSet);
                }
            }
        }
        if set.intervals.is_empty() || set.domains.is_empty() { Ok(set) } else { Err(InvalidGtidSet) }
    }
}

fn parse_interval(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (0 < first && first <= last && last < i64::MAX as u64).then_some(first..=last)
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.server, if self.tag.is_empty() { "" } else { ":" }, self.tag)
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::InSeries(series, number) => write!(f, "{series}:{number}"),
            Form::InDomain(gtid) => gtid.fmt(f),
        }
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (series, intervals)) in self.intervals.iter().enumerate() {
            write!(f, "{}{series}", if index > 0 { "," } else { "" })?;
            for interval in intervals {
                match (interval.start(), interval.end()) {
                    (first, last) if first == last => write!(f, ":{first}")?,
                    (first, last) => write!(f, ":{first}-{last}")?,
                }
            }
        }
        self.domains.fmt(f)
    }
}

impl TryFrom<String> for GtidSet {
    type Error = InvalidGtidSet;

    fn try_from(text: String) -> Result<Self, InvalidGtidSet> {
        text.parse()
    }
}

impl TryFrom<GtidSet> for Gtid {
    type Error = InvalidGtidSet;

    fn try_from(set: GtidSet) -> Result<Self, InvalidGtidSet> {
        set.last_of_each_series().next().ok_or(InvalidGtidSet)
    }
}

impl From<Gtid> for String {
    fn from(gtid: Gtid) -> Self {
        gtid.to_string()
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const U: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(intervals: &str) -> GtidSet {
        format!("{U}:{intervals}").parse().unwrap()
    }

    #[test]
    fn holes_and_tags_are_kept() {
        let parsed: GtidSet = format!("{U}:5:1-2:Ops:1,\n {U}:6-9").parse().unwrap();
        assert_eq!(parsed.to_string(), format!("{U}:1-2:5-9,{U}:ops:1"));
        assert!(parsed.contains(&set("2:6-8:ops:1")));
        assert!(!parsed.contains(&set("2-5")));
        assert!(!parsed.contains(&set("ops:2")));
    }

    #[test]
    fn one_gtid_is_stored_as_text_and_taken_out_of_a_set() {
        let gtid = |text: &str| serde_json::from_value::<Gtid>(format!("{U}:{text}").into()).unwrap();
        assert_eq!(serde_json::to_value(gtid("ops:7")).unwrap(), format!("{U}:ops:7"));
        let mut held = set("1-5:9:ops:1");
        ["1", "3", "7", "9", "ops:1"].into_iter().for_each(|text| held.remove(&gtid(text)));
        assert_eq!(held, set("2:4-5"));
        assert!(held.has(&gtid("4")) && !held.has(&gtid("3")));
        assert_eq!(Vec::from_iter(held.last_of_each_series()), [gtid("5")]);
    }

    #[test]
    fn a_domain_keeps_each_servers_last_number_and_which_server_wrote_last() {
        let parse = |text: &str| text.parse::<GtidSet>().unwrap();
        // Outside strict mode, a domain's numbers may fall from one server to the next.
        let mut held = parse("7-1-3, 0-1-100,0-2-105");
        held.add(&serde_json::from_value("0-1-101".into()).unwrap());
        assert_eq!(held.to_string(), "0-2-105,0-1-101,7-1-3");
        assert_eq!(Vec::from_iter(held.last_of_each_series().map(String::from)), ["0-1-101", "7-1-3"]);
        assert!(held.contains(&parse("0-1-7,0-2-105")));
        for beyond in ["0-1-102", "0-3-1", "1-1-1", &format!("{U}:1")] {
            assert!(!held.contains(&parse(beyond)), "{beyond}");
        }
        for malformed in ["0-1", "0-1-2-3", "0-1-x", "2025-01-31", "4294967296-1-1", &format!("0-1-2,{U}:1")] {
            assert!(malformed.parse::<GtidSet>().is_err(), "{malformed}");
        }
    }

    #[test]
    fn malformed_sets_are_refused() {
        for intervals in ["", "0", "5-2", "1-", "1::2", "no-dash:1", "99999999999999999999", "1';"] {
            assert!(format!("{U}:{intervals}").parse::<GtidSet>().is_err(), "{intervals}");
        }
        assert!("binlog.000001:4".parse::<GtidSet>().is_err());
    }

    #[test]
    fn adding_in_any_order_gives_exactly_the_numbers_added() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut built, mut added) = (GtidSet::default(), BTreeSet::new());
            for _ in 0..random.usize(..30) {
                let number = random.u64(1..30);
                built.add(&Gtid::new(U.parse::<Uuid>().unwrap().into_bytes(), "", number));
                added.insert(number);
            }
            for number in 1..30 {
                let pair = added.contains(&number) && added.contains(&(number + 1));
                assert_eq!(built.contains(&set(&number.to_string())), added.contains(&number));
                assert_eq!(built.contains(&set(&format!("{number}-{}", number + 1))), pair);
            }
        }
    }
}
