//! Which tables a logged statement touches, and whether it may have changed their rows.
//!
//! A statement is harmless only when that is proved. One that is not read exactly as its session's server read it
//! counts as having done anything to every table that it may name. Definitions come from the catalog, never from here.
//! A statement's text, which may hold a password, goes nowhere.

mod alter;
mod constraints;
mod dml;
mod effect;
mod lexer;
mod new_column;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeSet;

pub use self::{
    constraints::{ForeignKey, foreign_keys},
    dml::{NamedTables, named_tables},
    effect::*,
    lexer::{SqlMode, StatementContext},
};
use self::{lexer::*, words::*};
use crate::model::{Alteration, PartitionChange, TableName};

/// How the statements begin that change no table.
const ABOUT_OTHER_THINGS: [&str; 11] = [
    "GRANT|REVOKE|FLUSH|INSTALL|UNINSTALL|BEGIN|COMMIT|ROLLBACK|SAVEPOINT|XA",
    "ANALYZE TABLE|TABLES",
    "CREATE|ALTER|DROP SEQUENCE|PACKAGE",
    "CREATE|ALTER|DROP|RENAME USER",
    "SET PASSWORD|DEFAULT",
    "CREATE|ALTER|DROP ROLE|PROCEDURE|FUNCTION|AGGREGATE|LIBRARY|TRIGGER|EVENT|VIEW|DEFINER|ALGORITHM|SQL|SERVER|\
     INSTANCE|RESOURCE|TABLESPACE|UNDO|LOGFILE|TEMPORARY",
    "CREATE|ALTER DATABASE|SCHEMA",
    "CREATE|DROP SPATIAL REFERENCE",
    "CREATE OR REPLACE VIEW|DEFINER|ALGORITHM|SQL",
    "CREATE OR REPLACE USER|ROLE|PROCEDURE|FUNCTION|AGGREGATE|PACKAGE|EVENT|SERVER|TEMPORARY",
    "CREATE OR REPLACE SPATIAL REFERENCE",
];
/// The statements that may change rows, and no definition.
const ABOUT_ROWS: &str = "INSERT|REPLACE|UPDATE|DELETE|LOAD|WITH|SELECT|DO|CALL|REPAIR|ANALYZE";
const MAX_NAME_BYTES: usize = 64 * 3;

pub fn effects(sql: &str, context: &StatementContext<'_>) -> Vec<Effect> {
    let mut tokens: Vec<_> = lexer::tokens(sql, context).collect();
    while tokens.pop_if(|last| *last == Token::Symbol(';')).is_some() {}
    let words = without_settings(Words { rest: &tokens, context });
    let replaces_trigger = words.starts_with("CREATE OR REPLACE TRIGGER|DEFINER") && words.mentions("TRIGGER");
    if words.starts_with("DROP TRIGGER") || replaces_trigger {
        return vec![Effect::DropTrigger];
    }
    if ABOUT_OTHER_THINGS.iter().any(|start| words.starts_with(start)) {
        return Vec::new();
    }
    let is_whole = !matches!(tokens.last(), Some(Token::Broken(_)));
    // MySQL writes TEMPORARY into a CREATE or DROP that needs it.
    let is_certain = is_whole && (!context.uses_temporary_tables || words.starts_with("CREATE|DROP"));
    is_certain.then(|| statement(words)).flatten().unwrap_or_else(|| {
        let touches_columns = !words.starts_with(ABOUT_ROWS);
        let partitions = if touches_columns { PartitionChange::Unknown } else { PartitionChange::None };
        let mut anything = Alteration { touches_columns, partitions, ..Alteration::default() };
        anything.rewrite("a statement that may name it may have done anything");
        possible_tables(&tokens, context).into_iter().map(|table| Effect::Alter(table, anything.clone())).collect()
    })
}

