//! Which server the double stands for, and what differs from release to release.

use std::ops::Range;

use anyhow::{Context, Result};

use crate::Pki;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DorisRelease {
    number: (u32, u32, u32),
    pub(super) is_starrocks: bool,
}

impl DorisRelease {
    pub const V2_0: Self = Self::new(2, 0, 15);
    pub const V2_1: Self = Self::new(2, 1, 7);
    pub const V3_0: Self = Self::new(3, 0, 4);
    pub const V3_1: Self = Self::new(3, 1, 0);
    pub const V4_0: Self = Self::new(4, 0, 2);
    pub const V4_1: Self = Self::new(4, 1, 4);
    /// Only the way in which it names itself is modelled.
    pub const STARROCKS: Self = Self { number: (3, 3, 5), is_starrocks: true };

    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { number: (major, minor, patch), is_starrocks: false }
    }

    /// `GlobalVariable.java`, of Doris and of StarRocks.
    pub(super) fn version_comment(self, decoupled: bool) -> String {
        let (major, minor, patch) = self.number;
        if self.is_starrocks {
            return format!("{major}.{minor}.{patch}-6d81f75");
        }
        let (name, mode) = (if major < 4 { "Doris" } else { "doris" }, if decoupled { " (Cloud Mode)" } else { "" });
        format!("{name} version doris-{major}.{minor}.{patch}-rc01-443e87e203{mode}")
    }

    /// The first manual with a `group-commit-manual` page is that of 2.1.
    pub(super) fn has_group_commit(self) -> bool {
        self.number >= (2, 1, 0)
    }

    /// The table property `group_commit_mode`, from pull request 61242.
    pub(super) fn has_group_commit_property(self) -> bool {
        self.number >= (4, 1, 0)
    }

    pub(super) fn has_compute_groups(self) -> bool {
        self.number >= (3, 0, 0)
    }

    /// The release notes of 3.0.5. No notes that we found name a release of 2.1 that has it.
    pub(super) fn inflates_json(self) -> bool {
        self.number >= (3, 0, 5)
    }

    /// `partial_update_new_key_behavior`, from the manual's `partial-column-update`. Before it, strict mode decides.
    pub(super) fn has_new_key_behaviour(self) -> bool {
        self.number >= (3, 1, 0)
    }

    /// `FirstErrorMsg`, from pull request 55666.
    pub(super) fn quotes_first_error(self) -> bool {
        self.number >= (4, 0, 0)
    }

    /// The 4.x manual's `FLOATING-POINT`: 7 digits of a FLOAT and 16 of a DOUBLE.
    pub(super) fn rounds_printed_floats(self) -> bool {
        const ROUNDING: Range<(u32, u32, u32)> = (4, 0, 0)..(4, 1, 4);
        ROUNDING.contains(&self.number)
    }
}

/// Fields with the name of a setting of Doris have its meaning and its default.
#[derive(Clone)]
pub struct DorisSettings {
    pub release: DorisRelease,
    /// Whether compute and storage are apart.
    pub decoupled: bool,
    /// With more than one, the double's own address is a Service that takes them in turn.
    pub frontends: usize,
    /// How many are registered. One process plays them all.
    pub backends: usize,
    pub lower_case_table_names: u8,
    pub max_auto_partition_num: usize,
    pub enable_all_http_auth: bool,
    /// For the frontend's two ports. A backend takes loads in the clear, so it gets a proxy, at `backend_url`.
    pub tls: Option<Pki>,
}

impl Default for DorisSettings {
    fn default() -> Self {
        Self {
            release: DorisRelease::V4_1,
            decoupled: false,
            frontends: 1,
            backends: 1,
            lower_case_table_names: 0,
            max_auto_partition_num: 2000,
            enable_all_http_auth: false,
            tls: None,
        }
    }
}

impl DorisSettings {
    /// Each release that Syncline supports, in each storage mode that it has.
    pub const FLAVOURS: [&str; 9] =
        ["2.1", "3.0", "3.0-decoupled", "3.1", "3.1-decoupled", "4.0", "4.0-decoupled", "4.1", "4.1-decoupled"];

    /// Three frontends behind a Service, and three backends.
    pub fn of_flavour(flavour: &str) -> Result<Self> {
        use DorisRelease as Release;
        let is_named = |release: &Release| flavour.starts_with(&format!("{}.{}", release.number.0, release.number.1));
        let release = [Release::V2_1, Release::V3_0, Release::V3_1, Release::V4_0, Release::V4_1]
            .into_iter()
            .find(|release| is_named(release) && Self::FLAVOURS.contains(&flavour))
            .with_context(|| format!("the Doris double's flavour must be one of {:?}", Self::FLAVOURS))?;
        Ok(Self { release, decoupled: flavour.ends_with("-decoupled"), frontends: 3, backends: 3, ..Self::default() })
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}
