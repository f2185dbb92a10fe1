//! MariaDB's GTIDs. Each domain is one stream of transactions, in the same order on every server that has it.
//!
//! Numbers rise within one server's transactions. Across servers they do so only in strict mode, so they are never
//! compared across servers.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DomainGtid {
    pub domain: u32,
    pub server: u32,
    pub number: u64,
}

impl DomainGtid {
    /// Only as the server writes it, which tells it from most dates.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        let (domain, server) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { domain, server, number: parts.next()?.parse().ok()? }).filter(|gtid| gtid.to_string() == text)
    }
}

impl fmt::Display for DomainGtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.domain, self.server, self.number)
    }
}

/// The last transaction of each server in each domain. Sorted by domain, and each domain's newest comes last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Domains(Vec<DomainGtid>);

impl Domains {
    /// It becomes its domain's newest.
    pub fn add(&mut self, gtid: DomainGtid) {
        self.0.retain(|held| (held.domain, held.server) != (gtid.domain, gtid.server));
        self.0.insert(self.0.partition_point(|held| held.domain <= gtid.domain), gtid);
    }

    pub fn has(&self, gtid: DomainGtid) -> bool {
        self.iter().any(|held| (held.domain, held.server) == (gtid.domain, gtid.server) && held.number >= gtid.number)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = DomainGtid> {
        self.0.iter().copied()
    }

    pub fn last_of_each(&self) -> impl Iterator<Item = DomainGtid> {
        self.0.chunk_by(|one, next| one.domain == next.domain).filter_map(|domain| domain.last().copied())
    }
}

impl FromIterator<DomainGtid> for Domains {
    fn from_iter<T: IntoIterator<Item = DomainGtid>>(gtids: T) -> Self {
        let mut domains = Self::default();
        gtids.into_iter().for_each(|gtid| domains.add(gtid));
        domains
    }
}

impl fmt::Display for Domains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(DomainGtid::to_string)).join(","))
    }
}
