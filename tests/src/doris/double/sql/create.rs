//! CREATE DATABASE and CREATE TABLE.

use std::collections::{BTreeMap, HashMap};

use super::{
    super::{
        Refusal,
        catalog::{Catalog, Column, Sequence, Table, refusal},
        not_modelled,
        value::{CLUSTER_ZONE, Cell, Type},
    },
    tokens::Tokens,
};

pub fn database(catalog: &mut Catalog, tokens: &mut Tokens) -> Result<(), Refusal> {
    let if_absent = tokens.take("IF NOT EXISTS");
    let name = tokens.name()?;
    tokens.end()?;
    check_object_name(&name)?;
    if catalog.databases.contains_key(&name) && !if_absent {
        return Err(refusal(format_args!("Can't create database '{name}'; database exists")));
    }
    catalog.databases.entry(name).or_default();
    Ok(())
}

pub fn table(catalog: &mut Catalog, tokens: &mut Tokens) -> Result<(), Refusal> {
    let if_absent = tokens.take("IF NOT EXISTS");
    let (database, name) = tokens.table_name()?;
    check_object_name(&name)?;
    let columns = tokens.parenthesised(column)?;
    tokens.take("ENGINE = OLAP");
    let unique = !tokens.take("DUPLICATE KEY");
    if unique {
        tokens.expect("UNIQUE KEY")?;
    }
    let mut table = Table { columns, unique, sequence: Sequence::None, rows: BTreeMap::new(), clauses: Vec::new() };
    set_key(&mut table, &tokens.parenthesised(Tokens::name)?)?;
    if tokens.take("COMMENT") {
        tokens.literal()?;
    }
    partitioning(&mut table, tokens)?;
    distribution(&mut table, tokens)?;
    let property = |tokens: &mut Tokens| Ok((tokens.literal()?, tokens.expect("=").and_then(|()| tokens.literal())?));
    let properties = if tokens.take("PROPERTIES") { tokens.parenthesised(property)? } else { Vec::new() };
    tokens.end()?;
    set_properties(&mut table, properties.into_iter().collect())?;

    let tables = &mut catalog.database(&database)?.tables;
    if tables.contains_key(&name) && !if_absent {
        return Err(refusal(format_args!("Table '{name}' already exists")));
    }
    tables.entry(name).or_insert(table);
    Ok(())
}

fn check_object_name(name: &str) -> Result<(), Refusal> {
    let valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && name.len() <= 64;
    if valid {
        Ok(())
    } else {
        Err(refusal(format_args!("Incorrect name '{name}'. Regex is ^[a-zA-Z][a-zA-Z0-9\\-_]*$")))
    }
}

pub fn check_column_name(name: &str) -> Result<(), Refusal> {
    let valid = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-/?@#$%^&*\" ,:".contains(c))
        && (1..=256).contains(&name.len())
        && !name.starts_with("__DORIS_");
    if valid { Ok(()) } else { Err(refusal(format_args!("Incorrect column name '{name}'"))) }
}

pub fn column(tokens: &mut Tokens) -> Result<Column, Refusal> {
    let name = tokens.name()?;
    check_column_name(&name)?;
    let data_type = data_type(tokens)?;
    let in_key = tokens.take("KEY");
    let nullable = tokens.take("NULL") || !tokens.take("NOT NULL");
    let default = if tokens.take("DEFAULT NULL") || !tokens.take("DEFAULT") {
        Cell::Null
    } else {
        data_type
            .convert(&tokens.literal()?, CLUSTER_ZONE)
            .map_err(|why| refusal(format_args!("Invalid default: {why}")))?
    };
    let comment = if tokens.take("COMMENT") { tokens.literal()? } else { String::new() };
    Ok(Column { name, data_type, nullable, default, comment, in_key })
}

