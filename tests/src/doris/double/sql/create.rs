//! CREATE DATABASE, TABLE and MATERIALIZED VIEW.

use std::num::NonZeroU32;

use super::{
    super::{
        Refusal,
        accounts::{Account, Privilege},
        catalog::{Catalog, Wording, refusal},
        not_modelled,
        table::{Partitioning, Sequence, Table},
        value::Type,
    },
    column,
    properties::{self, Properties},
    tokens::Tokens,
};

/// `table_name_length_limit`.
const MOST_NAME_LETTERS: usize = 64;

/// The privilege is needed even if the database exists.
pub fn database(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let (if_absent, name) = (tokens.take("IF NOT EXISTS"), tokens.name()?);
    tokens.end()?;
    check_name("database", &name)?;
    account.require_on_database(Privilege::Create, &name)?;
    if catalog.databases.0.contains_key(&name) && !if_absent {
        return Err(refusal(format_args!("Can't create database '{name}'; database exists")));
    }
    catalog.databases.0.entry(name).or_default();
    Ok(())
}

pub fn table(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let (if_absent, name) = (tokens.take("IF NOT EXISTS"), tokens.table_name()?);
    check_name("table", &name.stored)?;
    account.require(Privilege::Create, &name)?;
    let columns = tokens.parenthesised(column::read)?;
    tokens.take("ENGINE = OLAP");
    let unique = !tokens.take("DUPLICATE KEY");
    if unique {
        tokens.expect("UNIQUE KEY")?;
    }
    let mut table = Table { name: name.stored.clone(), columns, unique, ..Table::default() };
    set_key(&mut table, &tokens.parenthesised(Tokens::name)?)?;
    if tokens.take("COMMENT") {
        table.comment = tokens.literal()?;
    }
    table.partitioning = partitioning(&table, tokens)?;
    set_distribution(&mut table, tokens)?;
    let mut properties = if tokens.take("PROPERTIES") { properties::read(tokens)? } else { Properties::new() };
    tokens.end()?;
    table.sequence = sequence(&table, &mut properties)?;

    match catalog.databases.tables(&name.database, Wording::Definition)?.contains_key(&name.key) {
        true if if_absent => Ok(()),
        true => Err(refusal(format_args!("Table '{}' already exists", name.stored))),
        false => {
            table.properties = properties::of_new_table(catalog, unique, properties)?;
            catalog.databases.tables_mut(&name.database)?.insert(name.key, table.into());
            Ok(())
        }
    }
}

/// A synchronous one, of plain columns.
pub fn view(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let view = tokens.name()?;
    let columns = tokens.expect("AS SELECT").and_then(|()| tokens.list(Tokens::name))?;
    let name = tokens.expect("FROM").and_then(|()| tokens.table_name())?;
    tokens.end().and_then(|()| account.require(Privilege::Alter, &name))?;
    let table = catalog.databases.table_mut(&name, Wording::Definition)?;
    columns.iter().try_for_each(|column| table.position(column).map(drop))?;
    table.views.insert(view, columns);
    Ok(())
}

/// `FeNameFormat.java`, and the manual's `object-identifiers`.
fn check_name(kind: &str, name: &str) -> Result<(), Refusal> {
    let is_valid = name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
    match name.len() {
        length if length > MOST_NAME_LETTERS && kind == "table" => Err(refusal(format_args!(
            "Table name length exceeds limit, the length of table name '{name}' is {length} which is greater than the \
             configuration 'table_name_length_limit' ({MOST_NAME_LETTERS})."
        ))),
        ..=MOST_NAME_LETTERS if is_valid => Ok(()),
        _ => Err(refusal(format_args!("Incorrect {kind} name '{name}'"))),
    }
}

fn set_key(table: &mut Table, key: &[String]) -> Result<(), Refusal> {
    for (index, column) in table.columns.iter().enumerate() {
        if table.position(&column.name)? != index {
            return Err(refusal(format_args!("Duplicate column name '{}'", column.name)));
        }
    }
    for (index, name) in key.iter().enumerate() {
        if table.position(name)? != index {
            return Err(refusal("Key columns should be a ordered prefix of the schema."));
        }
        let column = &mut table.columns[index];
        if matches!(column.data_type, Type::Float | Type::Double | Type::String | Type::Json | Type::Texts(_)) {
            let data_type = column.data_type.primitive_name();
            return Err(refusal(format_args!("{data_type} Type should not be used in key column[{name}].")));
        }
        column.in_key = true;
    }
    Ok(())
}

fn partitioning(table: &Table, tokens: &mut Tokens) -> Result<Option<Partitioning>, Refusal> {
    if !tokens.take("AUTO PARTITION BY RANGE ( date_trunc (") {
        return Ok(None);
    }
    let position = table.position(&tokens.name()?)?;
    let period = tokens.expect(",").and_then(|()| tokens.literal())?.to_lowercase();
    tokens.expect(") ) ( )")?;
    let column = &table.columns[position];
    if !column.in_key || column.nullable || !matches!(column.data_type, Type::Date | Type::DateTime(_)) {
        return Err(refusal("The partition column must be a NOT NULL date, and a KEY column"));
    }
    if !Partitioning::PERIODS.contains(&period.as_str()) {
        return Err(not_modelled(&format!("a partition for each {period}")));
    }
    Ok(Some(Partitioning { column: position, period, partitions: [].into() }))
}

fn set_distribution(table: &mut Table, tokens: &mut Tokens) -> Result<(), Refusal> {
    tokens.expect("DISTRIBUTED BY HASH")?;
    for name in tokens.parenthesised(Tokens::name)? {
        let position = table.position(&name)?;
        if !table.columns[position].in_key {
            return Err(refusal(format_args!("Distribution column[{name}] is not key column")));
        }
        table.distribution.push(position);
    }
    table.buckets = match tokens.take("BUCKETS") {
        true if tokens.take("AUTO") => None,
        true => Some(tokens.number::<NonZeroU32>()?.get()),
        false => Some(10),
    };
    Ok(())
}

fn sequence(table: &Table, properties: &mut Properties) -> Result<Sequence, Refusal> {
    let (sequence, data_type) = if let Some(name) = properties.remove("function_column.sequence_col") {
        let data_type = table.columns[table.position(&name)?].data_type;
        (Sequence::Column(name), data_type)
    } else if let Some(name) = properties.remove("function_column.sequence_type") {
        let hidden = column::data_type(&mut Tokens::new(&name, "", 0)?)?;
        (Sequence::Hidden(hidden), hidden)
    } else {
        return Ok(Sequence::None);
    };
    match data_type {
        _ if !table.unique => Err(refusal("sequence column only support UNIQUE_KEYS")),
        Type::Integer(_) | Type::Date | Type::DateTime(_) => Ok(sequence),
        _ => Err(refusal("sequence type only support integer types and date types")),
    }
}
