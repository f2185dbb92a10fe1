//! The connections through which lookups read: one to each source.

use super::Server;
use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
    time::{Duration, Instant},
};

use syncline_crds::report::{Problem, Reason};

use super::{
    Connector,
    catalog::Catalog,
    snapshot::{ReadFailure, Reading, Selector},
};
use crate::{
    config::Config,
    host,
    model::{Definition, Found, GtidSet, Origin, TableName},
    ports::Lookups,
    record::Chunk,
};

const IDLE_CONNECTION: Duration = Duration::from_secs(5);

pub struct LookupServers {
    config: Config,
    catalogs: BTreeMap<String, Catalog>,
    selectors: Vec<(Origin, Arc<Selector>)>,
    last_used: Option<Instant>,
}

impl LookupServers {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone(), catalogs: BTreeMap::new(), selectors: Vec::new(), last_used: None }
    }

    pub fn catalog(&mut self, source: &str) -> Result<&mut Catalog, Problem> {
        self.last_used = Some(host::now());
        Ok(match self.catalogs.entry(source.to_owned()) {
            Entry::Occupied(reached) => reached.into_mut(),
            Entry::Vacant(absent) => {
                let spec = self.config.pipeline.spec.sources.iter().find(|spec| spec.name == source);
                let spec =
                    spec.ok_or_else(|| Problem::new(Reason::InvalidManifest, format!("there is no source {source}")))?;
                absent.insert(Catalog::reach(Connector::new(&self.config, &spec.mysql)?)?)
            }
        })
    }

    /// The inner failure concerns this table alone.
    fn reading<T>(
        &mut self,
        origin: &Origin,
        definition: &Definition,
        read: impl FnOnce(&mut Reading<'_>) -> Result<T, ReadFailure>,
    ) -> Result<Result<T, ReadFailure>, Problem> {
        let known = self.selectors.iter().find(|(of, selector)| of == origin && selector.definition == *definition);
        let selector = match known {
            Some((_, selector)) => selector.clone(),
            None => {
                let selector = Arc::new(self.catalog(&origin.source)?.selector(origin, definition)?);
                self.selectors.push((origin.clone(), selector.clone()));
                selector
            }
        };
        self.catalog(&origin.source)?.read(&selector, read)
    }
}

impl Lookups for LookupServers {
    fn definition(&mut self, source: &str, table: &TableName, key: &[String]) -> Result<(TableName, Found), Problem> {
        let catalog = self.catalog(source)?;
        let table = table.stored(catalog.server.name_case());
        catalog.definition(&table, key).map(|found| (table, found))
    }

    fn collation(&mut self, origin: &Origin, column: &str) -> Result<Option<String>, Problem> {
        self.catalog(&origin.source)?.collation(&TableName::of(origin), column)
    }

    fn indexes(&mut self, origin: &Origin) -> Result<Vec<(String, Vec<String>)>, Problem> {
        self.catalog(&origin.source)?.indexes(&TableName::of(origin))
    }

    fn read(&mut self, origin: &Origin, definition: &Definition, keys: &[String]) -> Result<Option<Chunk>, Problem> {
        self.reading(origin, definition, |reading| reading.read_now(keys)).map(Result::ok)
    }

    fn is_visible(
        &mut self,
        origin: &Origin,
        definition: &Definition,
        keys: &[String],
        passed: Option<&GtidSet>,
    ) -> Result<bool, Problem> {
        let visible = self.reading(origin, definition, |reading| reading.is_visible(keys, passed))?;
        Ok(!matches!(visible, Ok(false) | Err(ReadFailure::Busy)))
    }

    fn ensure_unchanged(&mut self, source: &str) -> Result<(), Problem> {
        self.catalog(source)?.with_server(Server::ensure_unchanged)
    }

    fn disconnect_if_idle(&mut self) {
        if self.last_used.take_if(|at| host::since(*at) > IDLE_CONNECTION).is_some() {
            self.catalogs.values_mut().for_each(Catalog::disconnect);
        }
    }
}
