//! Which tables a statement names that was logged in place of its rows.
//!
//! It gives up on any statement that may call a stored function, or that may name a table where it is not looked for.

use std::collections::BTreeSet;

use super::{
    lexer::{self, StatementContext, Token},
    words::Words,
};
use crate::model::TableName;

/// The words before a parenthesis that call no stored function: keywords, types, and the usual built-in functions.
const BUILT_IN: &str = "ALL|AND|ANY|AS|BETWEEN|BY|CASE|DISTINCT|DIV|ELSE|EXISTS|IN|INDEX|INTERVAL|KEY|LIKE|NOT|ON|OR|\
    PARTITION|ROW|SELECT|THEN|UNION|USING|VALUE|VALUES|WHEN|WHERE|HAVING|XOR|BINARY|CHAR|DATE|DATETIME|DECIMAL|TIME|\
    TIMESTAMP|ABS|AVG|BIT_AND|BIT_OR|BIT_XOR|CAST|CEIL|CEILING|CHAR_LENGTH|COALESCE|CONCAT|CONCAT_WS|CONV|CONVERT|\
    COUNT|CRC32|CURDATE|CURRENT_DATE|CURRENT_TIMESTAMP|DATE_ADD|DATE_FORMAT|DATE_SUB|DATEDIFF|DAY|FLOOR|FROM_UNIXTIME|\
    GREATEST|GROUP_CONCAT|HEX|IF|IFNULL|ISNULL|JSON_ARRAY|JSON_EXTRACT|JSON_OBJECT|JSON_REMOVE|JSON_SET|JSON_UNQUOTE|\
    LAST_INSERT_ID|LEAST|LEFT|LENGTH|LOWER|LPAD|MAX|MD5|MIN|MOD|MONTH|NAME_CONST|NOW|NULLIF|RAND|REPEAT|REPLACE|RIGHT|\
    ROUND|RPAD|SHA1|SHA2|SUBSTR|SUBSTRING|SUM|TO_DAYS|TRIM|UNHEX|UNIX_TIMESTAMP|UPPER|UTC_TIMESTAMP|UUID|YEAR";
const BEFORE_TABLE: &str = "FROM|JOIN|STRAIGHT_JOIN|TABLE";
const MAX_DEPTH: usize = 32;

/// Any of them may be a view, or an alias.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedTables {
    pub written: BTreeSet<TableName>,
    pub read: BTreeSet<TableName>,
}

/// `None` unless it is understood.
pub fn named_tables(sql: &str, context: &StatementContext<'_>) -> Option<NamedTables> {
    let tokens: Vec<_> = lexer::tokens(sql, context).collect();
    let (mut words, mut named) = (Words { rest: &tokens, context }, NamedTables::default());
    if tokens.iter().any(may_hide_words) {
        return None;
    }
    let (is_insert, is_update) = (words.starts_with("INSERT|REPLACE"), words.starts_with("UPDATE"));
    words.eat("INSERT|REPLACE|UPDATE|DELETE").then_some(())?;
    while words.eat("LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE|INTO") {}
    if is_insert || is_update {
        named.written.insert(words.table()?);
    } else if words.split_at("USING").is_some() {
        return None;
    }
    // An INSERT's list of columns is no call.
    if let Some(columns) = words.eat_group() {
        scan(columns, false, 1, &mut named.read).map(|tables| named.read.extend(tables))?;
    }
    let outermost = scan(words, is_update, 0, &mut named.read)?;
    if is_insert { &mut named.read } else { &mut named.written }.extend(outermost);
    Some(named)
}

/// MySQL reads `1e0FROM` as two words, and in some character sets a no-break space parts two.
fn may_hide_words(token: &Token<'_>) -> bool {
    match token {
        Token::Word(word) => {
            let digits = word.strip_prefix("0x").unwrap_or(word);
            let is_number = digits.bytes().all(|byte| byte.is_ascii_hexdigit());
            word.contains('\u{a0}') || (word.starts_with(|first: char| first.is_ascii_digit()) && !is_number)
        }
        Token::Broken(_) | Token::Symbol('\\') => true,
        _ => false,
    }
}

