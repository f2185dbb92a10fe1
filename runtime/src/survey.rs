//! A manifest's tables as its sources have them now, for the commands that look at a pipeline from outside.

use std::sync::Arc;

use syncline_crds::{Source, Table, report::Problem};

use crate::{
    config::Config,
    log::state::Epoch,
    reader::Capture,
    source::{
        Connector, Server, TableName,
        catalog::{Catalog, Found},
        definition::Definition,
    },
    transform::{Fault, Transform, Workshop},
};

pub struct Survey<'a> {
    config: &'a Config,
    pub source: &'a Source,
    pub catalog: Catalog,
    pub workshop: Workshop,
}

pub struct Surveyed<'a> {
    pub name: TableName,
    pub entry: &'a Table,
    pub definition: Definition,
    pub transform: Option<Transform>,
    /// What a reader that started now would write under.
    pub epoch: Epoch,
}

impl<'a> Survey<'a> {
    pub fn new(config: &'a Config, source: &'a Source) -> Result<Self, Problem> {
        let (server, connection) = Server::reach(Connector::of_source(config, source)?)?;
        Ok(Self {
            config,
            source,
            catalog: Catalog::new(Arc::new(server), Some(connection)),
            workshop: Workshop::default(),
        })
    }

    pub fn captured(&mut self) -> Result<Vec<TableName>, Problem> {
        let mut names = self.catalog.tables()?;
        names.retain(|name| Capture(&self.config.pipeline.spec).entry(name).is_some());
        names.sort();
        Ok(names)
    }

    /// `None` if the table has gone. The inner problem concerns this table alone.
    pub fn table(&mut self, name: &TableName) -> Result<Option<Result<Surveyed<'a>, Problem>>, Problem> {
        let (config, capture) = (self.config, Capture(&self.config.pipeline.spec));
        let Some(entry) = capture.entry(name) else { return Ok(None) };
        let definition = match self.catalog.definition(name, &entry.key)? {
            Found::Readable(definition) => definition,
            Found::Unreadable(problem) => return Ok(Some(Err(problem))),
            Found::Missing => return Ok(None),
        };
        let origin = name.at(&self.source.name);
        let transform = entry
            .has_transform()
            .then(|| Transform::new(config, &mut self.workshop, entry, &origin, &definition.schema));
        let transform = match transform.transpose() {
            Ok(transform) => transform,
            Err(Fault::Source(problem)) => return Err(problem),
            Err(fault) => return Ok(Some(Err(fault.into_problem(name)))),
        };
        let (target, shape) = (entry.target(&name.database, &name.table), transform.as_ref().map(|it| &it.shape));
        let epoch = Epoch {
            origin,
            number: 0,
            merged: capture.merges(&target),
            target,
            schema: shape.map_or(&definition.schema, |shape| &shape.schema).clone(),
            partitions: 0,
            looked_up: shape.map(|shape| shape.looked_up.clone()).unwrap_or_default(),
            layouts: Capture::layouts(config, name)?,
        };
        Ok(Some(Ok(Surveyed { name: name.clone(), entry, definition, transform, epoch })))
    }
}
