//! A user function: it tags large orders, and drops those that a load test made.
//!
//! Build it with `cargo build --release --target wasm32-unknown-unknown` in this folder.

use std::{cell::RefCell, collections::BTreeMap};

use serde_json::value::{RawValue, to_raw_value};

/// Values stay as their JSON text, so those that are not looked at pass unchanged.
type Row = BTreeMap<String, Box<RawValue>>;

/// The mapping itself. `None` leaves the row out, as a filter would.
fn map(mut row: Row) -> Option<Row> {
    let text = |column: &str| serde_json::from_str::<String>(row.get(column)?.get()).ok();
    if text("remark").as_deref() == Some("load test") {
        return None;
    }
    let amount: f64 = text("amount").and_then(|digits| digits.parse().ok()).unwrap_or(0.0);
    let size = if amount >= 5000.0 { "large" } else { "regular" };
    row.insert("size".into(), to_raw_value(size).expect("text is JSON"));
    Some(row)
}

thread_local! {
    /// Holds the row on its way in, and then on its way out.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Gives the address at which Syncline writes the next row.
#[unsafe(no_mangle)]
pub extern "C" fn alloc(length: u32) -> u32 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length as usize, 0);
        buffer.as_mut_ptr() as u32
    })
}

/// Gives the new row's address in the high half and its length in the low half, or 0 for no row.
#[unsafe(no_mangle)]
pub extern "C" fn transform(_address: u32, _length: u32) -> u64 {
    BUFFER.with_borrow_mut(|buffer| {
        let Some(row) = map(serde_json::from_slice(buffer).expect("a row is a JSON object")) else { return 0 };
        buffer.clear();
        serde_json::to_writer(&mut *buffer, &row).expect("a row's keys are text");
        (buffer.as_ptr() as u64) << 32 | buffer.len() as u64
    })
}
