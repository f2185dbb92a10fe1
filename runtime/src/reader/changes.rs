//! What an edit of the manifest, or an ALTER TABLE, makes a reader copy again. `syncline plan` asks here too.

use std::collections::BTreeMap;

use syncline_crds::{Layout, Recopy, Sink};

use crate::{
    model::{Alteration, ColumnKind, Definition, PartitionChange, Span, TableName, lower},
    state::TableState,
};

/// All that a manifest decides of one table's records and targets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub target: String,
    /// The names of the key's columns, whoever chose them.
    pub key: Vec<String>,
    /// Of its transform. Empty if it has none.
    pub digest: String,
    pub layouts: BTreeMap<String, Layout>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecopyCause {
    Captured,
    Target,
    Transform,
    Key,
    NewSink,
    Layout,
    Requested,
}

impl RecopyCause {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Captured => "it is newly captured",
            Self::Target => "its target changes",
            Self::Transform => "its transform changes",
            Self::Key => "its key changes",
            Self::NewSink => "the sink is new",
            Self::Layout => "the sink lays it out differently",
            Self::Requested => "spec.recopy asks for it",
        }
    }
}

impl Outline {
    pub fn of(table: &TableState) -> Self {
        Self {
            target: table.target.clone(),
            key: table.defined.as_ref().map(|(_, definition)| definition.key_names()).unwrap_or_default(),
            digest: table.shape.as_ref().map(|shape| shape.digest.clone()).unwrap_or_default(),
            layouts: table.layouts.clone(),
        }
    }
}

/// What else an edit holds for one table and one sink.
#[derive(Clone, Copy, Default)]
pub struct Edit {
    pub adds_sink: bool,
    pub requests_copy: bool,
}

/// Why a sink gets a new copy of a table, if it does. `old` is `None` for a table that was not captured.
pub fn recopy(old: Option<&Outline>, new: &Outline, sink: &str, edit: Edit) -> Option<RecopyCause> {
    let layout = new.layouts.get(sink);
    match old {
        _ if layout.is_some_and(|layout| layout.skipped) => None,
        None => Some(RecopyCause::Captured),
        Some(old) => of_records(old, new)
            .or(edit.adds_sink.then_some(RecopyCause::NewSink))
            .or((old.layouts.get(sink) != layout).then_some(RecopyCause::Layout))
            .or(edit.requests_copy.then_some(RecopyCause::Requested)),
    }
}

/// Why the table's records in Kafka are outdated, whichever sinks read them.
pub fn of_records(old: &Outline, new: &Outline) -> Option<RecopyCause> {
    let causes = [
        (old.target != new.target, RecopyCause::Target),
        (old.digest != new.digest, RecopyCause::Transform),
        (old.key != new.key, RecopyCause::Key),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
}

/// The sinks that get a copy only because they lay the table out anew.
pub fn moved_sinks(old: &Outline, new: &Outline, sinks: &[Sink]) -> Vec<String> {
    let names = sinks.iter().map(|sink| sink.name.clone());
    names.filter(|sink| recopy(Some(old), new, sink, Edit::default()) == Some(RecopyCause::Layout)).collect()
}

pub fn is_for_sink(recopy: &Recopy, sink: &str) -> bool {
    recopy.sinks.is_empty() || recopy.sinks.iter().any(|named| named == sink)
}

pub fn is_of_everything(recopy: &Recopy) -> bool {
    recopy.tables.is_empty() && recopy.sinks.is_empty() && !recopy.dead_letters
}

/// How a statement may have changed rows of a table that stood like this, beside what its clauses and its next
/// definition show.
pub fn side_effect(table: &TableState, alteration: &Alteration) -> Option<String> {
    // A target may still have the values of a column that comes back.
    let comes_back = |column: &&String| table.dropped_columns.contains(*column) || alteration.dropped.contains(column);
    if let Some(column) = alteration.added.iter().find(comes_back) {
        return Some(format!("ADD COLUMN {column} brings back a name that was dropped"));
    }
    let (_, definition) = table.defined.as_ref()?;
    // Without its index the key may come to be shared, and one of two rows be lost.
    let index = definition.index.as_ref().and_then(|index| index.name.as_deref());
    let is_dropped = |dropped: &String| index.is_none_or(|index| lower(index) == *dropped);
    let relies_on_index = !definition.is_unindexed() && !drops_primary_key(table, alteration);
    if relies_on_index && alteration.dropped_indexes.iter().any(is_dropped) {
        return Some("DROP INDEX may have removed the key's index".into());
    }
    table.details.clone().unwrap_or_default().hidden_change(alteration, definition)
}

/// Whether it drops the primary key that the table's records go by. It may put another in its place.
pub fn drops_primary_key(table: &TableState, alteration: &Alteration) -> bool {
    has_primary_key(table) && alteration.dropped_indexes.iter().any(|dropped| dropped == "primary")
}

pub fn has_primary_key(table: &TableState) -> bool {
    let index = table.defined.as_ref().and_then(|(_, definition)| definition.index.as_ref());
    index.is_some_and(|index| index.name.as_deref() == Some("PRIMARY"))
}

/// If a statement only empties partitions whose rows a sink can find: the column that tells them, and its values.
pub fn emptied_spans<'a>(table: &'a TableState, alteration: &Alteration) -> Option<(&'a str, Vec<Span>)> {
    use ColumnKind::*;
    let (PartitionChange::Dropped(names) | PartitionChange::Truncated(names)) = &alteration.partitions else {
        return None;
    };
    let mut kinds = table.published_schema()?.key_columns().map(|column| &column.kind);
    let is_given_back = kinds.all(|kind| kind.is_date() || matches!(kind, Integer { .. } | Year | Text { .. }));
    let partitions = table.partitions.as_ref().filter(|_| is_given_back)?;
    Some((&partitions.column, partitions.spans_of(names)?))
}

