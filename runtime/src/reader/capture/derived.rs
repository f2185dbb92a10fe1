//! Columns that would show a hidden one's values under another name: generated from it, or looked up from it.
//!
//! Such a column may be the very part that is meant to go out, as a city is of an address. So it is neither hidden nor
//! shown unasked: the table waits until the manifest does one or the other.

use sha2::{Digest, Sha256};
use syncline_crds::{
    NameCase, Table,
    report::{PendingApproval, Problem, Reason},
    same_column,
};

use super::{Capture, Fitted, ShapingError, grants, keyless, naming::sink_hides};
use crate::{
    config::Config,
    model::{Definition, Details, Origin, Schema, TableName, lower, table_of},
    transform::{Fault, Transform, TransformContext},
};

pub struct Exposure {
    /// Absent if the rule is in `spec.tables`.
    sink: Option<String>,
    pub approval: PendingApproval,
}

impl Exposure {
    /// `None` if it has been approved. `origin` says where the column's values come from.
    pub(super) fn new(
        capture: Capture<'_>,
        sink: Option<&String>,
        name: &TableName,
        column: &str,
        origin: String,
    ) -> Option<Self> {
        // The same for all shards.
        let described = serde_json::json!([sink, lower(column), origin]).to_string();
        let id = format!("show-{}", hex::encode(&Sha256::digest(described)[..6]));
        let place = sink.map_or_else(String::new, |sink| format!(" in sink {sink}"));
        let message = format!("table {name} would show{place} its column {column}, which is {origin}");
        (!capture.0.approvals.contains(&id))
            .then(|| Self { sink: sink.cloned(), approval: PendingApproval { id, message } })
    }
}

/// Those that no one has approved.
pub fn exposures(
    capture: Capture<'_>,
    name: &TableName,
    schema: &Schema,
    details: &Details,
    fitted: &Fitted,
) -> Vec<Exposure> {
    let mut found = Vec::new();
    let mut add = |sink: Option<&String>, column: &str, origin: String| {
        found.extend(Exposure::new(capture, sink, name, column, origin));
    };
    let (entry, rules) = (&fitted.entry, &fitted.entry.columns);
    let is_hidden = |column: &str| rules.hides(column) && !schema.key_columns().any(|key| lower(&key.name) == column);
    for (column, input) in
        details.inputs().filter(|(column, _)| schema.position(column).is_some() && !is_hidden(column))
    {
        let origin = || format!("generated from the hidden column {input}");
        if is_hidden(input) && !rules.include.iter().any(|name| same_column(name, column)) {
            add(None, column, origin());
        }
        for (sink, layout) in &fitted.layouts {
            if sink_hides(layout, entry, input) && !sink_hides(layout, entry, column) {
                add(Some(sink), column, origin());
            }
        }
    }
    for lookup in &entry.lookups {
        // It may be on a server that compares names differently.
        let table = table_of(lookup);
        let other = capture.entry(&table).or_else(|| Capture(capture.0, NameCase::Folded).entry(&table));
        for (theirs, column) in &lookup.columns {
            if other.is_some_and(|other| hides_by_name(other, theirs)) && !hides_by_name(entry, column) {
                add(None, column, format!("looked up from the hidden column {theirs} of {table}"));
            }
        }
    }
    found
}

/// Builds the table's transform, if it has one, once no exposure keeps the table from Kafka.
pub fn build_transform(
    config: &Config,
    transforms: &mut TransformContext,
    origin: &Origin,
    definition: &Definition,
    fitted: &mut Fitted,
    exposures: &[Exposure],
) -> Result<Option<Transform>, ShapingError> {
    for Exposure { sink, approval: PendingApproval { id, message } } in exposures {
        let message = format!("{message}, so it is held back. Hide that column too or, to show it, approve {id}");
        fitted.hold_back(sink.as_deref(), Problem::new(Reason::HidingInDoubt, message))?;
    }
    if definition.is_partly_granted() {
        grants::fit(&mut fitted.entry.columns, &definition.schema, origin).map_err(ShapingError::Table)?;
    }
    if !fitted.entry.has_transform() && !definition.is_keyless() && definition.nullable_key().next().is_none() {
        return Ok(None);
    }
    keyless::check(&fitted.entry, &TableName::of(origin), definition).map_err(ShapingError::Table)?;
    let built = Transform::new(config, transforms, &fitted.entry, origin, definition);
    let mut transform = built.map_err(|fault| match fault {
        Fault::Source(problem) => ShapingError::Source(problem),
        fault => ShapingError::Table(fault.into_problem(&TableName::of(origin))),
    })?;
    if definition.is_keyless() {
        keyless::identify(config, origin, definition, fitted, &mut transform)?;
    }
    Ok(Some(transform))
}

pub(super) fn hides_by_name(entry: &Table, column: &str) -> bool {
    entry.columns.exclude.iter().chain(entry.columns.mask.keys()).any(|name| same_column(name, column))
}
