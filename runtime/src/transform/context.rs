//! What outlives one table's transform: the lookups' caches, and the loaded functions.

use std::collections::HashMap;

use super::{cache::Match, digest, function::Function, lookup::LookupTables};
use crate::ports::Lookups;

/// What the transforms of one source's tables share.
pub struct TransformContext {
    pub lookups: LookupTables,
    /// By the module's digest.
    pub(super) functions: HashMap<String, Function>,
    /// The key and the matches of the row in hand, kept here to spare each row their allocation.
    pub(super) key: Vec<u8>,
    pub(super) matches: Vec<Match>,
}

impl TransformContext {
    pub fn new(sources: Box<dyn Lookups>) -> Self {
        Self { lookups: LookupTables::new(sources), functions: HashMap::new(), key: Vec::new(), matches: Vec::new() }
    }

    /// Gives the module's digest.
    pub(super) fn load(&mut self, module: &[u8]) -> Result<String, String> {
        let digest = digest::of_bytes(module);
        if !self.functions.contains_key(&digest) {
            self.functions.insert(digest.clone(), Function::load(module)?);
        }
        Ok(digest)
    }
}
