//! ALTER TABLE, one change at a time, after `SchemaChangeHandler.java` and the manual's `schema-change`.
//!
//! Most changes touch only metadata. A rewrite ends later, and its table takes no other change until then.

use std::time::Instant;

use super::{
    super::{
        Refusal,
        accounts::{Account, Privilege},
        catalog::{Catalog, JobState, SchemaChange, SchemaChanges, TableName, Wording, refusal},
        not_modelled,
        table::{Column, Sequence, Table},
        value::{CLUSTER_ZONE, Cell, Type},
    },
    column, properties,
    tokens::Tokens,
};

pub fn table(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let name = tokens.table_name()?;
    account.require(Privilege::Alter, &name)?;
    let name = TableName { stored: catalog.databases.table(&name, Wording::Definition)?.name.clone(), ..name };
    if catalog.schema_changes.is_rewriting(&name) {
        return Err(refusal(format_args!(
            "Table[{}]'s state(SCHEMA_CHANGE) is not NORMAL. Do not allow doing ALTER ops",
            name.stored
        )));
    }
    let of_partitions = tokens.take("MODIFY PARTITION ( * )");
    if tokens.take("SET") {
        let properties = properties::alterable(catalog, properties::read(tokens)?)?;
        tokens.end()?;
        let table = catalog.databases.table_mut(&name, Wording::Definition)?;
        table.properties.extend(properties.into_iter().filter(|_| !of_partitions));
        return Ok(());
    }
    let table = catalog.databases.table_mut(&name, Wording::Definition)?;
    if let Some(state) = change(table, &mut catalog.schema_changes, tokens)? {
        catalog.schema_changes.jobs.push(SchemaChange { table: name, state });
    }
    Ok(())
}

/// Gives the job that SHOW ALTER TABLE COLUMN will list, for a change that has one.
fn change(table: &mut Table, changes: &mut SchemaChanges, tokens: &mut Tokens) -> Result<Option<JobState>, Refusal> {
    if tokens.take(r#"ENABLE FEATURE "SEQUENCE_LOAD" WITH PROPERTIES ( "function_column.sequence_type" = "BIGINT" )"#) {
        tokens.end()?;
        table.sequence = Sequence::Hidden(Type::Integer(64));
    } else if tokens.take("ADD COLUMN") {
        add(table, tokens.last(column::read)?)?;
    } else if tokens.take("DROP COLUMN") {
        remove(table, &tokens.last(Tokens::name)?)?;
    } else if tokens.take("RENAME COLUMN") {
        return rename(table, &tokens.name()?, tokens.last(Tokens::name)?).map(|()| None);
    } else if tokens.take("MODIFY COMMENT") {
        table.comment = tokens.last(Tokens::literal)?;
        return Ok(None);
    } else {
        let name = tokens.expect("MODIFY COLUMN").and_then(|()| tokens.name())?;
        let position = existing(table, &name)?;
        if tokens.take("COMMENT") {
            table.columns[position].comment = tokens.last(Tokens::literal)?;
            return Ok(None);
        }
        // The new definition replaces the old one whole, comment included, but for the spelling of the name.
        let old = &table.columns[position];
        let column = tokens.last(|tokens| column::read_named(old.name.clone(), tokens))?;
        check_modification(table, old, &column)?;
        if !matches!((old.data_type, column.data_type), (Type::Varchar(_), Type::Varchar(_))) {
            let (ends, failure) = (Instant::now() + changes.rewrite_time, changes.next_failure.take());
            return Ok(Some(JobState::Running { ends, column, failure }));
        }
        table.columns[position] = column;
    }
    Ok(Some(JobState::Finished))
}

pub fn finish_due_rewrites(catalog: &mut Catalog) {
    let SchemaChanges { jobs, are_held, .. } = &mut catalog.schema_changes;
    for job in jobs.iter_mut().filter(|_| !*are_held) {
        if let JobState::Running { ends, column, failure } = &job.state
            && *ends <= Instant::now()
        {
            let table = failure.clone().map_or_else(|| catalog.databases.table_mut(&job.table, Wording::Load), Err);
            job.state = table
                .and_then(|table| rewrite(table, column))
                .map_or_else(JobState::Cancelled, |()| JobState::Finished);
        }
    }
}

fn existing(table: &Table, name: &str) -> Result<usize, Refusal> {
    table.position(name).map_err(|_| refusal(format_args!("Column[{name}] does not exists")))
}

/// Rows that are there read the default.
fn add(table: &mut Table, column: Column) -> Result<(), Refusal> {
    let name = &column.name;
    if table.position(name).is_ok() {
        return Err(refusal(format_args!("Can not add column which already exists in base table: {name}")));
    } else if column.in_key {
        return Err(not_modelled("adding a key column"));
    } else if column.auto_increments {
        return Err(refusal(format_args!("Can not add auto-increment column {name}")));
    } else if !column.fills_itself() {
        return Err(refusal(format_args!("Field '{name}' doesn't have a default value")));
    }
    table.rows.values_mut().for_each(|row| row.cells.push(column.default_cell()));
    table.columns.push(column);
    Ok(())
}

