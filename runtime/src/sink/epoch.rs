//! An epoch as one sink sees it: under that sink's layout, with its target's name and only its columns.

use std::sync::Arc;

use jiff::tz::TimeZone;
use syncline_crds::{
    Deletes, Layout, same_column,
    template::{self, Piece},
};

use super::{Capabilities, template::Template};
use crate::{
    model::{Column, ColumnKind, Comments, Origin, Schema},
    record::Projection,
    state::{Epoch, Outgoing, WantedTarget},
};

/// The column that `deletes: Mark` adds.
pub const DELETED: &str = "_syncline_deleted";

#[derive(Clone, Debug)]
pub struct SinkEpoch {
    pub origin: Origin,
    pub number: u64,
    /// Not yet fitted to the store's rules. For a routed table it stands for all its targets, and for Redis it is a
    /// pattern of keys.
    pub target: String,
    /// Whether the target can receive several origins.
    pub merged: bool,
    pub schema: Schema,
    pub layout: Layout,
    /// Its targets are only kept current until a rebuild takes over.
    pub(super) is_outgoing: bool,
    /// For a routed table, the template of its targets' names.
    pub(super) routed_name: Option<Vec<Piece>>,
    /// In a store that has them, the template of a row's id.
    pub(super) id: Option<Vec<Piece>>,
    pub(super) routing: Option<Vec<Piece>>,
    /// As the records have it.
    pub(super) recorded: Arc<Epoch>,
}

