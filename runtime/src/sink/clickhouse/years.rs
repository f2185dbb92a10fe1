//! What becomes of a date that the server can't hold.
//!
//! A table keeps to one way, which the comment on its version column records, so that `verify` knows what to expect. A
//! table with no such comment has NULL for those dates.

use serde::Deserialize;
use syncline_crds::OutOfRangeDates;

use crate::{
    model::ColumnKind,
    sink::{Target, row::FEW_YEARS},
    state::{TargetInfo, Years},
};

/// `DateTime64` got all years in 26.7, and `Date32` later.
#[derive(Clone, Copy, Deserialize)]
pub struct Calendar {
    has_all_dates: bool,
    has_all_times: bool,
}

pub fn comment(way: OutOfRangeDates) -> String {
    format!("outOfRangeDates: {way:?}")
}

pub fn recorded(text: &str) -> Option<OutOfRangeDates> {
    [OutOfRangeDates::Nearest, OutOfRangeDates::SetNull].into_iter().find(|way| comment(*way) == text)
}

impl Calendar {
    /// What a query selects to get one.
    pub const COLUMNS: &str = "toBool(toString(toDate32('9999-12-31')) = '9999-12-31') AS has_all_dates, \
        toBool(toString(toDateTime64('9999-12-31 00:00:00', 6, 'UTC')) LIKE '9999-12-31%') AS has_all_times";

    pub fn is_short(self) -> bool {
        !(self.has_all_dates && self.has_all_times)
    }

    /// Whether the target's rows may have a date that the server lacks.
    pub fn affects(self, target: &Target) -> bool {
        let is_affected = |kind: &ColumnKind| match kind {
            ColumnKind::Date => !self.has_all_dates,
            ColumnKind::DateTime { .. } => !self.has_all_times,
            _ => false,
        };
        target.epoch.schema.columns.iter().any(|column| is_affected(&column.kind))
    }

    /// Of a table with no comment. Where only `Date32` is short, the server itself moved the dates.
    pub fn unrecorded_way(self) -> OutOfRangeDates {
        if self.has_all_times { OutOfRangeDates::Nearest } else { OutOfRangeDates::SetNull }
    }

    pub fn info(self, target: &Target, way: OutOfRangeDates) -> TargetInfo {
        let is_affected = self.affects(target);
        let has_few_years = is_affected && way == OutOfRangeDates::SetNull;
        // Every version reads a time in year 0 as one of 1970.
        let years = Years {
            dates: if self.has_all_dates { (0, 9999) } else { FEW_YEARS },
            times: if self.has_all_times { (1, 9999) } else { FEW_YEARS },
        };
        let mut columns = target.epoch.schema.columns.iter();
        let may_move = is_affected || columns.any(|column| matches!(column.kind, ColumnKind::DateTime { .. }));
        TargetInfo { has_few_years, nearest_years: (may_move && !has_few_years).then_some(years), ..Default::default() }
    }
}
