//! Reads a table's foreign keys from what SHOW CREATE TABLE gives.

use super::{StatementContext, Words, lexer};
use crate::model::TableName;

#[derive(Debug, PartialEq)]
pub struct ForeignKey {
    pub name: String,
    pub parent: TableName,
    /// Each column, with the parent's that it refers to.
    pub columns: Vec<(String, String)>,
    pub deletes_on_delete: bool,
    pub updates_on_delete: bool,
    pub updates_on_update: bool,
}

/// `None` unless all of them are understood.
pub fn foreign_keys(sql: &str, database: &str) -> Option<Vec<ForeignKey>> {
    let context = &StatementContext { database, ..StatementContext::default() };
    let tokens = Vec::from_iter(lexer::tokens(sql, context));
    let mut words = Words { rest: &tokens, context };
    words.eat("CREATE TABLE").then(|| words.table())??;
    words.eat_group()?.clauses().filter(|clause| clause.mentions("FOREIGN KEY")).map(foreign_key).collect()
}

fn foreign_key(mut words: Words<'_>) -> Option<ForeignKey> {
    let names = |list: Words<'_>| list.clauses().map(|mut item| item.name()).collect::<Option<Vec<_>>>();
    let name = words.eat("CONSTRAINT").then(|| words.name())??;
    let own = words.eat("FOREIGN KEY").then(|| names(words.eat_group()?))??;
    let parent = words.eat("REFERENCES").then(|| words.table())??;
    Some(ForeignKey {
        name,
        parent,
        columns: own.into_iter().zip(names(words.eat_group()?)?).collect(),
        deletes_on_delete: words.mentions("ON DELETE CASCADE"),
        updates_on_delete: words.mentions("ON DELETE SET"),
        updates_on_update: words.mentions("ON UPDATE CASCADE|SET"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_told_from_text_that_only_looks_like_them() {
        let sql = "CREATE TABLE `c` (`a` int COMMENT 'it''s, FOREIGN KEY', `b` int, CONSTRAINT `k` CHECK (`a` > 0),
            CONSTRAINT `f``k` FOREIGN KEY (`a`, `b`) REFERENCES `o`.`p` (`x`, `y`) ON DELETE SET NULL ON UPDATE NO ACTION)";
        let expected = ForeignKey {
            name: "f`k".into(),
            parent: TableName::new("o", "p"),
            columns: vec![("a".into(), "x".into()), ("b".into(), "y".into())],
            deletes_on_delete: false,
            updates_on_delete: true,
            updates_on_update: false,
        };
        assert_eq!(foreign_keys(sql, "d"), Some(vec![expected]));
        assert_eq!(foreign_keys("CREATE TABLE c (FOREIGN KEY whatever)", "d"), None);
    }
}