impl SinkEpoch {
    pub fn new(epoch: Epoch, sink: &syncline_crds::Sink) -> Self {
        let layout = epoch.layouts.get(&sink.name).cloned().unwrap_or_default();
        let mut name = layout
            .to
            .as_ref()
            .map_or_else(|| vec![Piece::Text(epoch.target.clone())], |to| pieces(to, &epoch, &epoch.target));
        name.extend(layout.revision.map(|revision| Piece::Text(revision_suffix(revision))));
        let mut target = show(&name, str::to_owned, |column| format!("{{{column}}}"));
        let id = layout.key.as_deref().or(sink.ids().map(|ids| ids.default)).map(|id| pieces(id, &epoch, &target));
        let routing = layout.routing.as_ref().map(|routing| pieces(routing, &epoch, &target));
        if let Some(id) = id.as_ref().filter(|_| sink.ids().is_some_and(|ids| ids.form_targets)) {
            let escape = |text: &str| {
                text.chars().flat_map(|c| r"*?[]\".contains(c).then_some('\\').into_iter().chain([c])).collect()
            };
            target = show(id, escape, |_| "*".into());
        }
        let mut schema = projection(&epoch.schema, &layout).schema;
        if layout.deletes == Deletes::Mark {
            let kind = ColumnKind::Integer { bytes: 1, unsigned: false };
            schema.columns.push(Column { name: DELETED.into(), kind, nullable: true });
        }
        Self {
            origin: epoch.origin.clone(),
            number: epoch.number,
            target,
            merged: if layout.to.is_some() {
                layout.merged || (epoch.merged && uses_target(&layout))
            } else {
                epoch.merged
            },
            schema,
            routed_name: name.iter().any(|piece| matches!(piece, Piece::Column { .. })).then_some(name),
            id,
            routing,
            layout,
            is_outgoing: false,
            recorded: epoch.into(),
        }
    }

    /// The same rows, placed as the outgoing targets have them. What is hidden now is hidden there too.
    pub fn in_outgoing(&self, sink: &syncline_crds::Sink, outgoing: &Outgoing) -> Option<Self> {
        let Layout { skipped, exclude, mask, lenient, hash_key, deletes, .. } = self.layout.clone();
        let layout = Layout { exclude, mask, lenient, hash_key, deletes, ..outgoing.layout.clone() };
        let recorded = Epoch { layouts: [(sink.name.clone(), layout)].into(), ..(*self.recorded).clone() };
        Some(Self { is_outgoing: true, ..Self::new(recorded, sink) })
            .filter(|epoch| !skipped && epoch.target == outgoing.target)
    }

    /// The entry of the sink's `tables` that the table follows.
    pub fn entry<'a>(&self, sink: &'a syncline_crds::Sink) -> Option<&'a syncline_crds::SinkTable> {
        sink.entry(self.layout.name_case, &self.origin.database, &self.origin.table)
    }

    /// MySQL's. They may name columns that this sink does not get.
    pub fn comments(&self) -> &Comments {
        &self.recorded.comments
    }

    pub fn is_routed(&self) -> bool {
        self.routed_name.is_some()
    }

    /// Whether the column is in the key or in a template.
    pub(super) fn places_rows_by(&self, column: usize) -> bool {
        let is_it =
            |piece: &Piece| matches!(piece, Piece::Column { name, .. } if self.schema.position(name) == Some(column));
        let mut pieces = [&self.routed_name, &self.id, &self.routing].into_iter().flatten().flatten();
        self.schema.key.contains(&column) || pieces.any(is_it)
    }

    /// Whether the sink has the column's own values, and no row's place depends on them.
    pub fn keeps_as_is(&self, name: &str) -> bool {
        self.schema.position(name).is_some_and(|column| !self.places_rows_by(column)) && !self.masks(name)
    }

    pub fn masks(&self, name: &str) -> bool {
        self.layout.mask.keys().any(|masked| same_column(masked, name))
    }

    /// Refuses a wildcard entry's rule that may be meant for something inside a column, which it would not reach.
    pub(super) fn check_hidden_within(&self) -> Result<(), String> {
        for hidden in self.layout.exclude.iter().chain(self.layout.mask.keys()).filter(|_| self.layout.lenient) {
            let is_meant = |column: &&Column| {
                let has_members =
                    matches!(column.kind, ColumnKind::JsonValue | ColumnKind::Point | ColumnKind::Children { .. });
                let is_path = hidden.split_once('.').is_some_and(|(head, _)| same_column(head, &column.name));
                (has_members && is_path) || has_child_column(&column.kind, hidden)
            };
            if let Some(Column { name, .. }) = self.schema.columns.iter().find(is_meant) {
                return Err(format!(
                    "the sink hides {hidden}, but can hide only whole columns, and nothing inside column {name}. Hide \
                     all of {name}, hide {hidden} in spec.tables, or give the table its own entry in the sink"
                ));
            }
        }
        Ok(())
    }

    /// The templates of a row's target, id and routing.
    pub(super) fn templates(&self) -> Result<[Option<Template>; 3], String> {
        let zone = self.datetime_zone().unwrap_or(TimeZone::UTC);
        let fit = |pieces: &Vec<Piece>| Template::new(pieces, &self.schema, self.merged, zone.clone());
        Ok([
            self.routed_name.as_ref().map(fit).transpose()?,
            self.id.as_ref().map(|pieces| fit(pieces)?.into_id(&self.schema)).transpose()?,
            self.routing.as_ref().map(fit).transpose()?,
        ])
    }

    /// Whether a row's id follows from its key alone.
    pub fn has_fixed_ids(&self) -> bool {
        let is_in_key = |name| self.schema.position(name).is_some_and(|column| self.schema.key.contains(&column));
        self.id.iter().flatten().all(|piece| !matches!(piece, Piece::Column { name, .. } if !is_in_key(name)))
    }

    /// Whether a row of another table in the target can have the id of one of this table's rows.
    pub fn shares_ids(&self) -> bool {
        let names = |part: &str| self.layout.key.as_ref().is_some_and(|key| key.contains(part));
        let names_origin = ["{_source}", "{_database}", "{_table}"].into_iter().all(names);
        self.merged && !names_origin && self.id.as_ref().is_some_and(|id| !id.contains(&Piece::Key))
    }

    pub fn shares_ids_with(&self, other: &Self) -> bool {
        self.shares_ids() && other.origin != self.origin && (&other.target, &other.id) == (&self.target, &self.id)
    }

    /// Whether each row has the same target and id in both.
    pub fn places_rows_like(&self, other: &Self) -> bool {
        let places = |epoch: &Self| {
            let named = epoch.id.iter().flatten().filter_map(|piece| match piece {
                Piece::Column { name, .. } => epoch.schema.position(name),
                _ => None,
            });
            let columns = epoch.schema.key.iter().copied().chain(named).map(|index| &epoch.schema.columns[index]);
            let columns: Vec<_> = columns.map(|column| (column.name.clone(), column.kind.clone())).collect();
            (columns, epoch.id.clone(), epoch.layout.time_zone.clone(), epoch.merged)
        };
        self.target == other.target && places(self) == places(other)
    }

    /// Whether both name routed targets that begin alike, so that whoever reads them by a pattern gets both sets.
    pub fn is_routed_beside(&self, other: &Self) -> bool {
        let start = |epoch: &Self| epoch.target.split('{').next().map(str::to_owned);
        self.is_routed()
            && other.is_routed()
            && self.layout.revision == other.layout.revision
            && start(self) == start(other)
    }

    /// Whether the table's rows are, in the new epoch, where they were but for their keys.
    pub fn is_rekeyed_in(&self, new: &Self, can: &Capabilities) -> bool {
        new.target == self.target || (!can.has_targets && new.layout.key != self.layout.key)
    }

    /// Whether the manifest, as it was then or as it is now, says that rows stay for good.
    pub fn keeps_rows(&self, sink: &syncline_crds::Sink) -> bool {
        let now = self.entry(sink).and_then(|entry| entry.deletes).unwrap_or(sink.deletes);
        [self.layout.deletes, now].contains(&Deletes::Keep)
    }

    /// Asks the coordinator for one of a routed table's targets.
    pub fn want(&self, sink: &str, name: &str, is_for_rows: bool) -> WantedTarget {
        let (origin, template) = (self.origin.clone(), self.target.clone());
        WantedTarget { sink: sink.into(), origin, name: name.into(), template, is_for_rows, is_missed: false }
    }

    /// The columns that the table brings, without any that the sink adds.
    pub fn recorded_columns(&self) -> &[Column] {
        &self.schema.columns[..self.schema.columns.len() - usize::from(self.layout.deletes == Deletes::Mark)]
    }

    /// The zone in which the store's TIMESTAMP values are, where they have no offset.
    pub fn stored_zone(&self) -> TimeZone {
        zone(self.layout.stored_zone.as_deref()).unwrap_or(TimeZone::UTC)
    }

    pub(super) fn datetime_zone(&self) -> Option<TimeZone> {
        zone(self.layout.time_zone.as_deref())
    }
}

