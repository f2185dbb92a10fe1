//! Keeps each table's history in step with the binlog, and fits the manifest's rules to a table by it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use syncline_crds::report::Problem;

use super::CapturedTable;
use crate::{
    host,
    model::{Schema, TableName},
    mysql::ddl::{Move, Taken},
    reader::{
        capture::{Census, Fitted, ShapingError, hiding},
        context::ReaderContext,
    },
    state::{NameHistory, Renames},
};

/// Many tables in doubt share one census.
const CENSUS_LIFE: Duration = Duration::from_secs(2);
const TWINS_KEPT: usize = 1000;

/// Each history comes with the entries that its table followed, the oldest first.
fn surplus<'a, E: Ord>(
    dropped: impl DoubleEndedIterator<Item = (E, &'a NameHistory)>,
    kept: usize,
) -> Vec<&'a NameHistory> {
    let (mut counts, mut surplus) = (BTreeMap::<_, usize>::new(), Vec::new());
    for (entries, history) in dropped.rev().filter(|(_, history)| history.came_from.is_empty()) {
        let count = counts.entry((entries, &history.columns, &history.dropped)).or_default();
        *count += 1;
        surplus.extend((*count > kept).then_some(history));
    }
    surplus
}

#[derive(Default)]
pub struct Histories {
    by_table: BTreeMap<TableName, NameHistory>,
    renames: Renames,
    census: Census,
    counted: Option<Instant>,
}

impl Histories {
    pub fn load(context: &ReaderContext<'_>) -> Result<Self, Problem> {
        let mut histories = Self::default();
        for history in context.own::<NameHistory>()? {
            histories.renames.add(&history);
            histories.by_table.insert(TableName::of(&history.origin), history);
        }
        Ok(histories)
    }

    /// A table that has none yet starts from its stored definition.
    fn of(&self, context: &ReaderContext<'_>, name: &TableName, table: Option<&CapturedTable>) -> NameHistory {
        self.by_table.get(name).cloned().unwrap_or_else(|| {
            let mut history = NameHistory::new(context.origin(name));
            table.and_then(CapturedTable::definition).inspect(|definition| history.settle(&definition.schema));
            history
        })
    }

    /// Only the histories that a rule may need are kept.
    fn save(&mut self, context: &mut ReaderContext<'_>, history: NameHistory) {
        let name = TableName::of(&history.origin);
        if history.came_from.is_empty() && !context.capture.names_columns_of(&name) {
            self.by_table.remove(&name).inspect(|needless| context.publisher.remove(needless));
        } else if self.by_table.get(&name) != Some(&history) {
            context.publisher.put(&history);
            self.renames.add(&history);
            self.by_table.insert(name, history);
        }
    }

    /// Of the dropped tables that followed one entry and had the same names, only the latest keep their history. So
    /// every name and every rename stays known, which is what a new table's rules are checked against.
    pub fn prune(
        &mut self,
        context: &mut ReaderContext<'_>,
        tables: &BTreeMap<TableName, CapturedTable>,
    ) -> Result<(), Problem> {
        if self.by_table.keys().filter(|name| !tables.contains_key(name)).count() <= host::limit(TWINS_KEPT) {
            return Ok(());
        }
        let (stored, capture) = (context.own::<NameHistory>()?, context.capture);
        let dropped = stored.iter().filter_map(|history| {
            let name = TableName::of(&history.origin);
            let lists = capture.0.table_lists();
            let entries: Vec<_> = lists.iter().map(|list| capture.position(list, &name)).collect();
            let is_dropped = capture.entry(&name).is_some() && !tables.contains_key(&name);
            (is_dropped && self.by_table.get(&name) == Some(history)).then_some((entries, history))
        });
        for history in surplus(dropped, host::limit(TWINS_KEPT)) {
            self.by_table.remove(&TableName::of(&history.origin));
            context.publisher.remove(history);
        }
        Ok(())
    }

    pub fn edit(
        &mut self,
        context: &mut ReaderContext<'_>,
        name: &TableName,
        table: Option<&CapturedTable>,
        edit: impl FnOnce(&mut NameHistory),
    ) {
        let mut history = self.of(context, name, table);
        edit(&mut history);
        self.save(context, history);
    }