/// MariaDB's `SET STATEMENT … FOR` may stand before any statement. The binlog has the modes that it set.
fn without_settings(mut words: Words<'_>) -> Words<'_> {
    while let Some((_, rest)) = words.split_at("FOR").filter(|_| words.starts_with("SET STATEMENT")) {
        words = rest;
        words.eat("FOR");
    }
    words
}

/// `None` unless it is understood.
fn statement(mut words: Words<'_>) -> Option<Vec<Effect>> {
    let rebuild = alter::rebuild(words.context.mode);
    Some(if words.eat("CREATE TABLE") {
        creation(words)?
    } else if words.eat("CREATE OR REPLACE") {
        replacement(words, rebuild)?
    } else if words.eat("ALTER") {
        alter::effects(words)?
    } else if words.eat("DROP TABLE|TABLES") {
        words.eat("IF EXISTS");
        words = words.split_at("RESTRICT|CASCADE").map_or(words, |(before, _)| before);
        words.tables()?.into_iter().map(|table| Effect::Drop { table, renamed_to: None }).collect()
    } else if words.eat("DROP DATABASE|SCHEMA") {
        words.eat("IF EXISTS");
        vec![Effect::DropDatabase(words.database()?)]
    } else if words.eat("TRUNCATE") {
        words.eat("TABLE");
        words.tables()?.into_iter().map(Effect::Truncate).collect()
    } else if words.eat("RENAME TABLE|TABLES") {
        words.eat("IF EXISTS");
        let pair = |mut clause: Words<'_>| {
            let from = clause.table()?;
            clause.eat_wait();
            let to = clause.eat("TO").then(|| clause.table())??;
            clause.ended(Move::new(&from, &to))
        };
        renames(words.clauses().map(pair).collect::<Option<_>>()?)
    } else if words.eat("OPTIMIZE TABLE|TABLES") {
        words.tables()?.into_iter().map(|table| Effect::Alter(table, rebuild.clone())).collect()
    } else if words.eat("CREATE INDEX") || words.eat("CREATE UNIQUE|FULLTEXT|SPATIAL INDEX") {
        vec![Effect::Alter(indexed_table(words)?, rebuild)]
    } else if words.eat("DROP INDEX") {
        words.eat("IF EXISTS");
        index_removal(words, rebuild)?
    } else {
        return None;
    })
}

/// `words` follow CREATE TABLE.
fn creation(mut words: Words<'_>) -> Option<Vec<Effect>> {
    words.eat("IF NOT EXISTS");
    let (table, mut body) = (words.table()?, words.eat_group().unwrap_or(words));
    let model = body.eat("LIKE").then(|| body.table()).flatten();
    let moves = model.map(|model| Effect::Moves(vec![Move { taken: Taken::Columns, ..Move::new(&model, &table) }]));
    Some(moves.into_iter().chain([Effect::Create(table)]).collect())
}

/// `words` follow CREATE OR REPLACE, which first drops whatever has the name.
fn replacement(mut words: Words<'_>, rebuild: Alteration) -> Option<Vec<Effect>> {
    let dropped = |mut words: Words<'_>| Some(vec![Effect::Drop { table: words.table()?, renamed_to: None }]);
    if words.eat("TABLE") {
        Some([dropped(words)?, creation(words)?].concat())
    } else if words.eat("SEQUENCE") {
        dropped(words)
    } else if words.eat("DATABASE|SCHEMA") {
        Some(vec![Effect::DropDatabase(words.database()?)])
    } else {
        words.eat("UNIQUE|FULLTEXT|SPATIAL");
        words.eat("INDEX").then(|| index_removal(words, rebuild))?
    }
}

/// `words` start at the index's name.
fn index_removal(mut words: Words<'_>, rebuild: Alteration) -> Option<Vec<Effect>> {
    let dropped_indexes = vec![words.lower_name()?];
    Some(vec![Effect::Alter(indexed_table(words)?, Alteration { dropped_indexes, ..rebuild })])
}

fn indexed_table(words: Words<'_>) -> Option<TableName> {
    let (_, mut rest) = words.split_at("ON")?;
    rest.eat("ON");
    rest.table()
}

/// Every name in the statement, as a table of the default database and of the name before it.
fn possible_tables(tokens: &[Token<'_>], context: &StatementContext<'_>) -> BTreeSet<TableName> {
    let names = tokens.iter().flat_map(|token| match token {
        Token::Word(text) | Token::Broken(text) => {
            text.split(|character| character == '\u{a0}' || !lexer::is_name_character(character)).collect()
        }
        // A prepared statement may have been read under ANSI_QUOTES, and logged without.
        Token::Text(name) => vec![*name],
        Token::QuotedName(name) => vec![name.as_str()],
        Token::Symbol(_) => Vec::new(),
    });
    let (mut tables, mut previous) = (BTreeSet::new(), context.database);
    for name in names.filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len())) {
        for database in [context.database, std::mem::replace(&mut previous, name)] {
            tables.insert(TableName::new(database, name).stored(context.case));
        }
    }
    tables
}
