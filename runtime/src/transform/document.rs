//! Fits an entry's children and lookups to their tables, and takes a document's images apart again.

use std::{borrow::Cow, collections::BTreeSet};

use syncline_crds::{Child, Lookup, same_column};

use super::{Fault, declared, join, lookup::LookupTables};
use crate::{
    model::{Column, ColumnKind, Definition, Document, Origin, Part, Schema, TableName, quote},
    record::json,
};

/// A document's parts, as they are found.
pub struct Parts<'a> {
    source: &'a str,
    found: Vec<Part>,
}

/// The captured table or a child, while its lookups and children are added.
pub struct Level {
    index: usize,
    /// For each column on which a `match` can be: its name in the row, and the part and the column that it comes from.
    linkable: Vec<(String, usize, Column)>,
    /// For each lookup, the columns that the row gains from it.
    taken: Vec<Vec<usize>>,
}

/// Where the values in a level's image belong among its row's cells.
pub struct Unpacker {
    /// For each of the table's columns, whether the image has it.
    is_read: Vec<bool>,
    taken: Vec<Vec<usize>>,
}

impl<'a> Parts<'a> {
    pub fn new(origin: &'a Origin, definition: &Definition) -> Self {
        Self { source: &origin.source, found: vec![Part::new(TableName::of(origin), definition.clone())] }
    }

    /// Begins the level of the part that was added last.
    pub fn begin_level(&self) -> Level {
        let index = self.found.len() - 1;
        let columns = self.found[index].definition.schema.columns.iter();
        let linkable = columns.map(|column| (column.name.clone(), index, column.clone())).collect();
        Level { index, linkable, taken: Vec::new() }
    }

    /// Adds the columns that it takes to `schema`.
    pub fn add_lookup(
        &mut self,
        tables: &LookupTables,
        level: &mut Level,
        lookup: &Lookup,
        schema: &mut Schema,
    ) -> Result<(), Fault> {
        let (origin, definition) = tables.define(self.source, lookup)?;
        let part = self.link(tables, level, lookup.r#match.iter(), Part::new(TableName::of(&origin), definition))?;
        let taken = join::add_taken(lookup, &part.definition.schema, schema)?;
        let columns = taken.iter().map(|index| part.definition.schema.columns[*index].clone());
        let index = self.found.len();
        level.linkable.extend(lookup.columns.values().zip(columns).map(|(name, column)| (name.clone(), index, column)));
        level.taken.push(taken);
        self.found.push(part);
        Ok(())
    }

    /// Gives the child's table, with all of its columns.
    pub fn add_child(
        &mut self,
        tables: &LookupTables,
        level: &Level,
        child: &Child,
    ) -> Result<(Origin, Schema), Fault> {
        let (origin, definition) = tables.readable(self.source, &TableName::parse(&child.from), &[])?;
        let schema = definition.schema.clone();
        let part = self.link(tables, level, child.r#match.iter(), Part::new(TableName::of(&origin), definition))?;
        let parent = &self.found[part.parent];
        let (own, theirs): (Vec<_>, Vec<_>) = part.links().map(|(_, own, theirs)| (own, theirs)).unzip();

        // Where the link has the parent's whole key, an index on that much of it finds only this parent's children.
        let parent_key = parent.definition.key_names();
        let in_key = part.link.iter().filter(|(own, _)| parent_key.contains(own));
        let in_key = Vec::from_iter(in_key.map(|(_, theirs)| theirs.as_str()));
        let needed = if in_key.len() == parent_key.len() { &in_key } else { &theirs };
        let indexes = tables.sources.lock().indexes(&origin)?;
        let link_index =
            best_index(&indexes, &theirs, needed).ok_or_else(|| no_index(&part.table, &theirs))?.to_owned();

        // A change of a child is traced to its parents by these.
        let own = &own[..part.link.len()];
        let indexes = tables.sources.lock().indexes(&parent.table.at(self.source))?;
        best_index(&indexes, own, &[]).ok_or_else(|| no_index(&parent.table, own))?;

        self.found.push(Part { is_child: true, max_rows: child.max_rows, link_index: Some(link_index), ..part });
        Ok((origin, schema))
    }

    fn link<'m>(
        &self,
        tables: &LookupTables,
        level: &Level,
        pairs: impl Iterator<Item = (&'m String, &'m String)>,
        part: Part,
    ) -> Result<Part, Fault> {
        let (mut links, schema) = (Vec::new(), &part.definition.schema);
        for (own, theirs) in pairs {
            let (_, owner, own) = level.linkable.iter().find(|(name, ..)| same_column(name, own)).ok_or_else(|| {
                Fault::Invalid(format!("table {} has no column {own}", self.found[level.index].table))
            })?;
            let theirs = schema
                .position(theirs)
                .map(|index| &schema.columns[index])
                .ok_or_else(|| Fault::Invalid(format!("table {} has no column {theirs}", part.table)))?;
            let origins = [&self.found[*owner].table, &part.table].map(|table| table.at(self.source));
            join::check_alike(tables, (&origins[0], own), (&origins[1], theirs))?;
            links.push((*owner, own.name.clone(), theirs.name.clone()));
        }
        let parent = links.iter().map(|(owner, ..)| *owner).min().unwrap_or(level.index);
        let (link, other_links): (Vec<_>, _) = links.into_iter().partition(|(owner, ..)| *owner == parent);
        let link = link.into_iter().map(|(_, own, theirs)| (own, theirs)).collect();
        Ok(Part { level: level.index, parent, link, other_links, ..part })
    }

    /// Narrows the level's table to these columns, its key and its links. Indexes past its columns are passed over.
    pub fn end_level(&mut self, level: Level, used: impl Iterator<Item = usize>) -> Unpacker {
        let Level { index, taken, .. } = level;
        let definition = &self.found[index].definition;
        let links = self.found.iter().flat_map(Part::links).filter(|(owner, ..)| *owner == index);
        let linked = links.map(|(_, own, _)| own).chain(self.found[index].links().map(|(.., theirs)| theirs));
        let linked = linked.filter_map(|name| definition.schema.position(name));
        let used: BTreeSet<_> = used.chain(linked).chain(definition.schema.key.iter().copied()).collect();
        let is_read = (0..definition.schema.columns.len()).map(|column| used.contains(&column)).collect();
        let narrowed = definition.narrowed(&Vec::from_iter(used));
        self.found[index].definition = Definition { cascades: definition.cascades.clone(), ..narrowed };
        Unpacker { is_read, taken }
    }

    pub fn into_document(self) -> Document {
        Document { parts: self.found }
    }
}

impl Unpacker {
    /// Appends the table's cells and then its lookups'. Gives what the image has for each child.
    pub fn unpack<'a>(
        &self,
        image: &'a [u8],
        cells: &mut Vec<Cow<'a, [u8]>>,
    ) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut values = json::values(image);
        for is_read in &self.is_read {
            cells.push(is_read.then(|| values.next()).flatten().unwrap_or(json::NULL).into());
        }
        for taken in &self.taken {
            join::append_taken(taken, values.next().filter(|row| *row != json::NULL), cells);
        }
        values
    }
}