/// Where rows may have changed in ways that the binlog does not spell out.
#[derive(Clone, Debug, PartialEq)]
pub enum Unlogged {
    Anywhere,
    InDatabases(Vec<String>),
    InTables(Vec<TableName>),
}

impl Unlogged {
    /// Whether that can reach the table: by itself, or through a cascade.
    pub fn touches(&self, name: &TableName, definition: Option<&Definition>) -> bool {
        let parents = definition.into_iter().flat_map(|definition| &definition.cascades).map(|cascade| &cascade.parent);
        parents.chain([name]).any(|table| match self {
            Self::Anywhere => true,
            Self::InDatabases(databases) => databases.contains(&table.database),
            Self::InTables(tables) => tables.contains(table),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_copies_a_table_for_just_the_sinks_that_would_see_a_difference() {
        let old = Outline { target: "t".into(), key: vec!["id".into()], ..Outline::default() };
        let laid_out = |layout| Outline { layouts: [("a".into(), layout)].into(), ..old.clone() };
        let (narrow, skipped) =
            (Layout { exclude: vec!["c".into()], ..Layout::default() }, Layout { skipped: true, ..Layout::default() });
        for (new, causes) in [
            (old.clone(), [None, None]),
            (Outline { target: "u".into(), ..old.clone() }, [Some(RecopyCause::Target); 2]),
            (Outline { key: vec!["code".into()], ..old.clone() }, [Some(RecopyCause::Key); 2]),
            (Outline { digest: "d".into(), ..laid_out(skipped.clone()) }, [None, Some(RecopyCause::Transform)]),
            (laid_out(narrow), [Some(RecopyCause::Layout), None]),
            (laid_out(skipped.clone()), [None, None]),
        ] {
            assert_eq!(["a", "b"].map(|sink| recopy(Some(&old), &new, sink, Edit::default())), causes, "{new:?}");
        }
        let both = Edit { adds_sink: true, requests_copy: true };
        assert_eq!(recopy(None, &old, "a", both), Some(RecopyCause::Captured));
        assert_eq!(recopy(Some(&old), &old, "a", both), Some(RecopyCause::NewSink));
        assert_eq!(recopy(Some(&old), &laid_out(skipped), "a", both), None);
    }

    #[test]
    fn a_column_that_was_dropped_and_comes_back_costs_a_copy() {
        let entry = serde_json::from_str(r#"{"from": "shop.t"}"#).unwrap();
        let mut table = TableState::new(TableName::new("shop", "t").at("s"), &entry);
        let added = Alteration { added: vec!["note".into()], ..Alteration::default() };
        assert_eq!(side_effect(&table, &added), None);
        assert!(side_effect(&table, &Alteration { dropped: vec!["note".into()], ..added.clone() }).is_some());
        table.dropped_columns.insert("note".into());
        assert!(side_effect(&table, &added).is_some());
    }
}
