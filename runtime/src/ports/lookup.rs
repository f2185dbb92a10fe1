//! How a transform's lookups reach the sources.

use syncline_crds::report::Problem;

use crate::{
    model::{Definition, Found, GtidSet, Origin, TableName},
    record::Chunk,
};

/// Reads any of the pipeline's sources, by its name, as it is now. A source is first reached when it is needed.
///
/// A [`Problem`] concerns the whole source, and the reader starts again after it.
pub trait Lookups: Send {
    /// The table's name as the source spells it, and its definition with `key` as its key, in that order. With no
    /// `key`, it has its own.
    ///
    /// The table is unreadable unless exactly those columns have a NOT NULL unique index.
    fn definition(&mut self, source: &str, table: &TableName, key: &[String]) -> Result<(TableName, Found), Problem>;

    /// `None` if the column is not there, or is not text.
    fn collation(&mut self, origin: &Origin, column: &str) -> Result<Option<String>, Problem>;

    /// The name and the columns of each index by which a SELECT can find equal values.
    fn indexes(&mut self, origin: &Origin) -> Result<Vec<(String, Vec<String>)>, Problem>;

    /// The visible rows that have these record keys, in any order, without waiting for a commit.
    ///
    /// `definition` is one that [`Self::definition`] gave, [narrowed](Definition::narrowed) to the columns that are
    /// wanted. Keys and rows are written as `RowFormat::new(origin, &definition.schema)` writes them, so a row's key is
    /// the lookup's, which need not be the primary key. `None` if the table no longer fits the definition.
    fn read(&mut self, origin: &Origin, definition: &Definition, keys: &[String]) -> Result<Option<Chunk>, Problem>;

    /// Whether [`Self::read`] is now sure to see the transactions in `passed` or, without GTIDs, every logged change of
    /// the rows with these keys. True also if the table no longer fits the definition, since no read can succeed then.
    fn is_visible(
        &mut self,
        origin: &Origin,
        definition: &Definition,
        keys: &[String],
        passed: Option<&GtidSet>,
    ) -> Result<bool, Problem>;

    /// Fails if the source has been reset, or has other defaults, since it was first reached.
    fn ensure_unchanged(&mut self, source: &str) -> Result<(), Problem>;

    /// Closes the connections if they have not been used lately. The next call opens what it needs.
    fn disconnect_if_idle(&mut self);
}
