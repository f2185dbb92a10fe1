//! Fits a table's rules for columns to a user who may read only some of them.
//!
//! The server does not tell such a user the names of the others, nor whether a name is one of them.

use syncline_crds::{
    Columns,
    report::{Problem, Reason},
};

use crate::model::{Origin, Schema, TableName, lower};

/// The manifest must say that it means to leave columns out. Its exclusions of those have nothing left to do.
pub(super) fn fit(columns: &mut Columns, readable: &Schema, origin: &Origin) -> Result<(), Problem> {
    if columns.include.is_empty() && columns.exclude.iter().all(|name| readable.position(name).is_some()) {
        let message = format!(
            "the MySQL user may read only some columns of table {}: grant it SELECT on the table, or name the other \
             columns in `columns.exclude`",
            TableName::of(origin)
        );
        return Err(Problem::new(Reason::SourcePrivilege, message));
    }
    // What may be a typo for a readable column stays, to be refused as one.
    let is_near =
        |name: &str, other: &str| strsim::osa_distance(&lower(name), &lower(other)) <= 1 + usize::from(name.len() > 5);
    columns.exclude.retain(|name| readable.columns.iter().any(|column| is_near(name, &column.name)));
    Ok(())
}
