//! One lookup, fitted to one table's columns.

use std::borrow::Cow;

use syncline_crds::Lookup;

use super::{Fault, cache::Match, declared, lookup::LookupTables};
use crate::{
    model::{Column, ColumnKind, Origin, Schema},
    record::json,
};

pub struct Join {
    pub table: usize,
    /// The row's columns that make up the lookup table's key.
    pub own: Vec<usize>,
    /// The lookup table's columns that the row gains.
    taken: Vec<usize>,
}

impl Join {
    /// Adds the columns that it takes to `schema`.
    pub fn new(
        lookups: &mut LookupTables,
        lookup: &Lookup,
        origin: &Origin,
        source: &Schema,
        schema: &mut Schema,
    ) -> Result<Self, Fault> {
        let id = lookups.open(lookup.source.as_ref().unwrap_or(&origin.source), lookup)?;
        let (theirs, mut own) = (&lookups[id].definition.schema, Vec::new());
        for (name, their_index) in lookup.r#match.keys().zip(&theirs.key) {
            let index =
                source.position(name).ok_or_else(|| Fault::Invalid(format!("the table has no column {name}")))?;
            check_alike(
                lookups,
                (origin, &source.columns[index]),
                (&lookups[id].origin, &theirs.columns[*their_index]),
            )?;
            own.push(index);
        }
        Ok(Self { table: id, own, taken: add_taken(lookup, theirs, schema)? })
    }

    /// Replaces `key`. False if a part is NULL, which matches nothing.
    pub fn write_key(&self, lookups: &LookupTables, cells: &[impl AsRef<[u8]>], key: &mut Vec<u8>) -> bool {
        key.clear();
        let mut values = self.own.iter().map(|index| cells[*index].as_ref());
        let written = lookups[self.table].format.key(key, |key, _| {
            values.next().filter(|value| *value != json::NULL).map(|value| key.extend_from_slice(value)).ok_or(())
        });
        written.is_ok()
    }

    /// Appends the cells that the row gains, which are NULL if nothing has matched.
    pub fn append<'a>(&self, row: &'a Match, cells: &mut Vec<Cow<'a, [u8]>>) {
        append_taken(&self.taken, row.as_deref(), cells);
    }
}

/// Otherwise the rows that MySQL finds for a changed row of one table would not be those that matched it.
pub fn check_alike(
    lookups: &LookupTables,
    (origin, own): (&Origin, &Column),
    (their_origin, theirs): (&Origin, &Column),
) -> Result<(), Fault> {
    let is_alike = match (&own.kind, &theirs.kind) {
        (ColumnKind::Text { .. }, ColumnKind::Text { .. }) => {
            let mut sources = lookups.sources.lock();
            sources.collation(origin, &own.name)? == sources.collation(their_origin, &theirs.name)?
        }
        (ColumnKind::Integer { .. }, ColumnKind::Integer { .. })
        | (ColumnKind::Binary { .. }, ColumnKind::Binary { .. }) => true,
        (kind, their_kind) => kind == their_kind,
    };
    is_alike.then_some(()).ok_or_else(|| {
        let (own, theirs) = (&own.name, &theirs.name);
        Fault::Invalid(format!(
            "columns {own} and {theirs} differ in type or collation: alter one to be like the other"
        ))
    })
}

/// Adds the columns that a lookup takes to `schema`, and gives their places in `theirs`.
pub fn add_taken(lookup: &Lookup, theirs: &Schema, schema: &mut Schema) -> Result<Vec<usize>, Fault> {
    let add = |(their_name, name): (&String, &String)| {
        let index = theirs.position(their_name).expect("the table was defined with it");
        declared::add_column(schema, name, theirs.columns[index].kind.clone()).map(|()| index).map_err(Fault::Invalid)
    };
    lookup.columns.iter().map(add).collect()
}

/// Appends these columns of a lookup table's row, or NULLs if there is none.
pub fn append_taken<'a>(taken: &[usize], row: Option<&'a [u8]>, cells: &mut Vec<Cow<'a, [u8]>>) {
    let start = cells.len();
    cells.resize(start + taken.len(), json::NULL.into());
    for (column, value) in json::values(row.unwrap_or_default()).enumerate() {
        let places = taken.iter().zip(&mut cells[start..]).filter(|(taken, _)| **taken == column);
        places.for_each(|(_, cell)| *cell = value.into());
    }
}