/// Gives the tables named outside parentheses, and adds those inside to `inner`.
fn scan(
    mut words: Words<'_>,
    mut is_in_tables: bool,
    depth: usize,
    inner: &mut BTreeSet<TableName>,
) -> Option<Vec<TableName>> {
    let mut tables = Vec::new();
    while !words.is_empty() {
        if let Some(group) = words.eat_group() {
            (depth < MAX_DEPTH).then_some(())?;
            scan(group, false, depth + 1, inner).map(|tables| inner.extend(tables))?;
        } else if words.eat(BEFORE_TABLE) || (is_in_tables && words.eat_symbol(',')) {
            is_in_tables = true;
            match { words }.eat_group() {
                Some(derived) => derived.starts_with("SELECT").then_some(())?,
                None if words.eat("DUAL") => {}
                None => tables.push(words.table()?),
            }
        } else if words.eat_symbol('.') || words.eat_symbol('@') {
            // Here even a reserved word is a name, unless the dot ended a number.
            let is_name = matches!(words.rest.first(), Some(Token::Word(_) | Token::QuotedName(_)));
            let is_call = is_name && words.rest.get(1) == Some(&Token::Symbol('('));
            (!is_call && !words.starts_with(BEFORE_TABLE)).then_some(())?;
            words.rest = &words.rest[usize::from(is_name)..];
        } else if !words.eat("FOR ORDER|GROUP BY") {
            is_in_tables &= !words.starts_with("WHERE|SET|SELECT|UPDATE|ORDER|GROUP");
            let is_call = !matches!(words.rest[0], Token::Symbol(_)) && words.rest.get(1) == Some(&Token::Symbol('('));
            (!is_call || words.starts_with(BUILT_IN)).then_some(())?;
            words.rest = &words.rest[1..];
        }
    }
    Some(tables)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(sql: &str) -> Option<String> {
        let list = |tables: BTreeSet<TableName>| Vec::from_iter(tables.iter().map(TableName::to_string)).join(" ");
        let named = named_tables(sql, &StatementContext { database: "d", ..StatementContext::default() })?;
        Some(format!("{} < {}", list(named.written), list(named.read)))
    }

    #[test]
    fn the_tables_that_are_written_are_told_from_those_that_are_read() {
        for (sql, tables) in [
            (
                "REPLACE INTO `percona`.`checksums` (db, tbl, this_cnt, this_crc) SELECT 'd', 't', COUNT(*) AS cnt, \
                 COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(CONCAT_WS('#', `id`, convert(`s` using utf8mb4), \
                 CONCAT(ISNULL(`s`)))) AS UNSIGNED)), 10, 16)), 0) AS crc FROM `d`.`t` FORCE INDEX(`PRIMARY`) \
                 WHERE ((`id` >= '1')) AND ((`id` <= '9')) /*checksum chunk*/",
                "percona.checksums < d.t",
            ),
            ("INSERT IGNORE t (SELECT * FROM u, o.v) ON DUPLICATE KEY UPDATE a = 1, b = 2.5", "d.t < d.u o.v"),
            ("UPDATE t a JOIN u ON a.where = @set, v SET x = 1, y = (SELECT 1 FROM w)", "d.t d.u d.v < d.w"),
            ("UPDATE t USE INDEX FOR ORDER BY (i), u SET x = 1", "d.t d.u < "),
            ("DELETE a FROM t a, (SELECT id FROM u) b WHERE a.id = b.id ORDER BY x, y", "d.t < d.u"),
        ] {
            assert_eq!(named(sql).as_deref(), Some(tables), "{sql}");
        }
    }

    #[test]
    fn a_statement_that_may_reach_further_is_not_understood() {
        for sql in [
            "UPDATE t SET n = next_number()",
            "UPDATE t SET n = d.concat(1)",
            "UPDATE t SET n = `abs` (1)",
            "INSERT INTO t VALUES (ABS(f(1)))",
            "INSERT INTO t SELECT 1.FROM v",
            "INSERT INTO t SELECT 1e0FROM v",
            "INSERT INTO t SELECT * FROM (u, v)",
            "DELETE FROM t USING t, v",
            "SELECT `d`.`f`()",
            "WITH x AS (SELECT 1) UPDATE t SET n = 1",
            "UPDATE t SET s = 'open",
        ] {
            assert_eq!(named(sql), None, "{sql}");
        }
    }
}
