//! Copies that run beside the binlog, with no lock on the table.

mod announcer;
pub mod chunks;
mod documents;
mod gate;
mod jobs;
mod recounts;
mod schedule;

pub use self::jobs::Copier;
