//! The entries that loaders write.

mod field_form;
mod follow_up;
mod incarnations;
mod leftover;
mod outdated;
mod pending_recopy;
mod prepared;
mod removal;
mod requests;
mod routed;
mod search;
mod tenure;

pub use self::{
    field_form::*, follow_up::*, incarnations::*, leftover::*, outdated::*, pending_recopy::*, prepared::*, removal::*,
    requests::*, routed::*, search::*, tenure::*,
};