fn view_with<'a>(table: &'a Table, name: &str) -> Option<&'a String> {
    let has_it = |columns: &[String]| columns.iter().any(|column| column.eq_ignore_ascii_case(name));
    table.views.iter().find(|(_, columns)| has_it(columns)).map(|(view, _)| view)
}

fn remove(table: &mut Table, name: &str) -> Result<(), Refusal> {
    let position = table.position(name).map_err(|_| refusal(format_args!("Column does not exists: {name}")))?;
    if table.columns[position].in_key {
        return Err(refusal("Can not drop key column in Unique data model table"));
    } else if table.is_sequence(&table.columns[position]) {
        return Err(refusal(format_args!("Can not drop sequence mapping column[{name}]")));
    } else if let Some(view) = view_with(table, name) {
        return Err(refusal(format_args!("Can not drop column contained by mv, mv={view}")));
    }
    table.columns.remove(position);
    table.rows.values_mut().for_each(|row| drop(row.cells.remove(position)));
    Ok(())
}

/// The refusals are those that Doris's regression test of RENAME COLUMN expects.
fn rename(table: &mut Table, old: &str, new: String) -> Result<(), Refusal> {
    column::check_name(&new)?;
    if old.eq_ignore_ascii_case(&new) {
        return Err(refusal("Same column name"));
    } else if table.position(&new).is_ok() {
        return Err(refusal(format_args!("Column name[{new}] is already used")));
    } else if view_with(table, old).is_some() {
        return Err(not_modelled("renaming a column of a materialized view"));
    }
    let position = existing(table, old)?;
    if table.is_sequence(&table.columns[position]) {
        table.sequence = Sequence::Column(new.clone());
    }
    table.columns[position].name = new;
    Ok(())
}

/// With `checkSchemaChangeAllowed` in `Column.java`.
fn check_modification(table: &Table, old: &Column, new: &Column) -> Result<(), Refusal> {
    let (name, from, to) = (&old.name, old.data_type.primitive_name(), new.data_type.primitive_name());
    Err(refusal(match table.views.keys().next() {
        _ if old == new => "Nothing is changed. please check your alter stmt.".to_owned(),
        _ if old.in_key => format!("Can not modify distribution column[{name}]"),
        _ if table.is_sequence(old) => format!("Can not alter sequence column[{name}]"),
        _ if old.auto_increments != new.auto_increments => {
            format!("Can't modify the column[{name}]'s auto-increment attribute.")
        }
        Some(view) => format!("Can not modify column contained by mv, mv={view}"),
        _ if old.nullable && !new.nullable => "Can not change from nullable to non-nullable".to_owned(),
        _ if old.default_text() != new.default_text() => "Can not change default value".to_owned(),
        _ if !may_become(old.data_type, new.data_type) => format!("Can not change {from} to {to}, or shorten it"),
        _ => return Ok(()),
    }))
}

/// A value that the new type can't hold fails the job.
fn rewrite(table: &mut Table, new: &Column) -> Result<(), Refusal> {
    let position = existing(table, &new.name)?;
    let convert = |cell: &Cell| cell.text().map_or(Ok(Cell::Null), |text| new.data_type.convert(&text, CLUSTER_ZONE));
    let cells = table.rows.values().map(|row| convert(&row.cells[position])).collect::<Result<Vec<_>, _>>()?;
    table.rows.values_mut().zip(cells).for_each(|(row, cell)| row.cells[position] = cell);
    table.columns[position] = new.clone();
    Ok(())
}

/// The matrix of `ColumnType.java`, without the changes between numbers or dates that lose digits.
fn may_become(old: Type, new: Type) -> bool {
    use Type::*;
    match (old, new) {
        (Integer(old), Integer(new)) => old <= new,
        (Char(old) | Varchar(old), Varchar(new)) | (DateTime(old), DateTime(new)) => old <= new,
        (Texts(Some(old)), Texts(Some(new))) => old <= new,
        (Decimal { precision, scale }, Decimal { precision: new_precision, scale: new_scale }) => {
            scale <= new_scale && precision - scale <= new_precision - new_scale
        }
        (Integer(_) | Decimal { .. } | Float | Double, Varchar(bytes)) => bytes >= 40,
        (Float | Integer(..=32), Double)
        | (Date, DateTime(_))
        | (Char(_) | Varchar(_), Integer(_) | Float | Double | Date)
        | (Varchar(_) | String, Json)
        | (Json, Varchar(_))
        | (Integer(_) | Decimal { .. } | Float | Double | Char(_) | Varchar(_) | Json, String) => true,
        _ => old == new,
    }
}
