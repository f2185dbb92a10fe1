//! SELECT and DELETE on one table.

use std::cmp::Ordering;

use super::{
    super::{
        Refusal,
        accounts::{Account, Privilege},
        catalog::{Catalog, Databases, Wording, refusal},
        not_modelled, printing,
        table::Table,
        value::{CLUSTER_ZONE, Cell, Type},
    },
    Answer, Field,
    tokens::Tokens,
};

type Condition = Box<dyn Fn(&[Cell]) -> bool>;

type Projected<'a> = Box<dyn Iterator<Item = Vec<Cell>> + 'a>;

enum Selected {
    All,
    Column(String),
    Count,
    Max(String),
}

pub fn select(
    databases: &Databases,
    account: &Account,
    tokens: &mut Tokens,
    rounds_floats: bool,
) -> Result<Answer, Refusal> {
    let items = tokens.list(|tokens| Ok((selected(tokens)?, tokens.take("AS").then(|| tokens.name()).transpose()?)))?;
    tokens.expect("FROM")?;
    let name = tokens.table_name()?;
    let table = databases.table(&name, Wording::Query)?;
    account.require(Privilege::Select, &name)?;
    let condition = if tokens.take("WHERE") { any_of(table, tokens)? } else { Box::new(|_: &[Cell]| true) };
    let mut rows: Vec<_> = table.visible_rows().filter(|row| condition(row)).collect();
    if tokens.take("ORDER BY") {
        let order =
            tokens.list(|tokens| Ok((comparable(table, tokens)?, !tokens.take("ASC") && tokens.take("DESC"))))?;
        for (position, descending) in order.into_iter().rev() {
            rows.sort_by(|a, b| if descending { b[position].cmp(&a[position]) } else { a[position].cmp(&b[position]) });
        }
    }
    let most_rows = if tokens.take("LIMIT") { tokens.number()? } else { usize::MAX };
    let skipped = if tokens.take("OFFSET") { tokens.number()? } else { 0 };
    tokens.end()?;
    let (fields, cells) = project(table, items, &rows)?;
    let print = |(cell, field): (&Cell, &Field)| {
        if rounds_floats { printing::rounded(field.data_type, cell) } else { cell.text() }
    };
    let rows = cells.skip(skipped).take(most_rows).map(|row| row.iter().zip(&fields).map(print).collect()).collect();
    Ok(Answer::Rows { fields, rows })
}

/// The position of the column that comes next. JSON can't be compared or sorted (the manual's `JSON`).
fn comparable(table: &Table, tokens: &mut Tokens) -> Result<usize, Refusal> {
    let position = table.position(&tokens.name()?)?;
    match table.columns[position].data_type {
        Type::Json | Type::Texts(_) => Err(refusal("JSON and ARRAY columns do not support filter or order by")),
        _ => Ok(position),
    }
}

fn selected(tokens: &mut Tokens) -> Result<Selected, Refusal> {
    Ok(if tokens.take("*") {
        Selected::All
    } else if tokens.take("COUNT ( * )") {
        Selected::Count
    } else if tokens.take("MAX (") {
        let name = tokens.name()?;
        tokens.expect(")")?;
        Selected::Max(name)
    } else {
        Selected::Column(tokens.name()?)
    })
}

fn project<'a>(
    table: &Table,
    items: Vec<(Selected, Option<String>)>,
    rows: &'a [&[Cell]],
) -> Result<(Vec<Field>, Projected<'a>), Refusal> {
    let field = |position: usize, alias: Option<String>| {
        let column = &table.columns[position];
        Field { name: alias.unwrap_or_else(|| column.name.clone()), data_type: column.data_type }
    };
    let (mut meta, mut positions, mut aggregates) = (Vec::new(), Vec::new(), Vec::new());
    for (item, alias) in items {
        match item {
            Selected::All => {
                positions.extend(0..table.columns.len());
                meta.extend((0..table.columns.len()).map(|position| field(position, None)));
            }
            Selected::Column(name) => {
                positions.push(table.position(&name)?);
                meta.push(field(table.position(&name)?, alias));
            }
            Selected::Count => {
                aggregates.push(Cell::Integer(rows.len() as i128));
                meta.push(Field { name: alias.unwrap_or_else(|| "count(*)".to_owned()), data_type: Type::Integer(64) });
            }
            Selected::Max(name) => {
                let position = table.position(&name)?;
                aggregates.push(rows.iter().map(|row| &row[position]).max().cloned().unwrap_or(Cell::Null));
                meta.push(field(position, alias.or_else(|| Some(format!("max({name})")))));
            }
        }
    }
    if aggregates.is_empty() {
        let cells = move |row: &&[Cell]| positions.iter().map(|position| row[*position].clone()).collect();
        Ok((meta, Box::new(rows.iter().map(cells))))
    } else if positions.is_empty() {
        Ok((meta, Box::new([aggregates].into_iter())))
    } else {
        Err(not_modelled("columns beside aggregates"))
    }
}

