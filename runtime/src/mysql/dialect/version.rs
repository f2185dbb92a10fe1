//! Which product and version a server is, and whether it is supported.

use std::fmt;

use syncline_crds::report::{Problem, Reason};

pub type Version = [u32; 3];

const OLDEST_MYSQL: Version = [5, 7, 9];
const OLDEST_MARIADB: Version = [10, 5, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    product: Product,
    version: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Product {
    Mysql,
    Mariadb,
}

impl Dialect {
    /// From a server's own words for its version, such as `8.0.36-28` or `10.11.6-MariaDB-log`.
    pub fn of(version: &str) -> Self {
        if version.contains("MariaDB") {
            // MariaDB 10 puts this before its version for the sake of old replicas.
            Self { product: Product::Mariadb, version: version_number(version.trim_start_matches("5.5.5-")) }
        } else {
            Self { product: Product::Mysql, version: version_number(version) }
        }
    }

    pub fn refuse_unsupported(self, address: &str) -> Result<(), Problem> {
        if self.is_mysql_from(OLDEST_MYSQL) || self.is_mariadb_from(OLDEST_MARIADB) {
            return Ok(());
        }
        let message = format!(
            "the server at {address} is {self}, which is not supported: use MySQL 5.7.9 or later, or MariaDB 10.5 or later"
        );
        Err(Problem::new(Reason::UnsupportedServer, message))
    }

    pub(super) fn is_mariadb(self) -> bool {
        self.product == Product::Mariadb
    }

    pub(super) fn is_mysql_from(self, version: Version) -> bool {
        self.product == Product::Mysql && self.version >= version
    }

    pub(super) fn is_mariadb_from(self, version: Version) -> bool {
        self.is_mariadb() && self.version >= version
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (product, [major, minor, patch]) = (if self.is_mariadb() { "MariaDB" } else { "MySQL" }, self.version);
        write!(formatter, "{product} {major}.{minor}.{patch}")
    }
}

/// From text like `8.0.36-28`. A part that is missing is 0.
fn version_number(version: &str) -> Version {
    let mut parts = version.split(|c: char| !c.is_ascii_digit());
    [(); 3].map(|()| parts.next().and_then(|part| part.parse().ok()).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_is_too_old_is_refused_by_its_version() {
        for version in
            ["5.7.20-log", "8.0.11", "5.5.5-10.5.9-MariaDB", "11.4.2-MariaDB-log", "8.0.36-28", "8.4.2-log", "9.0.1"]
        {
            assert_eq!(Dialect::of(version).refuse_unsupported("db"), Ok(()));
        }
        for (version, name) in [("5.6.51-log", "MySQL 5.6.51"), ("5.5.5-10.4.34-MariaDB", "MariaDB 10.4.34")] {
            let message = Dialect::of(version).refuse_unsupported("db").unwrap_err().message;
            assert!(message.contains(name) && message.contains(" or later"), "{message}");
        }
    }
}
