//! Reads a table's rows with plain SELECTs, a range or a list of keys at a time.
//!
//! Only MySQL ever compares keys: a range's bounds are values that it gave us, handed back in its own encoding.

mod documents;
mod joins;
mod key_value;
mod links;
mod read;
mod rows;
mod select;
mod trace;
pub mod virtual_columns;
mod visibility;

pub use self::{
    read::*,
    rows::{MAX_ROW_BYTES, ReadFailure},
    select::Selector,
};
