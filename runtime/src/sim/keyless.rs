//! A fake server's answers about a table without a key. Its rows are stored under ids that no column shows.

use std::{collections::BTreeMap, time::Duration};

use super::{
    answers::select,
    database::{Database, FakeTable},
};
use crate::{
    model::KeyValue,
    mysql::{
        Job, Product, Task,
        snapshot::{Counts, Recount, Scan},
    },
    record::{Chunk, Identity, RowHash},
};

/// By hash, the row's image and how many copies there are.
type Rows = BTreeMap<RowHash, (Vec<u8>, u64)>;

pub fn run(database: &mut Database, job: &Job, identity: &Identity) -> Option<Product> {
    let rows_of = |table: &FakeTable| {
        let (selector, mut rows) = (&job.selector, Rows::new());
        for (_, image) in select(table, &selector.definition.schema, &selector.layout, table.rows.values())?.rows() {
            rows.entry(identity.hash(image)).or_insert_with(|| (image.into(), 0)).1 += 1;
        }
        Some(rows)
    };
    let (table, took) = (database.visible_table(&job.selector.table.table)?, database.read_time);
    match &job.task {
        Task::Recount(recount) => Some(count(recount, &rows_of(&table)?, took)),
        Task::Scan(scan) => {
            let (table, given) = database.scans.entry(job.id).or_insert((table, 0));
            Some(next_page(scan, identity, &rows_of(table)?, given))
        }
        _ => unreachable!("no sink or lookup asks for its rows"),
    }
}

/// Now and then there is no room for an image.
fn count(recount: &Recount, rows: &Rows, took: Duration) -> Product {
    let found = Vec::from_iter(recount.rows.iter().map(|(hash, _)| rows.get(hash)));
    let image = |(row, found): (usize, &Option<&(Vec<u8>, u64)>)| {
        let (image, _) = found.filter(|(_, copies)| *copies > 1 && recount.rows[row].1 && fastrand::u8(..8) > 0)?;
        Some((row, image.clone()))
    };
    let copies = found.iter().map(|found| found.map_or(0, |(_, copies)| *copies)).collect();
    Product::Counts(Counts { copies, images: found.iter().enumerate().filter_map(image).collect(), took })
}

fn next_page(scan: &Scan, identity: &Identity, rows: &Rows, given: &mut usize) -> Product {
    let place = |hash: &RowHash| (hash >> 68) as i128;
    let [after, through] = [&scan.range.after, &scan.range.through].map(|bound| match bound.as_deref() {
        Some([KeyValue::Integer(place)]) => Some(*place),
        _ => None,
    });
    let within =
        rows.iter().filter(|(hash, _)| Some(place(hash)) > after && through.is_none_or(|end| place(hash) <= end));
    let copies =
        Vec::from_iter(within.flat_map(|(hash, (image, count))| (1..=*count).map(move |copy| (hash, image, copy))));
    let (end, mut chunk) = (copies.len().min(*given + scan.rows_per_page as usize), Chunk::default());
    for (hash, image, copy) in &copies[std::mem::replace(given, end)..end] {
        let mut image = image.to_vec();
        Identity::number(&mut image, **hash, *copy);
        chunk.push(&identity.key(**hash, *copy), &image);
    }
    let passed = copies.get(end).map(|(next, ..)| {
        let last = copies[..end].iter().rfind(|(hash, ..)| hash != next);
        Vec::from_iter(last.map(|(hash, ..)| KeyValue::Integer(place(hash))))
    });
    Product::Chunk(chunk, passed)
}
