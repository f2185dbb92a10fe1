//! Which Doris a frontend is, and what that version can do.

use syncline_crds::report::{Problem, Reason};

type Version = (u32, u32, u32);

const OLDEST: Version = (2, 1, 0);
/// What a build from the development branch calls itself.
const UNRELEASED: Version = (0, 0, 0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Server {
    version: Version,
    /// Compute and storage are apart: a table has no replicas, and a user needs a compute group.
    pub is_decoupled: bool,
}

impl Server {
    /// From `@@version_comment`, since `@@version` only imitates MySQL's. `None` if that does not name Doris.
    pub fn parse(comment: &str) -> Option<Self> {
        let comment = comment.to_lowercase();
        ["doris", "selectdb", "velodb"].iter().find(|name| comment.contains(*name))?;
        let version = |word: &str| {
            let mut numbers = word.split('.').map(str::parse);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or(0)))
        };
        let version = comment.split(|letter: char| !letter.is_ascii_digit() && letter != '.').find_map(version)?;
        let version = if version == UNRELEASED { (u32::MAX, 0, 0) } else { version };
        Some(Self { version, is_decoupled: comment.contains("cloud mode") })
    }

    pub fn supported(self, address: &str) -> Result<Self, Problem> {
        let (major, minor, patch) = self.version;
        let message =
            format!("{address} is Doris {major}.{minor}.{patch}, and Syncline needs 2.1 or later. Upgrade it");
        (self.version >= OLDEST).then_some(self).ok_or_else(|| Problem::new(Reason::UnsupportedServer, message))
    }

    pub fn takes_compressed_json(self) -> bool {
        self.version >= (3, 0, 5)
    }

    /// Before, a partial update in strict mode could not add a key.
    pub fn has_strict_partial_updates(self) -> bool {
        self.version >= (3, 1, 0)
    }

    pub fn rounds_floats(self) -> bool {
        ((4, 0, 0)..(4, 1, 4)).contains(&self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_and_the_mode_are_read_from_the_comment() {
        let read = |comment| Server::parse(comment).map(|server| (server.version, server.is_decoupled));
        assert_eq!(read("Doris version doris-2.1.11-rc01-97b77e6cda"), Some(((2, 1, 11), false)));
        assert_eq!(read("doris version doris-3.0.6.2-rc01-910c4249c5 (Cloud Mode)"), Some(((3, 0, 6), true)));
        assert_eq!(read("3.3.5-6d81f75"), None);
        assert_eq!(read("MySQL Community Server - GPL"), None);
    }

    #[test]
    fn a_development_build_counts_as_the_newest() {
        let server = Server::parse("Doris version doris-0.0.0-trunk-1a2b3c").unwrap().supported("fe:9030").unwrap();
        assert!(server.takes_compressed_json() && server.has_strict_partial_updates() && !server.rounds_floats());
    }
}
