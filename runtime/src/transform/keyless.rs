//! What a transform has to do with a table that has no key.

use std::sync::Arc;

use syncline_crds::Mask;

use super::{Expression, Transform};
use crate::record::{Coverage, HashKey, Identity};

impl Transform {
    /// How much of one of the source's columns can make a difference to the records.
    pub fn coverage(&self, column: usize) -> Coverage {
        let expressions = self.filter.iter().chain(self.computed.iter().map(|(_, expression, _)| expression));
        let matched = self.joins.iter().flat_map(|join| join.own.iter().copied());
        let is_read = expressions.flat_map(Expression::reads).chain(matched).any(|read| read == column);
        match self.projection.sources.iter().find(|(source, _)| *source == column) {
            _ if is_read || self.has_function() => Coverage::Value,
            Some((_, Some(Mask::Redact))) => Coverage::Presence,
            Some(_) => Coverage::Value,
            None => Coverage::Nothing,
        }
    }

    /// Another key gives every row another identity, so it is part of the digest.
    pub fn identify(&mut self, identity: Identity, key: Option<&HashKey>) {
        self.shape.digest.extend(key.map(HashKey::fingerprint));
        self.identity = Some(Arc::new(identity));
    }
}