fn data_type(tokens: &mut Tokens) -> Result<Type, Refusal> {
    let name = tokens.name()?.to_uppercase();
    let mut sizes: Vec<u32> = Vec::new();
    if tokens.take("(") {
        sizes = tokens.list(Tokens::number)?;
        tokens.expect(")")?;
    }
    Ok(match (name.as_str(), sizes.as_slice()) {
        ("BOOLEAN", []) => Type::Boolean,
        ("TINYINT", []) => Type::Integer(8),
        ("SMALLINT", []) => Type::Integer(16),
        ("INT", []) => Type::Integer(32),
        ("BIGINT", []) => Type::Integer(64),
        ("LARGEINT", []) => Type::Integer(128),
        ("FLOAT", []) => Type::Float,
        ("DOUBLE", []) => Type::Double,
        ("DECIMAL" | "DECIMALV3", &[precision @ 1..=38, scale]) if scale <= precision => {
            Type::Decimal { precision, scale }
        }
        ("DATE" | "DATEV2", []) => Type::Date,
        ("DATETIME" | "DATETIMEV2", []) => Type::DateTime(0),
        ("DATETIME" | "DATETIMEV2", &[digits @ 0..=6]) => Type::DateTime(digits as usize),
        ("CHAR", &[bytes @ 1..=255]) => Type::Char(bytes as usize),
        ("VARCHAR", &[bytes @ 1..=65533]) => Type::Varchar(bytes as usize),
        ("STRING" | "TEXT", []) => Type::String,
        ("JSON" | "JSONB", []) => Type::Json,
        _ => return Err(refusal(format_args!("Unsupported data type: {name}{sizes:?}"))),
    })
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
        if matches!(column.data_type, Type::Float | Type::Double | Type::String | Type::Json) {
            let data_type = column.data_type.primitive_name();
            return Err(refusal(format_args!("{data_type} Type should not be used in key column[{name}].")));
        }
        column.in_key = true;
    }
    Ok(())
}

fn partitioning(table: &mut Table, tokens: &mut Tokens) -> Result<(), Refusal> {
    if !tokens.take("AUTO PARTITION BY RANGE ( date_trunc (") {
        return Ok(());
    }
    let (name, period) = (tokens.name()?, tokens.expect(",").and_then(|()| tokens.literal())?.to_lowercase());
    tokens.expect(") ) ( )")?;
    let column = &table.columns[table.position(&name)?];
    if !column.in_key || column.nullable || !matches!(column.data_type, Type::Date | Type::DateTime(_)) {
        return Err(refusal("The partition column must be a NOT NULL date, and a KEY column"));
    }
    table.clauses.push(format!("AUTO PARTITION BY RANGE (date_trunc(`{name}`, '{period}'))"));
    Ok(())
}

fn distribution(table: &mut Table, tokens: &mut Tokens) -> Result<(), Refusal> {
    tokens.expect("DISTRIBUTED BY HASH")?;
    for name in tokens.parenthesised(Tokens::name)? {
        if table.unique && !table.columns[table.position(&name)?].in_key {
            return Err(refusal(format_args!("Distribution column[{name}] is not key column")));
        }
    }
    if tokens.take("BUCKETS") && !tokens.take("AUTO") {
        table.clauses.push(format!("BUCKETS {}", tokens.number::<std::num::NonZeroU32>()?));
    }
    Ok(())
}

fn set_properties(table: &mut Table, mut properties: HashMap<String, String>) -> Result<(), Refusal> {
    let allocation = properties.remove("replication_allocation").map(|tag| tag.replace("tag.location.default:", ""));
    let replicas = properties.remove("replication_num").or(allocation).unwrap_or_else(|| "3".to_owned());
    if replicas.trim() != "1" {
        return Err(refusal(format_args!(
            "replication num should be less than the number of available backends. \
             replication num is {replicas}, available backend num is 1"
        )));
    }
    let mut sequence_type = None;
    if let Some(name) = properties.remove("function_column.sequence_col") {
        sequence_type = Some(table.columns[table.position(&name)?].data_type);
        table.sequence = Sequence::Column(name);
    } else if let Some(name) = properties.remove("function_column.sequence_type") {
        let hidden = data_type(&mut Tokens::new(&name, "")?)?;
        (sequence_type, table.sequence) = (Some(hidden), Sequence::Hidden(hidden));
    }
    match sequence_type {
        Some(_) if !table.unique => return Err(refusal("sequence column only support UNIQUE_KEYS")),
        None | Some(Type::Integer(_) | Type::Date | Type::DateTime(_)) => {}
        Some(_) => return Err(refusal("sequence type only support integer types and date types")),
    }
    for name in ["enable_unique_key_merge_on_write", "light_schema_change"] {
        if properties.remove(name).is_some_and(|value| value != "true") {
            return Err(not_modelled(&format!("tables without {name}")));
        }
    }
    let inert = properties.extract_if(|name, _| ["compression", "bloom_filter_columns"].contains(&name.as_str()));
    table.clauses.extend(inert.map(|(name, value)| format!("\"{name}\" = \"{value}\"")));
    if properties.is_empty() { Ok(()) } else { Err(refusal(format_args!("Unknown properties: {properties:?}"))) }
}