/// What to say of an option that names a column which none of its tables has.
pub(super) fn unknown_column(field: &str, name: &str, epochs: &[&SinkEpoch]) -> Option<String> {
    (!epochs.is_empty() && epochs.iter().all(|epoch| epoch.schema.position(name).is_none())).then(|| {
        format!("{field} names {name}, and the sink gets no such column from its tables: correct or remove it")
    })
}

fn has_child_column(kind: &ColumnKind, name: &str) -> bool {
    let ColumnKind::Children { columns } = kind else { return false };
    columns.iter().any(|column| same_column(&column.name, name) || has_child_column(&column.kind, name))
}

fn zone(name: Option<&str>) -> Option<TimeZone> {
    syncline_crds::time_zone(name?)
}

fn uses_target(layout: &Layout) -> bool {
    layout.to.as_ref().is_some_and(|to| to.contains("{_target}"))
}

pub(super) fn revision_suffix(revision: u32) -> String {
    format!("-r{revision}")
}

pub(super) fn projection(schema: &Schema, layout: &Layout) -> Projection {
    let drops = |_, name: &str| layout.exclude.iter().any(|excluded| same_column(excluded, name));
    Projection::new(schema, drops, &layout.mask, &Default::default())
}

/// With all that is the same for every row filled in.
fn pieces(text: &str, Epoch { origin, .. }: &Epoch, target: &str) -> Vec<Piece> {
    let fill = |piece| match piece {
        Piece::Source => Piece::Text(origin.source.clone()),
        Piece::Database => Piece::Text(origin.database.clone()),
        Piece::Table => Piece::Text(origin.table.clone()),
        Piece::Target => Piece::Text(target.into()),
        other => other,
    };
    // A manifest with a broken template is refused before it reaches a reader.
    template::parse(text).unwrap_or_else(|_| vec![Piece::Text(text.into())]).into_iter().map(fill).collect()
}

fn show(pieces: &[Piece], text: impl Fn(&str) -> String, column: impl Fn(&str) -> String) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Text(literal) => text(literal),
        Piece::Column { name, format: template::Format::Plain } => column(name),
        Piece::Column { name, format: template::Format::Padded(width) } => column(&format!("{name}:0{width}")),
        Piece::Column { name, format: template::Format::Date(format) } => column(&format!("{name}:{format}")),
        _ => column("_key"),
    };
    pieces.iter().map(piece).collect()
}
