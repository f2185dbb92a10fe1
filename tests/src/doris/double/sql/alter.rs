//! ALTER TABLE, one change at a time. A change of type may end later, and its table takes no other change until then.

use std::time::Instant;

use super::{
    super::{
        Refusal,
        catalog::{Catalog, Column, SchemaChange, Sequence, Table, refusal},
        not_modelled,
        value::{CLUSTER_ZONE, Cell, Type},
    },
    create,
    tokens::Tokens,
};

pub fn table(catalog: &mut Catalog, tokens: &mut Tokens) -> Result<(), Refusal> {
    let (database, name) = tokens.table_name()?;
    if catalog.database(&database)?.schema_changes.iter().any(|job| job.table == name && job.unfinished.is_some()) {
        return Err(refusal(format_args!(
            "Table[{name}]'s state(SCHEMA_CHANGE) is not NORMAL. Do not allow doing ALTER ops"
        )));
    }
    let (ends, mut unfinished) = (Instant::now() + catalog.rewrite_time, None);
    let table = catalog.table(&database, &name)?;
    if tokens.take(r#"ENABLE FEATURE "SEQUENCE_LOAD" WITH PROPERTIES ( "function_column.sequence_type" = "BIGINT" )"#) {
        tokens.end()?;
        table.sequence = Sequence::Hidden(Type::Integer(64));
    } else if tokens.take("SET (") {
        let (name, value) = (tokens.literal()?, tokens.expect("=").and_then(|()| tokens.literal())?);
        tokens.expect(")").and_then(|()| tokens.end())?;
        if name != "bloom_filter_columns" {
            return Err(not_modelled(&format!("setting {name}")));
        }
        table.clauses.retain(|clause| !clause.starts_with(&format!("\"{name}\"")));
        table.clauses.push(format!("\"{name}\" = \"{value}\""));
    } else if tokens.take("ADD COLUMN") {
        let column = create::column(tokens)?;
        tokens.end()?;
        add(table, column)?;
    } else if tokens.take("DROP COLUMN") {
        let position = table.position(&tokens.name()?)?;
        tokens.end()?;
        remove(table, position)?;
    } else if tokens.take("RENAME COLUMN") {
        let (position, new_name) = (table.position(&tokens.name()?)?, tokens.name()?);
        tokens.end()?;
        check_unused(table, &new_name)?;
        table.columns[position].name = new_name;
    } else {
        tokens.expect("MODIFY COLUMN")?;
        let column = create::column(tokens)?;
        tokens.end()?;
        check_modification(table, &column)?;
        unfinished = Some((ends, column));
    }
    catalog.database(&database)?.schema_changes.push(SchemaChange { table: name, unfinished });
    finish_due(catalog);
    Ok(())
}

pub fn finish_due(catalog: &mut Catalog) {
    for database in catalog.databases.values_mut() {
        for job in &mut database.schema_changes {
            if let Some((_, column)) = job.unfinished.take_if(|(ends, _)| *ends <= Instant::now())
                && let Some(table) = database.tables.get_mut(&job.table)
            {
                modify(table, column);
            }
        }
    }
}

fn check_unused(table: &Table, name: &str) -> Result<(), Refusal> {
    create::check_column_name(name)?;
    match table.position(name) {
        Ok(_) => Err(refusal(format_args!("Can not add column which already exists in base table: {name}"))),
        Err(_) => Ok(()),
    }
}

fn add(table: &mut Table, column: Column) -> Result<(), Refusal> {
    check_unused(table, &column.name)?;
    if column.in_key {
        return Err(not_modelled("adding a key column"));
    }
    if !column.nullable && column.default == Cell::Null {
        return Err(refusal(format_args!("Field '{}' doesn't have a default value", column.name)));
    }
    table.rows.values_mut().for_each(|row| row.cells.push(column.default.clone()));
    table.columns.push(column);
    Ok(())
}

fn remove(table: &mut Table, position: usize) -> Result<(), Refusal> {
    let column = &table.columns[position];
    if column.in_key {
        return Err(refusal("Can not drop key column in Unique data model table"));
    }
    if matches!(&table.sequence, Sequence::Column(name) if *name == column.name) {
        return Err(refusal(format_args!("Can not drop sequence mapping column[{}]", column.name)));
    }
    table.columns.remove(position);
    table.rows.values_mut().for_each(|row| drop(row.cells.remove(position)));
    Ok(())
}

fn check_modification(table: &Table, new: &Column) -> Result<(), Refusal> {
    let old = &table.columns[table.position(&new.name)?];
    if old.in_key {
        return Err(refusal(format_args!("Can not modify distribution column[{}]", old.name)));
    }
    if old.nullable && !new.nullable {
        return Err(refusal("Can not change from nullable to non-nullable"));
    }
    if old.default.text() != new.default.text() {
        return Err(refusal("Can not change default value"));
    }
    if !may_become(old.data_type, new.data_type) {
        let (from, to) = (old.data_type.primitive_name(), new.data_type.primitive_name());
        return Err(refusal(format_args!("Can not change {from} to {to}, or shorten it")));
    }
    Ok(())
}

fn modify(table: &mut Table, new: Column) {
    let Ok(position) = table.position(&new.name) else { return };
    for cell in table.rows.values_mut().map(|row| &mut row.cells[position]) {
        *cell = cell.text().and_then(|text| new.data_type.convert(&text, CLUSTER_ZONE).ok()).unwrap_or(Cell::Null);
    }
    table.columns[position] = new;
}

/// Only the changes that lose nothing; Doris allows a few more.
fn may_become(old: Type, new: Type) -> bool {
    match (old, new) {
        (Type::Integer(old), Type::Integer(new)) => old <= new,
        (Type::Char(old) | Type::Varchar(old), Type::Varchar(new)) | (Type::DateTime(old), Type::DateTime(new)) => {
            old <= new
        }
        (Type::Decimal { precision, scale }, Type::Decimal { precision: new_precision, scale: new_scale }) => {
            scale <= new_scale && precision - scale <= new_precision - new_scale
        }
        (Type::Float, Type::Double) | (Type::Date, Type::DateTime(_)) => true,
        (Type::Integer(_) | Type::Decimal { .. } | Type::Float | Type::Double, Type::Varchar(bytes)) => bytes >= 40,
        (Type::Date | Type::DateTime(_), Type::String) => false,
        (_, Type::String) => true,
        _ => old == new,
    }
}
