//! Works out what a table's records hold, and which targets it may join beside this source's tables and the others'.

use std::collections::BTreeMap;

use syncline_crds::{
    Layout,
    report::{Problem, Reason},
};

use super::{by_name::ByName, histories::Histories};
use crate::{
    model::{Definition, TableName},
    reader::{
        capture::{
            ShapingError, UnlikeMerge,
            children::{self, ChildTable},
            derived, merges,
        },
        context::ReaderContext,
    },
    state::{Checkpoint, TableState, watch_id},
    transform::{Transform, TransformContext},
};

pub struct Shaper {
    pub transforms: TransformContext,
    pub histories: Histories,
    /// The other sources' tables, and the revision of the state at which they were listed.
    others: (i64, Vec<TableState>),
}

pub struct Shaping {
    pub transform: Option<Transform>,
    pub merged: bool,
    pub layouts: BTreeMap<String, Layout>,
    pub withheld: Vec<Problem>,
}

impl Shaper {
    pub fn load(context: &ReaderContext<'_>, transforms: TransformContext) -> Result<Self, Problem> {
        Ok(Self { transforms, histories: Histories::load(context)?, others: Default::default() })
    }

    pub fn shape(
        &mut self,
        context: &mut ReaderContext<'_>,
        tables: &mut ByName,
        name: &TableName,
        definition: &Definition,
    ) -> Result<Shaping, ShapingError> {
        let (capture, table) = (context.capture, tables.get_mut(name).expect("it is followed"));
        let mut fitted = self.histories.fit(context, table, &definition.schema)?;
        check_watched(context, name, &fitted.entry)?;
        let details = table.state.details.clone().unwrap_or_default();
        let mut exposures = derived::exposures(capture, name, &definition.schema, &details, &fitted);
        exposures.extend(children::fit(capture, name, &mut fitted, |child| {
            let described = context.source.catalog().look_up(child, &[])?;
            ChildTable::new(described, |schema| self.histories.fit_child(context, child, schema))
        })?);
        table.awaited = exposures.iter().map(|exposure| exposure.approval.clone()).collect();
        let transform = derived::build_transform(
            context.config,
            &mut self.transforms,
            &table.state.origin,
            definition,
            &mut fitted,
            &exposures,
        )?;

        let is_early = !have_earlier_sources_begun(context);
        self.list_others(context)?;
        let (before, all) = (&*tables[name].state, tables.values().map(|table| &*table.state).chain(&self.others.1));
        let in_target = || tables.in_target(&before.target).map(|table| &*table.state).chain(&self.others.1);
        let joined =
            if before.defined.is_some() { Ok(before.merged) } else { merges::join(capture, before, in_target()) };
        let joining = TableState {
            merged: joined.map_err(ShapingError::Table)?,
            defined: Some((0, definition.clone())),
            shape: transform.as_ref().map(|transform| transform.shape.clone()),
            layouts: fitted.layouts.clone(),
            ..before.clone()
        };
        let unlike = merges::unlike_merges(capture, &joining, Some(before), all);
        let table = tables.get_mut(name).expect("it is followed");
        table.awaited.extend(unlike.iter().map(|merge| merge.approval.clone()));
        if table.state.defined.is_none() {
            table.state.edit().joined_early = is_early;
        }
        unlike.iter().try_for_each(|merge| fitted.hold_back(merge.sink.as_deref(), merge.problem()))?;
        Ok(Shaping { transform, merged: joining.merged, layouts: fitted.layouts, withheld: fitted.withheld })
    }

    pub fn unlike_early_merges(
        &mut self,
        context: &ReaderContext<'_>,
        tables: &mut ByName,
    ) -> Result<Vec<UnlikeMerge>, Problem> {
        let mut found = Vec::new();
        if tables.values().any(|table| table.state.joined_early) && have_earlier_sources_begun(context) {
            self.list_others(context)?;
            for table in tables.values_mut().filter(|table| table.state.joined_early) {
                match merges::unlike_merges(context.capture, &table.state, None, self.others.1.iter()) {
                    unlike if unlike.is_empty() => table.state.edit().joined_early = false,
                    unlike => found.extend(unlike),
                }
            }
        }
        Ok(found)
    }

    fn list_others(&mut self, context: &ReaderContext<'_>) -> Result<(), Problem> {
        let (state, mut tables) = (&context.topics.state, Vec::new());
        let revision = state.revision::<TableState>();
        if revision != self.others.0 {
            for source in context.capture.0.sources.iter().filter(|source| source.name != context.spec.name) {
                tables.extend(state.list::<TableState>(&format!("{}/", source.name))?);
            }
            self.others = (revision, tables);
        }
        Ok(())
    }
}

/// A source's first tables are committed with its first checkpoint.
fn have_earlier_sources_begun(context: &ReaderContext<'_>) -> bool {
    let mut earlier = context.capture.0.sources.iter().take_while(|source| source.name != context.spec.name);
    earlier.all(|source| matches!(context.topics.state.get::<Checkpoint>(&source.name), Ok(Some(_))))
}

/// A row that was looked up before that table's own reader began to watch it could go stale unnoticed.
fn check_watched(
    context: &ReaderContext<'_>,
    name: &TableName,
    entry: &syncline_crds::Table,
) -> Result<(), ShapingError> {
    for lookup in &entry.lookups {
        let Some(source) = lookup.source.as_ref().filter(|source| **source != context.spec.name) else { continue };
        if context
            .topics
            .state
            .get::<Checkpoint>(source)?
            .is_none_or(|theirs| !theirs.watched.contains(&watch_id(lookup)))
        {
            let message = format!("table {name} waits for the reader of source {source} to follow {}", lookup.from);
            return Err(ShapingError::Table(Problem::new(Reason::WaitingForDimension, message)));
        }
    }
    Ok(())
}
