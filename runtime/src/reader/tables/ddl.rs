//! What each statement does to the captured tables and their targets.

use syncline_crds::report::{Problem, Reason};

use super::Tables;
use crate::{
    model::{Alteration, ColumnKind, KeySpans, LoggedEdit, TableName, lower},
    mysql::ddl::Effect,
    reader::{Capture, changes, context::ReaderContext},
    state::{Action, CopyTask, TableState},
};

pub fn apply(context: &mut ReaderContext<'_>, tables: &mut Tables, effect: &Effect) -> Result<(), Problem> {
    match (effect, effect.table().and_then(|name| tables.get_mut(name))) {
        (Effect::Create(name) | Effect::Replace(name), None) => {
            tables.capture(
                context,
                name,
                Some(CopyTask::for_all(Reason::Snapshot).because("the table was created or renamed")),
            )?;
        }
        (Effect::Create(name), Some(table)) if !table.state.is_settled => {
            table.state.edit().partitions = None;
            tables.refresh(context, name, true)?;
        }
        (Effect::Replace(name), Some(table)) => {
            table.state.edit().partitions = None;
            table.recopy(
                context,
                Reason::TableReplaced,
                "RENAME TABLE or EXCHANGE PARTITION put other rows in its place",
            );
            tables.refresh(context, name, true)?;
        }
        (Effect::Alter(name, alteration), _) => alter(context, tables, name, alteration)?,
        (Effect::Truncate(_), Some(table)) => table.sweep(&mut context.publisher, Reason::Truncated)?,
        (Effect::Create(_) | Effect::Truncate(_) | Effect::DropTrigger, _) => {}
        (Effect::Drop { table, renamed_to }, _) => tables.drop_table(context, table, renamed_to.as_ref())?,
        (Effect::Moves(moves), _) => {
            let (by_name, histories) = tables.with_histories();
            histories.record_moves(context, by_name, moves);
        }
        (Effect::DropDatabase(database), _) => {
            for name in tables.names().iter().filter(|name| name.database == *database) {
                tables.drop_table(context, name, None)?;
            }
        }
    }
    Ok(())
}

fn alter(
    context: &mut ReaderContext<'_>,
    tables: &mut Tables,
    name: &TableName,
    alteration: &Alteration,
) -> Result<(), Problem> {
    let (by_name, histories) = tables.with_histories();
    histories.edit(context, name, by_name.get(name), |history| history.alter(alteration));
    let Some(table) = tables.get_mut(name) else { return Ok(()) };
    let emptied = changes::emptied_spans(&table.state, alteration)
        .and_then(|(column, spans)| Some(KeySpans { column: table.published_name(column)?.into(), spans }));
    // Only a sink still knows the keys of those rows.
    let emptied = emptied.zip(table.epoch()).filter(|_| table.state.is_settled && !context.capture.0.sinks.is_empty());
    let is_edit = !alteration.edits.is_empty() && table.state.details.is_some();
    let rewrite = (alteration.rewrites_rows && emptied.is_none() && !is_edit).then(|| alteration.cause.clone());
    let rewrite = rewrite.or_else(|| changes::side_effect(&table.state, alteration));
    if let Some((spans, epoch)) = emptied.filter(|_| rewrite.is_none()) {
        let (origin, column, values) = (table.state.origin.clone(), String::new(), vec![0.into()]);
        let action = Action::Recheck { origin, epoch, column, values, emptied: Some(spans) };
        context.publisher.raise_barrier(Vec::new(), |_| action)?;
    }
    let drops_key = changes::drops_primary_key(&table.state, alteration);
    let was_known = table.state.is_settled && table.state.details.is_some();
    let state = table.state.edit();
    state.dropped_columns.extend(alteration.dropped.iter().cloned());
    state.dropped_columns.retain(|column| !alteration.added.contains(column));
    let partitions = state.partitions.take().filter(|known| !alteration.modified.contains(&lower(&known.column)));
    state.partitions = partitions.and_then(|known| known.after(&alteration.partitions));
    if let Some(cause) = &rewrite {
        table.recopy(context, Reason::SchemaChanged, cause);
    } else {
        log_edits(context.capture, table.state.edit(), alteration);
    }
    let checked = if was_known && !alteration.is_lax { &alteration.modified[..] } else { &[] };
    let is_compared = tables.refresh_after(context, name, alteration.touches_columns, checked)? && was_known;
    let Some(table) = tables.get_mut(name).filter(|_| rewrite.is_none()) else { return Ok(()) };
    if drops_key && !(is_compared && changes::has_primary_key(&table.state)) {
        table.recopy(context, Reason::SchemaChanged, "DROP PRIMARY KEY");
    } else if alteration.needs_comparing && !is_compared {
        let changed = alteration.modified.first().map_or("the table".into(), |column| format!("column {column}"));
        let cause = format!("ALTER TABLE changed {changed}, and its definitions before and after are not both known");
        table.recopy(context, Reason::SchemaChanged, &cause);
    } else if alteration.resets_odd_dates {
        let columns = table.definition().into_iter().flat_map(|definition| &definition.schema.columns);
        let dates = columns.filter(|column| matches!(column.kind, ColumnKind::Date | ColumnKind::DateTime { .. }));
        let dates: Vec<_> = dates.map(|column| column.name.clone()).collect();
        if !dates.is_empty() && table.identity().is_some() {
            table.recopy(context, Reason::SchemaChanged, "ALTER TABLE may have reset dates, and the table has no key");
        } else if !dates.is_empty() {
            table.reads.edit().refreshes.add_zero_dates(dates);
        }
    }
    Ok(())
}

fn log_edits(capture: Capture<'_>, table: &mut TableState, alteration: &Alteration) {
    let entry = capture.entry(&TableName::of(&table.origin));
    for mut edit in alteration.edits.iter().cloned() {
        match &mut edit {
            LoggedEdit::Add { column, value } => {
                drop(value.take_if(|_| entry.is_none_or(|entry| entry.columns.hides(column))))
            }
            LoggedEdit::Rename { from, to } => table.details.iter_mut().for_each(|details| details.rename(from, to)),
        }
        table.edits.push(edit);
    }
}
