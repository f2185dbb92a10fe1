//! A manifest's tables as its sources have them now, and what a reader that started now would make of them.

use crate::reader::sources;
use std::collections::BTreeMap;

use syncline_crds::{Source, Table, report::Problem};

use super::Pipeline;
use crate::{
    model::{Definition, Details, Found, Origin, Schema, TableName},
    mysql::{Connector, Definitions, LookupServers, catalog::Catalog},
    reader::capture::{
        Capture, Census, Fitted, ShapingError,
        children::{self, ChildTable},
        derived, hiding, merges,
    },
    state::{Epoch, NameHistory, Renames, TableState},
    transform::{Transform, TransformContext},
};

/// For one source.
pub struct Inspector<'a> {
    pub pipeline: &'a Pipeline<'a>,
    pub source: &'a Source,
    pub capture: Capture<'a>,
    pub catalog: Catalog,
    pub transforms: TransformContext,
    known: &'a mut KnownTables,
}

/// What is known of all sources' tables. Each part is read when it is first needed.
#[derive(Default)]
pub struct KnownTables {
    recorded: Option<Recorded>,
    census: Option<Census>,
    inspected: Vec<TableState>,
}

/// What the pipeline's readers have recorded. It is empty if they have not run, or if Kafka can't be reached.
#[derive(Default)]
struct Recorded {
    histories: BTreeMap<Origin, NameHistory>,
    renames: Renames,
    tables: Vec<TableState>,
}

pub struct Inspected<'a> {
    pub name: TableName,
    pub entry: &'a Table,
    pub definition: Definition,
    pub transform: Option<Transform>,
    /// What a reader that started now would write under.
    pub epoch: Epoch,
    /// Its target, and then those that sinks give it instead.
    pub destination: String,
}

impl Recorded {
    fn read(pipeline: &Pipeline<'_>) -> Self {
        let read = || {
            let (state, mut renames) = (pipeline.state().ok()??, Renames::default());
            let histories = state.list::<NameHistory>("").ok()?.into_iter().inspect(|history| renames.add(history));
            let histories = histories.map(|history| (history.origin.clone(), history)).collect();
            Some(Self { histories, renames, tables: state.list("").ok()? })
        };
        read().unwrap_or_default()
    }
}

impl<'a> Inspector<'a> {
    pub fn new(pipeline: &'a Pipeline<'a>, source: &'a Source, known: &'a mut KnownTables) -> Result<Self, Problem> {
        let (config, catalog) = (pipeline.config, Catalog::reach(Connector::of_source(pipeline.config, source)?)?);
        let capture = Capture(&config.pipeline.spec, catalog.name_case());
        let transforms = TransformContext::new(Box::new(LookupServers::new(config)));
        Ok(Self { pipeline, source, capture, catalog, transforms, known })
    }

    /// In the order in which a reader would take them.
    pub fn captured(&mut self) -> Result<Vec<TableName>, Problem> {
        let mut names = self.catalog.tables()?;
        names.retain(|name| self.capture.entry(name).is_some());
        merges::sort_for_joining(self.capture, &mut names, &mut self.catalog).map(|()| names)
    }

