//! The jobs that count the changed rows of a table without a key, and the records that follow from a count.
//!
//! A row of which MySQL has `n` is the keys `(hash, 1)` to `(hash, n)`. What the sinks have is not remembered, since it
//! follows from the backlog: every change since the row's last count is still listed when the next count is written. So
//! the sinks have at most `n + deletes` copies and at least `n - inserts`, and only the keys in between get a record. The
//! first copy needs none, as each insert has written it.

use std::{ops::RangeInclusive, sync::Arc, time::Instant};

use crate::{
    host,
    model::TableName,
    mysql::{
        Job, Task,
        snapshot::{Counts, Recount},
    },
    reader::{
        publisher::Publisher,
        status::set_problem,
        tables::{CapturedTable, Tables, rest_after_scan},
    },
    record::{Identity, RowChange},
    state::Lane,
    transform::{Fault, Transform, TransformContext},
};

/// The copies that have yet to be written, by the row's place in the recount. `None` until the deletes have been.
pub type Unwritten = Option<Vec<(usize, RangeInclusive<u64>)>>;

#[derive(Clone, Copy, Default)]
struct Listed {
    inserts: u64,
    deletes: u64,
    /// An insert came after the job was given out, so its SELECT may have missed that row.
    has_later_insert: bool,
}

/// The job for the oldest change that may have one now. A backlog that is filling up cuts its table's rest short.
pub fn next_task(tables: &mut Tables, now: Instant) -> Option<(TableName, Task)> {
    tables.update_lists();
    let is_due = |table: &CapturedTable| {
        table.identity().is_some()
            && table.may_read(now)
            && table.window.recount().is_none()
            && (table.pace.recount_at.is_none_or(|at| now >= at) || table.backlog.is_half_full())
    };
    let due = tables.listing().filter(|(_, table)| is_due(table));
    let name = due.filter_map(|(name, table)| Some((table.backlog.since_micros()?, name))).min()?.1.clone();
    let lent = tables.get_mut(&name)?.backlog.lend(&Lane::Counted, |_| true);
    let recount = Recount::new(lent.iter().filter_map(|listed| RowChange::parse(listed)));
    Some((name, Task::Recount(Arc::new(recount))))
}

/// False if it must be called again, as for a chunk.
pub fn write(
    publisher: &mut Publisher,
    transforms: &mut TransformContext,
    table: &mut CapturedTable,
    (job, counts): (&Job, &Counts),
    unwritten: &mut Unwritten,
    until: Instant,
) -> Result<bool, Fault> {
    let (Task::Recount(recount), Some(identity), Some(transform)) =
        (&job.task, &job.selector.identity, table.transform.clone())
    else {
        return Ok(true);
    };
    let copies = match unwritten {
        Some(copies) => copies,
        absent => absent.insert(write_deletes(publisher, table, (&transform, identity), recount, counts)?),
    };
    let (mut shaped, mut has_written) = (Vec::new(), false);
    while let Some((row, numbers)) = copies.last_mut() {
        if has_written && host::now() >= until {
            return Ok(false);
        }
        let (hash, copy, mut image) = (recount.rows[*row].0, *numbers.start(), counts.images[&*row].clone());
        let key = identity.key(hash, copy);
        Identity::number(&mut image, hash, copy);
        shaped.clear();
        match transform.apply(transforms, &image, &mut shaped) {
            Ok(true) => {
                publisher.write_record(&key, b'r', &[], &shaped)?;
                table.window.note(&key, publisher.version());
            }
            Ok(false) => {}
            Err(Fault::Row(_)) if table.reads.is_listed(&String::from_utf8_lossy(&key)) => {
                table.read_again(String::from_utf8_lossy(&key).into_owned());
            }
            Err(fault @ Fault::Row(_)) => {
                set_problem(&mut table.held_problem, Some(fault.into_problem(&job.selector.table)));
                table.reads.edit().hold_key(&String::from_utf8_lossy(&key));
            }
            Err(Fault::NotFetched) => {
                transform.fetch_for(transforms, copies.iter().rev().map(|(row, _)| &counts.images[row][..]));
                return Ok(false);
            }
            Err(fault) => return Err(fault),
        }
        numbers.next();
        copies.pop_if(|(_, numbers)| numbers.is_empty());
        has_written = true;
    }
    settle(table, recount, counts);
    Ok(true)
}

/// All in one go, or an insert could come between the look at the backlog and the delete of its row. Gives the copies
/// that the sinks may lack.
fn write_deletes(
    publisher: &mut Publisher,
    table: &mut CapturedTable,
    (transform, identity): (&Transform, &Identity),
    recount: &Recount,
    counts: &Counts,
) -> Result<Vec<(usize, RangeInclusive<u64>)>, Fault> {
    let mut listed = vec![Listed::default(); recount.rows.len()];
    for (value, is_lent) in table.backlog.values(&Lane::Counted) {
        let Some((change, row)) = find(recount, value) else { continue };
        listed[row].inserts += u64::from(change.is_insert);
        listed[row].deletes += u64::from(!change.is_insert);
        listed[row].has_later_insert |= change.is_insert && !is_lent;
    }
    let (mut lacking, mut before) = (Vec::new(), Vec::new());
    for (row, (listed, &count)) in listed.iter().zip(&counts.copies).enumerate() {
        for copy in count.max(listed.has_later_insert.into()) + 1..=count + listed.deletes {
            let key = identity.key(recount.rows[row].0, copy);
            before.clear();
            transform.key_row(&mut before, &key);
            publisher.write_record(&key, b'd', &before, &[])?;
            table.window.note(&key, publisher.version());
        }
        if counts.images.contains_key(&row) {
            lacking.push((row, count.saturating_sub(listed.inserts).max(1) + 1..=count));
        }
    }
    lacking.retain(|(_, copies)| !copies.is_empty());
    Ok(lacking)
}

fn find<'a>(recount: &Recount, listed: &'a str) -> Option<(RowChange<'a>, usize)> {
    let change = RowChange::parse(listed)?;
    recount.position(change.hash).map(|row| (change, row))
}

/// Takes what the job was lent off the backlog, but for the inserts whose rows it had no room for.
fn settle(table: &mut CapturedTable, recount: &Recount, counts: &Counts) {
    let is_unsettled = |(value, is_lent): &(&str, bool)| {
        let lacks_image = |row: usize| counts.copies[row] > 1 && !counts.images.contains_key(&row);
        *is_lent && find(recount, value).is_some_and(|(change, row)| change.is_insert && lacks_image(row))
    };
    let unsettled = table.backlog.values(&Lane::Counted).filter(is_unsettled);
    let unsettled = Vec::from_iter(unsettled.map(|(value, _)| value.to_owned()));
    table.backlog.settle(&Lane::Counted);
    unsettled.iter().for_each(|value| table.list_row_change(value));
    table.pace.recount_at = Some(host::now() + rest_after_scan(counts.took));
}
