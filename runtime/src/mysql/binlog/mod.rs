//! The binlog, from the wire to rows.
//!
//! `dump` gives verified events. [`transactions`] turns them into what was really committed, in order. [`table_map`],
//! [`rows`] and [`plan`] take a row from its stored bytes straight to JSON.

mod bytes;
mod decimal;
mod dump;
pub mod event;
pub mod filter;
#[cfg(test)]
mod fuzz;
pub mod history;
mod json_diff;
mod jsonb;
pub mod lookahead;
pub mod plan;
mod query;
pub mod retention;
pub mod rows;
pub(super) mod seek;
mod storage;
pub mod table_map;
mod temporal;
pub mod transactions;
mod xa;

pub(super) use self::bytes::Bytes;
pub use self::bytes::Malformed;
use self::{bytes::*, dump::*, event::*, jsonb::*, query::*, rows::*, table_map::*, xa::*};
