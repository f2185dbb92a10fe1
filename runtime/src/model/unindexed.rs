//! Tables whose rows no unique index tells apart: those with no key, and those whose key is only the manifest's word.

use syncline_crds::report::{Problem, Reason};

use super::{Bound, Column, ColumnKind, Definition, KeyRange, Schema, TableName};

/// The two columns that stand in for a key: a hash of the row, and which of the identical rows it is, from 1.
pub const IDENTITY_COLUMNS: [&str; 2] = ["_syncline_row", "_syncline_copy"];

impl Definition {
    /// Its index then has the first column of each index that the table has, in no order.
    pub fn is_keyless(&self) -> bool {
        self.index.is_some() && self.schema.key.is_empty()
    }

    /// Whether no index gives an order in which to copy it.
    pub fn is_unindexed(&self) -> bool {
        self.is_keyless() || self.index.as_ref().is_some_and(|index| index.is_missing)
    }

    /// The rows as a transform gets them, with a key that is never NULL.
    pub fn keyed_schema(&self) -> Schema {
        let Schema { mut columns, mut key } = self.schema.clone();
        if self.is_keyless() {
            key = vec![columns.len(), columns.len() + 1];
            let kinds = [ColumnKind::Text { max_chars: 32 }, ColumnKind::Integer { bytes: 8, unsigned: false }];
            let added = IDENTITY_COLUMNS.iter().zip(kinds);
            columns.extend(added.map(|(name, kind)| Column { name: (*name).into(), kind, nullable: false }));
        }
        self.nullable_key().for_each(|column| columns[column].nullable = false);
        Schema { columns, key }
    }

    /// The columns of a key on the manifest's word that MySQL lets be NULL.
    pub fn nullable_key(&self) -> impl Iterator<Item = usize> {
        self.schema.key.iter().copied().filter(|column| self.is_unindexed() && self.schema.columns[*column].nullable)
    }

    /// For a use that needs the index, as a lookup or a document does.
    pub fn require_index(&self, table: &TableName) -> Result<(), Problem> {
        let message = if self.is_keyless() {
            format!(
                "table {table} has no primary key and no NOT NULL unique key, which each table of a document needs: {}",
                add_key_statement(table)
            )
        } else if self.is_unindexed() {
            let key = self.key_names().join(", ");
            format!("table {table} has no NOT NULL unique key on exactly ({key}): correct `key`, or add that index")
        } else {
            return Ok(());
        };
        Err(Problem::new(Reason::NoUsableKey, message))
    }
}

impl KeyRange {
    /// What is left of it after a page of a scan that ends at this place: empty if it has none, and `None` at the end.
    pub fn after_page(self, place: Option<Bound>) -> Option<Self> {
        place.map(|place| if place.is_empty() { self } else { Self { after: Some(place), ..self } })
    }
}

/// The column is invisible wherever the server has invisible columns.
pub fn add_key_statement(table: &TableName) -> String {
    format!(
        "ALTER TABLE {} ADD COLUMN row_id BIGINT UNSIGNED AUTO_INCREMENT /*!80023 INVISIBLE */ /*M!100303 INVISIBLE */ \
         PRIMARY KEY;",
        table.quoted()
    )
}