    pub fn record_moves(
        &mut self,
        context: &mut ReaderContext<'_>,
        tables: &BTreeMap<TableName, CapturedTable>,
        moves: &[Move],
    ) {
        // A reader that is behind has listed tables that it is yet to see created.
        let is_new = |name: &TableName| tables.get(name).is_none_or(|table| table.definition().is_none());
        let moved = |Move { from, to, alteration, taken: part }: &Move| {
            let (mut taken, mut history) =
                (self.of(context, from, tables.get(from)), self.of(context, to, tables.get(to)));
            taken.alter(alteration);
            // An excluded table that takes a captured one's place was a working copy of it.
            let has_its_rows = *part == Taken::Partition || (*part == Taken::Table && is_new(to));
            let is_revealed = has_its_rows && context.capture.excludes_by_name(from);
            if is_revealed || context.capture.names_columns_of(from) {
                taken.came_from.insert(from.clone());
            }
            history.take_over(taken);
            history.came_from.remove(to);
            history
        };
        let matters = |step: &&Move| {
            step.taken != Taken::Columns || (is_new(&step.to) && context.capture.entry(&step.to).is_some())
        };
        let histories: Vec<_> = moves.iter().filter(matters).map(moved).collect();
        histories.into_iter().for_each(|history| self.save(context, history));
    }

    pub fn fit(
        &mut self,
        context: &mut ReaderContext<'_>,
        table: &CapturedTable,
        schema: &Schema,
    ) -> Result<Fitted, ShapingError> {
        let mut history = self.of(context, &TableName::of(&table.state.origin), Some(table));
        let is_first = history.is_blank();
        history.learn(schema, &self.renames);
        let fitted = self.judge(context, schema, &history)?.expect("a table that is followed has an entry");
        // Another source's reader may be waiting to learn that this table has a column.
        if is_trusted(&fitted) || is_first {
            history.settle(schema);
        }
        self.save(context, history);
        fitted.and_then(|fitted| fitted.with_hash_key(context.config)).map_err(ShapingError::Table)
    }

    /// For a table that is another's child: its history, and its fit to its own entry if it has one. It settles nothing.
    pub fn fit_child(
        &mut self,
        context: &mut ReaderContext<'_>,
        name: &TableName,
        schema: &Schema,
    ) -> Result<(NameHistory, Option<Result<Fitted, Problem>>), Problem> {
        let mut history = self.of(context, name, None);
        history.learn(schema, &self.renames);
        self.judge(context, schema, &history).map(|fitted| (history, fitted))
    }

    /// Takes a new census if the last leaves doubt. `None` if the table is not captured.
    fn judge(
        &mut self,
        context: &mut ReaderContext<'_>,
        schema: &Schema,
        history: &NameHistory,
    ) -> Result<Option<Result<Fitted, Problem>>, Problem> {
        let capture = context.capture;
        let fitted = hiding::fit(capture, schema, history, &self.census);
        if fitted.as_ref().is_none_or(is_trusted) || self.counted.is_some_and(|at| host::since(at) <= CENSUS_LIFE) {
            return Ok(fitted);
        }
        let (mut census, stored) = (Census::default(), context.topics.state.list::<NameHistory>("")?);
        census.add_catalog(capture.0, context.source.catalog())?;
        census.add_histories(capture.0, stored.iter().chain(self.by_table.values()));
        (self.census, self.counted) = (census, Some(host::now()));
        Ok(hiding::fit(capture, schema, history, &self.census))
    }
}

fn is_trusted(fitted: &Result<Fitted, Problem>) -> bool {
    fitted.as_ref().is_ok_and(|fitted| fitted.withheld.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_tables_history_goes_only_if_later_ones_say_the_same() {
        let mut all = ["a", "b", "c", "d", "e", "f"].map(|table| NameHistory::new(TableName::new("db", table).at("s")));
        all[0].columns.insert("mail".into(), ["email".into()].into());
        all[1].came_from.insert(TableName::new("db", "secrets"));
        let gone = surplus([0, 0, 1, 0, 0, 0].into_iter().zip(&all), 1);
        assert_eq!(Vec::from_iter(gone.iter().map(|history| &history.origin.table)), ["e", "d"]);
    }
}