    /// Adds to `problems` why the table is held back, from Kafka or from some sinks. `None` if no sink would get it, or
    /// if it has gone.
    pub fn table(&mut self, name: &TableName, problems: &mut Vec<Problem>) -> Result<Option<Inspected<'a>>, Problem> {
        self.shape(name, problems).or_else(|error| match error {
            ShapingError::Table(problem) => {
                problems.push(problem);
                Ok(None)
            }
            ShapingError::Source(problem) => Err(problem),
        })
    }

    fn shape(&mut self, name: &TableName, withheld: &mut Vec<Problem>) -> Result<Option<Inspected<'a>>, ShapingError> {
        let (config, capture, origin) = (self.pipeline.config, self.capture, name.at(&self.source.name));
        let Some(entry) = capture.entry(name) else { return Ok(None) };
        let definition = match self.catalog.definition(name, &entry.key)? {
            Found::Readable(definition) => definition,
            Found::Unreadable(problem) => return Err(ShapingError::Table(problem)),
            Found::Missing => return Ok(None),
        };
        let schema = &definition.schema;
        let (_, Some(fitted)) = self.fit(&origin, schema)? else { return Ok(None) };
        let mut fitted = fitted.and_then(|fitted| fitted.with_hash_key(config)).map_err(ShapingError::Table)?;
        let details = if capture.has_rules() { self.catalog.details(name)? } else { Details::default() };
        let mut exposures = derived::exposures(capture, name, schema, &details, &fitted);
        exposures.extend(children::fit(capture, name, &mut fitted, |child| {
            ChildTable::new(self.catalog.look_up(child, &[])?, |schema| self.fit(&child.at(&origin.source), schema))
        })?);
        let transform =
            derived::build_transform(config, &mut self.transforms, &origin, &definition, &mut fitted, &exposures)?;
        let mut state = TableState::new(origin, entry);
        (state.merged, state.layouts) = (capture.merges(&state.origin, &state.target), fitted.layouts.clone());
        state.defined = Some((0, definition.clone()));
        state.shape = transform.as_ref().map(|transform| transform.shape.clone());
        self.merge(&state, &mut fitted)?;
        state.layouts = fitted.layouts;
        let Some(epoch) = state.epoch(0, 0) else { return Ok(None) };
        let destination = self.destination(&state);
        self.known.inspected.push(state);
        withheld.extend(fitted.withheld);
        Ok(Some(Inspected { name: name.clone(), entry, definition, transform, epoch, destination }))
    }

    fn fit(
        &mut self,
        origin: &Origin,
        schema: &Schema,
    ) -> Result<(NameHistory, Option<Result<Fitted, Problem>>), Problem> {
        let (config, spec, mut history) = (self.pipeline.config, self.capture.0, NameHistory::new(origin.clone()));
        if !self.capture.has_rules() {
            let fitted = hiding::fit(self.capture, schema, &history, &Census::default());
            return Ok((history, fitted));
        }
        let recorded = self.known.recorded.get_or_insert_with(|| Recorded::read(self.pipeline));
        history = recorded.histories.get(origin).cloned().unwrap_or(history);
        history.learn(schema, &recorded.renames);
        let census = match &mut self.known.census {
            Some(census) => census,
            absent => {
                let mut census = Census::default();
                census.add_catalog(spec, &mut self.catalog)?;
                // A source that can't be reached is reported when its own turn comes.
                let others = spec.sources.iter().filter(|other| other.name != self.source.name);
                for mut catalog in others.flat_map(|other| Catalog::reach(Connector::of_source(config, other)?)) {
                    census.add_catalog(spec, &mut catalog)?;
                }
                census.add_histories(spec, recorded.histories.values());
                absent.insert(census)
            }
        };
        let fitted = hiding::fit(self.capture, schema, &history, census);
        Ok((history, fitted))
    }

    /// Fails if the table may not join its target, and withholds it from the sinks whose targets it may not join.
    fn merge(&mut self, table: &TableState, fitted: &mut Fitted) -> Result<(), ShapingError> {
        if !table.merged && table.layouts.values().all(|layout| !layout.merged) {
            return Ok(());
        }
        let recorded = &self.known.recorded.get_or_insert_with(|| Recorded::read(self.pipeline)).tables;
        let staying = recorded.iter().filter(|other| {
            let name = TableName::of(&other.origin);
            self.capture.entry(&name).is_some_and(|entry| entry.target(&name.database, &name.table) == other.target)
        });
        let before = recorded.iter().find(|before| before.origin == table.origin);
        let unlike = merges::unlike_merges(self.capture, table, before, self.known.inspected.iter().chain(staying));
        unlike.iter().try_for_each(|merge| fitted.hold_back(merge.sink.as_deref(), merge.problem()))
    }

    fn destination(&self, table: &TableState) -> String {
        let own = self.capture.0.sinks.iter().filter_map(|sink| match table.target_in(&sink.name) {
            None => Some(format!("not in sink {}", sink.name)),
            Some(target) => (target != table.target).then(|| format!("{target} in sink {}", sink.name)),
        });
        [table.target.clone()].into_iter().chain(own).collect::<Vec<_>>().join(", ")
    }

    /// Why a reader would refuse the source as one that was only renamed. Whether Kafka can be reached is said elsewhere.
    pub fn renaming(&mut self) -> Option<Problem> {
        let state = self.pipeline.own_state().ok()??;
        sources::refuse_renaming(&state, self.capture.0, &self.source.name, &mut self.catalog).err()
    }
}
