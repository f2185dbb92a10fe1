//! How a change to one part of a document leads to the documents that hold it.
//!
//! A changed row is known by its link to its parent, before the change and after. Where that is not the document's key,
//! MySQL is asked later which documents the parent is in. If the way up has changed by then, the row that changed it is
//! followed too, so the topmost such row leads to every document that is missed.

use std::collections::BTreeSet;

use syncline_crds::{report::Problem, same_column};

use super::watched_table::{Decoding, Usage, keeps};
use crate::{
    model::{Cascade, ColumnKind, Document, Part, TableName},
    mysql::binlog::{
        plan::NotInBinlog,
        rows::{Field, Operation, RowsEvent},
    },
    state::{Lane, Trace},
};

/// Where the changes of a part's rows are listed.
pub struct Route {
    /// The part's columns, in the order that the lane wants their values.
    link: Vec<String>,
    by_link: Lane,
    /// For a row whose link has not changed, and is left out of a minimal image.
    by_key: Option<Lane>,
}

pub fn usage(part: &Part) -> Usage {
    let columns = part.definition.schema.columns.iter().map(|column| column.name.clone()).collect();
    Usage { table: part.table.clone(), key: part.definition.key_names(), columns }
}

impl Route {
    /// For the rows of the documents' own table.
    pub fn of_key(key: Vec<String>) -> Self {
        Self { link: key, by_link: Lane::Changed, by_key: None }
    }

    pub fn of_part(document: &Document, index: usize) -> Self {
        let (part, top) = (&document.parts[index], &document.parts[0].definition.schema);
        let trace = |at: usize, columns| {
            Lane::Trace(Trace {
                part: at,
                table: document.parts[at].table.clone(),
                columns,
                is_refresh: !part.is_child,
            })
        };
        let by_key = Some(trace(index, part.definition.key_names()));
        // Texts that MySQL finds equal may be spelt differently, and a record's key has the parent's spelling.
        let in_key_order = top.key_columns().map(|column| {
            let is_exact = matches!(column.kind, ColumnKind::Integer { .. } | ColumnKind::Binary { .. });
            let (_, own) = part.link.iter().find(|(parents, _)| is_exact && same_column(parents, &column.name))?;
            Some(own.clone())
        });
        match in_key_order.collect::<Option<Vec<_>>>().filter(|_| part.parent == 0) {
            Some(link) => Self { link, by_link: Lane::Changed, by_key },
            None => {
                let (parents, link) = part.link.iter().cloned().unzip();
                Self { link, by_link: trace(part.parent, parents), by_key }
            }
        }
    }

    /// Gives `list` what leads to the documents of the event's rows. False if some can't be found.
    pub fn follow(
        &self,
        decoding: &Decoding<'_>,
        event: &RowsEvent,
        mut list: impl FnMut(&Lane, &str),
    ) -> Result<bool, Problem> {
        let schema = &decoding.definition.schema;
        let Some(link) = self.link.iter().map(|name| schema.position(name)).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        let (mut rows, mut values, mut is_complete) = (event.rows(decoding.map)?, Vec::new(), true);
        let mut list_image = |lane: &Lane, columns: &[usize], image: &[Field<'_>], earlier: &[Field<'_>]| {
            values.clear();
            for column in columns {
                let field = Some(image[*column]).filter(|field| *field != Field::Absent);
                match field.or(earlier.get(*column).copied()).ok_or(NotInBinlog)? {
                    // It is in no document.
                    Field::Null => return Ok(()),
                    field => decoding.plan.value(&mut values, *column, field)?,
                }
                values.push(b',');
            }
            values.pop();
            list(lane, &String::from_utf8_lossy(&values));
            Ok::<_, NotInBinlog>(())
        };
        while rows.advance()? {
            if decoding.is_idle_update(event.change, &rows) {
                continue;
            }
            if event.change != Operation::Insert && !keeps(&link, event.change, &rows) {
                is_complete &= list_image(&self.by_link, &link, &rows.before, &[]).is_ok();
            }
            if event.change != Operation::Delete && list_image(&self.by_link, &link, &rows.after, &rows.before).is_err()
            {
                let by_key = self.by_key.as_ref();
                is_complete &=
                    by_key.is_some_and(|lane| list_image(lane, &schema.key, &rows.after, &rows.before).is_ok());
            }
        }
        Ok(is_complete)
    }
}

/// Those of a part's cascades that may change a document in which nothing else is seen to change.
///
/// One that comes along the link from the part's own parent is not among them, and neither is one that comes only by
/// way of that. The parent's row has changed too, and leads to the same documents.
pub fn foreign_cascades(document: &Document, index: usize, cascades: &[Cascade]) -> Vec<Cascade> {
    let part = &document.parts[index];
    let is_link = |(own, parents): &(String, String)| {
        part.link.iter().any(|link| same_column(&link.0, parents) && same_column(&link.1, own))
    };
    let is_along_link = |cascade: &Cascade| {
        cascade.parent == document.parts[part.parent].table
            && cascade.columns.len() == part.link.len()
            && cascade.columns.iter().all(is_link)
    };
    let mut reached = BTreeSet::<&TableName>::new();
    loop {
        let is_foreign = |cascade: &&Cascade| {
            let child = cascade.child.as_ref();
            child.is_none_or(|child| reached.contains(child) || (*child == part.table && !is_along_link(cascade)))
        };
        let (foreign, known) = (Vec::from_iter(cascades.iter().filter(is_foreign)), reached.len());
        reached.extend(foreign.iter().map(|cascade| &cascade.parent));
        if reached.len() == known {
            return foreign.into_iter().cloned().collect();
        }
    }
}
