//! DESC and SHOW. A table's definition is open to whoever has any privilege on it (`DescribeCommand.java`).

use super::{
    super::{
        Refusal,
        accounts::{Account, Privilege},
        catalog::{Catalog, Databases, JobState, SchemaChange, TableName, Wording},
        table::{Column, Sequence, Table},
    },
    Answer,
    tokens::Tokens,
};

fn visible_table<'a>(databases: &'a Databases, account: &Account, tokens: &mut Tokens) -> Result<&'a Table, Refusal> {
    let name = tokens.table_name()?;
    if !account.holds_on(&Privilege::ON_TABLES, &name) {
        return Err(account.denied("DESCRIBE", &name));
    }
    databases.table(&name, Wording::Definition)
}

fn texts<const N: usize>(texts: [&str; N]) -> Vec<Option<String>> {
    texts.map(|text| Some(text.to_owned())).into()
}

pub fn metadata(databases: &Databases, account: &Account, tokens: &mut Tokens) -> Result<Answer, Refusal> {
    let answer = if tokens.take("TABLES") {
        let database = tokens.named_database()?;
        let tables = databases.tables(&database, Wording::Definition)?.iter();
        let visible =
            tables.filter(|(key, _)| account.holds_on(&Privilege::ON_TABLES, &TableName::new(&database, key, 0)));
        Answer::of_text(&[&format!("Tables_in_{database}")], visible.map(|(_, table)| texts([&table.name])))
    } else if tokens.take("FULL COLUMNS FROM") {
        let row = |column: &Column| {
            let (nullable, key) =
                (if column.nullable { "YES" } else { "NO" }, if column.in_key { "YES" } else { "NO" });
            let start = texts([&column.name, &column.data_type.sql(), "", nullable, key]);
            [start, vec![column.default_text()], texts([if column.in_key { "" } else { "NONE" }, "", &column.comment])]
                .concat()
        };
        let names = ["Field", "Type", "Collation", "Null", "Key", "Default", "Extra", "Privileges", "Comment"];
        Answer::of_text(&names, visible_table(databases, account, tokens)?.columns.iter().map(row))
    } else {
        tokens.expect("CREATE TABLE")?;
        let table = visible_table(databases, account, tokens)?;
        Answer::of_text(&["Table", "Create Table"], [texts([&table.name, &create_statement(table)])])
    };
    tokens.end().map(|()| answer)
}

/// `IndexSchemaProcNode.java`, and `DescribeCommand.java` for ALL.
pub fn describe(databases: &Databases, account: &Account, tokens: &mut Tokens) -> Result<Answer, Refusal> {
    const NAMES: [&str; 6] = ["Field", "Type", "Null", "Key", "Default", "Extra"];
    let (table, with_views) = (visible_table(databases, account, tokens)?, tokens.take("ALL"));
    tokens.end()?;
    let row = |column: &Column| {
        let extras = [(!column.in_key).then_some("NONE"), column.auto_increments.then_some("AUTO_INCREMENT")];
        let (nullable, extra) =
            (if column.nullable { "Yes" } else { "No" }, Vec::from_iter(extras.into_iter().flatten()));
        let start = texts([&column.name, &column.data_type.sql(), nullable, &column.in_key.to_string()]);
        [start, vec![column.default_text(), Some(extra.join(","))]].concat()
    };
    if !with_views {
        return Ok(Answer::of_text(&NAMES, table.columns.iter().map(row)));
    }
    // Only an index's first row names it, and an empty row comes between two indices.
    let index_row = |index: &str, position: usize, column: &Column, expression: &str| {
        [texts([if position == 0 { index } else { "" }]), row(column), texts([expression])].concat()
    };
    let columns = table.columns.iter().enumerate();
    let mut rows: Vec<_> = columns.map(|(position, column)| index_row(&table.name, position, column, "")).collect();
    for (view, names) in &table.views {
        rows.push(texts([""; 8]));
        for (position, name) in names.iter().enumerate() {
            let column = Column { name: format!("mv_{name}"), ..table.columns[table.position(name)?].clone() };
            rows.push(index_row(view, position, &column, &format!("`{name}`")));
        }
    }
    Ok(Answer::of_text(&[&["IndexName"][..], &NAMES, &["DefineExpr"]].concat(), rows))
}