/// On a merge-on-write table Doris selects the rows and loads markers for them, which keep the rows' own sequences
/// (`DeleteFromCommand.java`).
pub fn delete(catalog: &mut Catalog, account: &Account, tokens: &mut Tokens) -> Result<(), Refusal> {
    let name = tokens.table_name()?;
    let table = catalog.databases.table_mut(&name, Wording::Query)?;
    tokens.expect("WHERE")?;
    let condition = tokens.last(|tokens| any_of(table, tokens))?;
    [Privilege::Load, Privilege::Select].into_iter().try_for_each(|privilege| account.require(privilege, &name))?;
    if catalog.settings.decoupled {
        account.require_compute_group()?;
    }
    catalog.schema_changes.allow_partial_update(&name)?;
    table.rows.values_mut().filter(|row| condition(&row.cells)).for_each(|row| row.deleted = true);
    Ok(())
}

fn any_of(table: &Table, tokens: &mut Tokens) -> Result<Condition, Refusal> {
    let mut alternatives = vec![vec![comparison(table, tokens)?]];
    loop {
        if tokens.take("OR") {
            alternatives.push(Vec::new());
        } else if !tokens.take("AND") {
            return Ok(Box::new(move |row| alternatives.iter().any(|all| all.iter().all(|part| part(row)))));
        }
        alternatives.last_mut().expect("there is always one").push(comparison(table, tokens)?);
    }
}

fn comparison(table: &Table, tokens: &mut Tokens) -> Result<Condition, Refusal> {
    if tokens.take("(") {
        let inner = any_of(table, tokens)?;
        return tokens.expect(")").map(|()| inner);
    }
    let text = |cell: &Cell| if let Cell::Text(text) = cell { Some(text.clone()) } else { None };
    if tokens.take("CRC32 ( LOWER ( RTRIM (") {
        let position = table.position(&tokens.name()?)?;
        tokens.expect(") ) ) IN")?;
        let sums = tokens.parenthesised(|tokens| tokens.number())?;
        let sum = |text: String| crc32fast::hash(text.trim_end_matches(' ').to_ascii_lowercase().as_bytes()) as usize;
        return Ok(Box::new(move |row| text(&row[position]).is_some_and(|text| sums.contains(&sum(text)))));
    }
    let position = comparable(table, tokens)?;
    if tokens.take("REGEXP") {
        if Type::String.convert(&tokens.literal()?, CLUSTER_ZONE).map_err(refusal)? != Cell::Text("[^ -~]".into()) {
            return Err(not_modelled("that regular expression"));
        }
        let is_odd = |text: String| text.bytes().any(|byte| !(b' '..=b'~').contains(&byte));
        return Ok(Box::new(move |row| text(&row[position]).is_some_and(is_odd)));
    }
    let data_type = match table.columns[position].data_type {
        Type::Char(_) | Type::Varchar(_) => Type::String,
        other => other,
    };
    let literal = |tokens: &mut Tokens| data_type.convert(&tokens.literal()?, CLUSTER_ZONE).map_err(refusal);
    if tokens.take("IS NULL") {
        return Ok(Box::new(move |row| row[position] == Cell::Null));
    } else if tokens.take("IS NOT NULL") {
        return Ok(Box::new(move |row| row[position] != Cell::Null));
    } else if tokens.take("IN") {
        let values = tokens.parenthesised(literal)?;
        return Ok(Box::new(move |row| values.contains(&row[position])));
    }
    let operators = [
        ("=", Ordering::is_eq as fn(Ordering) -> bool),
        ("<>", Ordering::is_ne),
        ("<", Ordering::is_lt),
        ("<=", Ordering::is_le),
        (">", Ordering::is_gt),
        (">=", Ordering::is_ge),
    ];
    let found = operators.into_iter().find(|(symbol, _)| tokens.take(symbol));
    let (_, holds) = found.ok_or_else(|| tokens.unexpected("a comparison"))?;
    let value = literal(tokens)?;
    Ok(Box::new(move |row| row[position] != Cell::Null && holds(row[position].cmp(&value))))
}
