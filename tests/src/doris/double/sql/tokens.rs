//! A cursor over a statement's tokens. Doris's DDL is not MySQL's, so only sqlparser's tokenizer is used.

use sqlparser::{
    dialect::MySqlDialect,
    tokenizer::{Token, Tokenizer},
};

use super::super::{
    Refusal,
    catalog::{TableName, refusal},
};

/// Words that Doris refuses as bare names, and that tables are apt to have as column names.
const RESERVED: &[&str] = &["ADD", "DESC", "FROM", "GROUP", "INDEX", "KEY", "ORDER", "SELECT", "TABLE", "WHERE"];

pub struct Tokens {
    /// The next token is last.
    remaining: Vec<Token>,
    statement: String,
    database: String,
    lower_case_table_names: u8,
}

/// The first token comes last.
fn tokenize(statement: &str, unescapes: bool) -> Result<Vec<Token>, Refusal> {
    let mut tokens =
        Tokenizer::new(&MySqlDialect {}, statement).with_unescape(unescapes).tokenize().map_err(refusal)?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    tokens.pop_if(|token| *token == Token::SemiColon);
    tokens.reverse();
    Ok(tokens)
}

impl Tokens {
    pub fn new(statement: &str, database: &str, lower_case_table_names: u8) -> Result<Self, Refusal> {
        let remaining = tokenize(statement, true)?;
        Ok(Self { remaining, statement: statement.to_owned(), database: database.to_owned(), lower_case_table_names })
    }

    /// Whether it comes anywhere in the rest.
    pub fn has_keyword(&self, keyword: &str) -> bool {
        self.remaining.iter().any(|token| token.to_string().eq_ignore_ascii_case(keyword))
    }

    /// Consumes the space-separated keywords and symbols if they all come next.
    pub fn take(&mut self, phrase: &str) -> bool {
        let mut upcoming = self.remaining.iter().rev();
        let found = phrase
            .split(' ')
            .all(|word| upcoming.next().is_some_and(|token| token.to_string().eq_ignore_ascii_case(word)));
        if found {
            self.remaining.truncate(upcoming.len());
        }
        found
    }

    pub fn expect(&mut self, phrase: &str) -> Result<(), Refusal> {
        if self.take(phrase) { Ok(()) } else { Err(self.unexpected(phrase)) }
    }

    pub fn end(&self) -> Result<(), Refusal> {
        if self.remaining.is_empty() { Ok(()) } else { Err(self.unexpected("<EOF>")) }
    }

    /// Reads what must end the statement.
    pub fn last<T>(&mut self, item: impl FnOnce(&mut Self) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let item = item(self)?;
        self.end().map(|()| item)
    }

    pub fn unexpected(&self, expected: &str) -> Refusal {
        let found = self.remaining.last().unwrap_or(&Token::EOF);
        refusal(format_args!("mismatched input '{found}' expecting {expected} (or the double does not model it)"))
    }

    fn next<T>(&mut self, expected: &str, read: impl Fn(&Token) -> Option<T>) -> Result<T, Refusal> {
        let value = self.remaining.last().and_then(read).ok_or_else(|| self.unexpected(expected))?;
        self.remaining.pop();
        Ok(value)
    }

    pub fn name(&mut self) -> Result<String, Refusal> {
        self.next("a name", |token| match token {
            Token::Word(word) if word.quote_style.is_some() || !RESERVED.contains(&&*word.value.to_uppercase()) => {
                Some(word.value.clone())
            }
            _ => None,
        })
    }

    pub fn name_or_literal(&mut self) -> Result<String, Refusal> {
        self.name().or_else(|_| self.literal())
    }

    /// In the session's database unless the statement names one.
    pub fn table_name(&mut self) -> Result<TableName, Refusal> {
        let first = self.name()?;
        let (database, table) = if self.take(".") { (first, self.name()?) } else { (self.database.clone(), first) };
        Ok(TableName::new(&database, &table, self.lower_case_table_names))
    }

    /// The database after FROM, or else the session's.
    pub fn named_database(&mut self) -> Result<String, Refusal> {
        if self.take("FROM") { self.name() } else { Ok(self.database.clone()) }
    }

    /// The text of a string or a number.
    pub fn literal(&mut self) -> Result<String, Refusal> {
        let sign = if self.take("-") { "-" } else { "" };
        self.next("a literal", |token| match token {
            Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) | Token::Number(text, _) => {
                Some(format!("{sign}{text}"))
            }
            _ => None,
        })
    }

    pub fn literal_with_escapes(&mut self) -> Result<String, Refusal> {
        let mut remaining = tokenize(&self.statement, false)?;
        remaining.truncate(self.remaining.len());
        self.literal()?;
        Self { remaining, ..Self::new("", "", 0)? }.literal()
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T, Refusal> {
        self.literal()?.parse().map_err(|_| self.unexpected("a number"))
    }

    /// Items separated by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, Refusal>) -> Result<Vec<T>, Refusal> {
        let mut items = vec![item(self)?];
        while self.take(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesised<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T, Refusal>) -> Result<Vec<T>, Refusal> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }
}