/// A comment has only its double quotes escaped (`SqlUtils.java`).
fn escaped(comment: &str) -> String {
    comment.replace('"', "\\\"")
}

/// `toSql` in `Column.java`.
fn definition(column: &Column) -> String {
    let nullable = if column.nullable { "NULL" } else { "NOT NULL" };
    let parts = [
        Some(format!("  `{}` {} {nullable}", column.name, column.data_type.sql())),
        column.auto_increments.then(|| "AUTO_INCREMENT(1)".to_owned()),
        column.default_text().map(|text| format!("DEFAULT \"{text}\"")),
        (!column.comment.is_empty()).then(|| format!("COMMENT \"{}\"", escaped(&column.comment))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

fn create_statement(table: &Table) -> String {
    let names = |positions: &[usize]| {
        Vec::from_iter(positions.iter().map(|position| format!("`{}`", table.columns[*position].name))).join(", ")
    };
    let sequence = match &table.sequence {
        Sequence::None => None,
        Sequence::Column(name) => Some(("function_column.sequence_col".to_owned(), name.clone())),
        Sequence::Hidden(data_type) => Some(("function_column.sequence_type".to_owned(), data_type.sql())),
    };
    let properties = table.properties.clone().into_iter().chain(sequence);
    let properties = Vec::from_iter(properties.map(|(name, value)| format!("\"{name}\" = \"{value}\"")));
    let (columns, key) = (Vec::from_iter(table.columns.iter().map(definition)), Vec::from_iter(0..table.key_length()));
    let buckets = table.buckets.map_or("AUTO".to_owned(), |count| count.to_string());
    let lines = [
        Some(format!("CREATE TABLE `{}` (\n{}\n) ENGINE=OLAP", table.name, columns.join(",\n"))),
        Some(format!("{} KEY({})", if table.unique { "UNIQUE" } else { "DUPLICATE" }, names(&key))),
        (!table.comment.is_empty()).then(|| format!("COMMENT '{}'", escaped(&table.comment))),
        table.partitioning.as_ref().map(|partitioning| {
            let (column, period) = (names(&[partitioning.column]), &partitioning.period);
            format!("AUTO PARTITION BY RANGE (date_trunc({column}, '{period}'))\n()")
        }),
        Some(format!("DISTRIBUTED BY HASH({}) BUCKETS {buckets}", names(&table.distribution))),
        Some(format!("PROPERTIES (\n{}\n);", properties.join(",\n"))),
    ];
    Vec::from_iter(lines.into_iter().flatten()).join("\n")
}

/// The filter heeds case, whatever `lower_case_table_names` says (`SchemaChangeProcDir.java`).
pub fn schema_changes(catalog: &Catalog, tokens: &mut Tokens) -> Result<Answer, Refusal> {
    let database = tokens.named_database()?;
    let table = tokens.take("WHERE TableName =").then(|| tokens.literal()).transpose()?;
    let newest_first = tokens.take("ORDER BY CreateTime DESC");
    let most = if tokens.take("LIMIT") { tokens.number()? } else { usize::MAX };
    tokens.end()?;
    catalog.databases.tables(&database, Wording::Definition)?;
    let is_asked_for = |job: &&SchemaChange| {
        job.table.database == database && table.as_ref().is_none_or(|table| *table == job.table.stored)
    };
    let row = |job: &SchemaChange| match &job.state {
        JobState::Running { .. } => texts([&job.table.stored, "RUNNING", ""]),
        JobState::Finished => texts([&job.table.stored, "FINISHED", ""]),
        JobState::Cancelled(message) => texts([&job.table.stored, "CANCELLED", message]),
    };
    let mut rows: Vec<_> = catalog.schema_changes.jobs.iter().filter(is_asked_for).map(row).collect();
    if newest_first {
        rows.reverse();
    }
    Ok(Answer::of_text(&["TableName", "State", "Msg"], rows.into_iter().take(most)))
}