/// The index that starts with the most of the link's columns, if those are some, and have all that are `needed`.
fn best_index<'a>(indexes: &'a [(String, Vec<String>)], link: &[&str], needed: &[&str]) -> Option<&'a str> {
    let usable = indexes.iter().filter_map(|(name, columns)| {
        let is_linked = |column: &&String| link.iter().any(|linked| same_column(linked, column));
        let start = Vec::from_iter(columns.iter().take_while(is_linked));
        let has_needed = needed.iter().all(|needed| start.iter().any(|column| same_column(column, needed)));
        (has_needed && !start.is_empty()).then_some((std::cmp::Reverse(start.len()), name != "PRIMARY", name))
    });
    usable.min().map(|(.., name)| name.as_str())
}

fn no_index(table: &TableName, columns: &[&str]) -> Fault {
    Fault::Invalid(format!(
        "table {table} has no index that starts with {}, so MySQL would scan it for each document. Add one: \
         ALTER TABLE {} ADD INDEX ({});",
        columns.join(", "),
        table.quoted(),
        Vec::from_iter(columns.iter().map(|column| quote(column))).join(", ")
    ))
}

/// The column that holds a child's shaped rows.
pub fn add_array(schema: &mut Schema, child: &Child, shaped: &Schema) -> Result<(), String> {
    if shaped.columns.is_empty() {
        return Err("`columns` leaves the child no column: keep at least one".into());
    }
    declared::add_column(schema, &child.r#as, ColumnKind::Children { columns: shaped.columns.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_serves_a_link_only_if_it_starts_with_enough_of_it() {
        let index = |name: &str, columns: &[&str]| (name.to_owned(), columns.iter().map(|&name| name.into()).collect());
        let indexes =
            [index("by_order", &["order_id"]), index("PRIMARY", &["Tenant", "id"]), index("late", &["sku", "code"])];
        for (link, needed, expected) in [
            (&["order_id"][..], &["order_id"][..], Some("by_order")),
            (&["code"], &["code"], None),
            (&["code", "sku"], &["code", "sku"], Some("late")),
            (&["tenant", "order_id"], &["tenant", "order_id"], None),
            (&["tenant", "order_id"], &["order_id"], Some("by_order")),
            (&["tenant", "order_id"], &[], Some("PRIMARY")),
        ] {
            assert_eq!(best_index(&indexes, link, needed), expected, "{link:?} {needed:?}");
        }
    }
}
