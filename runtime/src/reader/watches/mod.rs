//! Follows the tables whose changes reach a captured table's rows: its parents, its children, and those that it looks up.

pub mod cascades;
pub mod documents;
mod lookups;
mod parts;
mod watched_table;

pub use self::{cascades::Cascades, documents::Documents, lookups::Watches};
