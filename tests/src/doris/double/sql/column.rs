//! A column's definition, after `ColumnDefinition.java`.

use super::{
    super::{
        Refusal,
        catalog::refusal,
        not_modelled,
        table::Column,
        value::{CLUSTER_ZONE, Cell, Type},
    },
    tokens::Tokens,
};

/// The manual's `object-identifiers`, with `enable_unicode_name_support` off.
pub fn check_name(name: &str) -> Result<(), Refusal> {
    let is_valid = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.+-/?@#$%^&*\" ,:".contains(letter))
        && (1..=256).contains(&name.len())
        && !name.starts_with("__DORIS_");
    if is_valid { Ok(()) } else { Err(refusal(format_args!("Incorrect column name '{name}'"))) }
}

pub fn read(tokens: &mut Tokens) -> Result<Column, Refusal> {
    let name = tokens.name()?;
    read_named(name, tokens)
}

pub fn read_named(name: String, tokens: &mut Tokens) -> Result<Column, Refusal> {
    check_name(&name)?;
    let data_type = data_type(tokens)?;
    let in_key = tokens.take("KEY");
    let nullable = tokens.take("NULL") || !tokens.take("NOT NULL");
    let auto_increments = tokens.take("AUTO_INCREMENT");
    if auto_increments && (nullable || data_type != Type::Integer(64)) {
        return Err(refusal("the auto increment column should be a NOT NULL BIGINT"));
    }
    let default = if tokens.take("DEFAULT NULL") {
        nullable.then_some(None).ok_or_else(|| refusal("Can not set null default value to non nullable column"))?
    } else {
        tokens.take("DEFAULT").then(|| default(data_type, tokens)).transpose()?
    };
    let comment = if tokens.take("COMMENT") { tokens.literal()? } else { String::new() };
    Ok(Column { name, data_type, nullable, default, auto_increments, comment, in_key })
}

/// `visitColumnDef` in `LogicalPlanBuilder.java` takes the quotes off a default, and leaves its escapes as they are.
fn default(data_type: Type, tokens: &mut Tokens) -> Result<(String, Cell), Refusal> {
    let is_now = matches!(data_type, Type::DateTime(_)) && tokens.take("CURRENT_TIMESTAMP");
    let text = if is_now { "CURRENT_TIMESTAMP".to_owned() } else { tokens.literal_with_escapes()? };
    let cell = match data_type {
        Type::Json => Err("Json or Variant type column default value just support null".into()),
        Type::Texts(_) if text != "[]" => Err("Array type column default value only support null or []".into()),
        _ if is_now => data_type.convert(&jiff::Timestamp::now().to_string(), CLUSTER_ZONE),
        _ => data_type.convert(&text, CLUSTER_ZONE).map_err(|why| format!("Invalid default: {why}")),
    };
    Ok((text, cell.map_err(refusal)?))
}

pub fn data_type(tokens: &mut Tokens) -> Result<Type, Refusal> {
    if tokens.take("ARRAY <") {
        let bytes = match data_type(tokens)? {
            Type::String => None,
            Type::Varchar(bytes) => Some(bytes),
            _ => return Err(not_modelled("arrays of anything but text")),
        };
        return tokens.expect(">").map(|()| Type::Texts(bytes));
    }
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
