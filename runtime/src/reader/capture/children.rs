//! Fits the rules for columns to an entry's children.
//!
//! A child's own rules follow its columns through renames, as a table's do. A table that is someone's child may also
//! have columns hidden by its own entry, or by a sink's. A document shows those only once a person has approved.

use std::collections::BTreeMap;

use syncline_crds::{
    Child, Table,
    report::{Problem, Reason},
};

use super::{
    Capture, Fitted, ShapingError,
    derived::{self, Exposure},
    hiding,
    naming::{Naming, added_columns, published_name, sink_hides},
};
use crate::{
    model::{Details, Found, Schema, TableName, lower},
    mysql::Described,
    state::NameHistory,
};

/// A child's table as it is now, and what is known of its past.
pub struct ChildTable {
    schema: Schema,
    details: Details,
    history: NameHistory,
    /// How it fits its own entry, if it is captured.
    own: Option<Result<Fitted, Problem>>,
}

impl ChildTable {
    /// `None` if it can't be read, which the transform reports. `fit` gives its history, and its fit to its own entry.
    pub fn new(
        Described { found, details, .. }: Described,
        fit: impl FnOnce(&Schema) -> Result<(NameHistory, Option<Result<Fitted, Problem>>), Problem>,
    ) -> Result<Option<Self>, Problem> {
        let Found::Readable(definition) = found else { return Ok(None) };
        let (history, own) = fit(&definition.schema)?;
        Ok(Some(Self { schema: definition.schema, details, history, own }))
    }
}

struct Fitting<'a, D> {
    capture: Capture<'a>,
    /// The captured table.
    name: &'a TableName,
    describe: D,
    exposures: Vec<Exposure>,
}

/// Puts the children's rules under their columns' present names, and gives the exposures that no one has approved.
pub fn fit(
    capture: Capture<'_>,
    name: &TableName,
    Fitted { entry, layouts, .. }: &mut Fitted,
    describe: impl FnMut(&TableName) -> Result<Option<ChildTable>, Problem>,
) -> Result<Vec<Exposure>, ShapingError> {
    if entry.children.is_empty() || !capture.has_rules() {
        return Ok(Vec::new());
    }
    let (mut children, mut fitting) =
        (entry.children.clone(), Fitting { capture, name, describe, exposures: Vec::new() });
    for child in &mut children {
        let takes_array = |sink: &&String| {
            layouts.get(*sink).is_none_or(|layout| !layout.skipped && !sink_hides(layout, entry, &child.r#as))
        };
        let sinks = Vec::from_iter(capture.0.sinks.iter().map(|sink| &sink.name).filter(takes_array));
        fitting.child(child, &child.r#as.clone(), &sinks)?;
    }
    entry.children = children;
    Ok(fitting.exposures)
}

impl<D: FnMut(&TableName) -> Result<Option<ChildTable>, Problem>> Fitting<'_, D> {
    /// `path` is that of its array within the document, which goes to these sinks.
    fn child(&mut self, child: &mut Child, path: &str, sinks: &[&String]) -> Result<(), ShapingError> {
        let (capture, table) = (self.capture, TableName::parse(&child.from).stored(self.capture.1));
        let Some(ChildTable { schema, details, history, own }) = (self.describe)(&table)? else {
            return Ok(());
        };
        let naming = Naming::new(&Table::of_child(child), &schema, &history);
        child.columns = hiding::under_present_names(&child.columns, &naming);
        let own = own.transpose().and_then(|own| own.map(|own| checked(own.entry, &schema, &table)).transpose());
        let own = own.map_err(|problem| {
            let message = format!("table {} is held back with its child {table}: {problem}", self.name);
            ShapingError::Table(Problem::new(Reason::HidingInDoubt, message))
        })?;

        let (rules, lists) = (&child.columns, capture.0.table_lists());
        // A table may be excluded from a wildcard only so that it is not captured by itself.
        let is_excluding =
            |entry: &&Table| own.is_none() && entry.pattern().matches(capture.1, &table.database, &table.table);
        let excluding = Vec::from_iter(capture.0.tables.iter().filter(is_excluding));
        let names_of = |column: &str| naming.present.get(column).into_iter().flatten();
        let is_asked_for = |column: &str| rules.include.iter().any(|name| lower(name) == column);
        for column in naming.present.keys().filter(|column| !rules.hides(column)) {
            let inputs =
                details.inputs().filter(|(generated, _)| *generated == column.as_str() && !is_asked_for(column));
            let origins = Vec::from_iter([column.as_str()].into_iter().chain(inputs.map(|(_, input)| input)));
            let mut expose = |sink: Option<&String>, hidden: &str| {
                let origin = format!("taken from the hidden column {hidden} of {table}");
                self.exposures.extend(Exposure::new(capture, sink, self.name, &format!("{path}.{column}"), origin));
            };
            // What the table's own `include` merely leaves out may be asked for by name.
            let is_hidden = |origin: &&&str| {
                own.as_ref().is_some_and(|own| {
                    derived::hides_by_name(own, origin)
                        || (own.columns.drops(origin) && !naming.key.contains(**origin) && !is_asked_for(origin))
                }) || excluding.iter().any(|entry| names_of(origin).any(|name| derived::hides_by_name(entry, name)))
            };
            origins.iter().filter(is_hidden).for_each(|hidden| expose(None, hidden));
            for (list, sink) in lists.iter().filter_map(|list| Some((list, &list.sink?.name))) {
                let Some(index) = capture.position(list, &table).filter(|_| sinks.contains(&sink)) else { continue };
                let is_hidden = |origin: &&&str| {
                    let published = own.iter().map(|own| published_name(own, origin));
                    names_of(origin)
                        .cloned()
                        .chain(published)
                        .any(|name| derived::hides_by_name(&list.entries[index], &name))
                };
                origins.iter().filter(is_hidden).for_each(|hidden| expose(Some(sink), hidden));
            }
        }
        // A child's key can be hidden too.
        let (entry, keyless) = (Table::of_child(child), Schema { key: Vec::new(), ..schema });
        let alone = Fitted { entry, layouts: BTreeMap::new(), withheld: Vec::new() };
        self.exposures.extend(derived::exposures(capture, &table, &keyless, &details, &alone));
        child.children.iter_mut().try_for_each(|own| self.child(own, &format!("{path}.{}", own.r#as), sinks))
    }
}

/// An entry for one table that hides a column which is not there may have been meant for another, which it would show.
fn checked(own: Table, schema: &Schema, table: &TableName) -> Result<Table, Problem> {
    let is_known =
        |name: &String| schema.position(name).is_some() || added_columns(&own).any(|added| added == lower(name));
    match own
        .columns
        .exclude
        .iter()
        .chain(own.columns.mask.keys())
        .find(|name| !own.pattern().is_wildcard() && !is_known(name))
    {
        Some(name) => Err(Problem::new(
            Reason::HidingInDoubt,
            format!("the entry for {table} hides the column {name}, which is not there: correct or remove that name"),
        )),
        None => Ok(own),
    }
}
