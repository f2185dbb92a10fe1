//! A cursor over a statement's tokens. Keywords are given as one text: `a b` is a sequence, and `a|b` a choice.

use super::{StatementContext, Token};
use crate::model::{TableName, lower};

#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub rest: &'a [Token<'a>],
    pub context: &'a StatementContext<'a>,
}

impl<'a> Words<'a> {
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Gives `value` only if nothing is left unread.
    pub fn ended<T>(&self, value: T) -> Option<T> {
        self.is_empty().then_some(value)
    }

    pub fn starts_with(&self, keywords: &str) -> bool {
        let mut tokens = self.rest.iter();
        keywords.split(' ').all(|choices| match tokens.next() {
            Some(Token::Word(word)) => choices.split('|').any(|choice| choice.eq_ignore_ascii_case(word)),
            _ => false,
        })
    }

    pub fn eat(&mut self, keywords: &str) -> bool {
        let matches = self.starts_with(keywords);
        if matches {
            self.rest = &self.rest[keywords.split(' ').count()..];
        }
        matches
    }

    pub fn eat_symbol(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(&[Token::Symbol(symbol)]).map(|rest| self.rest = rest).is_some()
    }

    /// Takes MariaDB's limit on the wait for a table's lock.
    pub fn eat_wait(&mut self) {
        if self.eat("WAIT") {
            self.eat_value();
        }
        self.eat("NOWAIT");
    }

    /// Takes a setting's value: one word, name or string, perhaps after `=`.
    pub fn eat_value(&mut self) -> bool {
        self.eat_symbol('=');
        matches!(self.rest.split_off_first(), Some(Token::Word(_) | Token::QuotedName(_) | Token::Text(_)))
    }

    /// Takes what stands in the parentheses that open here.
    pub fn eat_group(&mut self) -> Option<Self> {
        self.rest.first().filter(|first| **first == Token::Symbol('('))?;
        let end = self.depths().position(|depth| depth == 0)?;
        let inside = Self { rest: &self.rest[1..end], ..*self };
        self.rest = &self.rest[end + 1..];
        Some(inside)
    }

    /// After each token, how many parentheses are open.
    fn depths(&self) -> impl Iterator<Item = i64> + use<'a> {
        self.rest.iter().scan(0, |depth, token| {
            *depth += i64::from(*token == Token::Symbol('(')) - i64::from(*token == Token::Symbol(')'));
            Some(*depth)
        })
    }

    /// Splits before the first place outside parentheses where these keywords stand.
    pub fn split_at(&self, keywords: &str) -> Option<(Self, Self)> {
        let split = |index| (Self { rest: &self.rest[..index], ..*self }, Self { rest: &self.rest[index..], ..*self });
        let outside = self.depths().enumerate().filter(|(_, depth)| *depth == 0);
        outside.map(|(index, _)| split(index)).find(|(_, after)| after.starts_with(keywords))
    }

    /// At any depth.
    pub fn mentions(&self, keywords: &str) -> bool {
        (0..self.rest.len()).any(|index| Self { rest: &self.rest[index..], ..*self }.starts_with(keywords))
    }

    /// The rest, split at the commas outside parentheses.
    pub fn clauses(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (mut depths, context) = (self.depths(), self.context);
        let is_separator = move |token: &Token<'_>| depths.next() == Some(0) && *token == Token::Symbol(',');
        self.rest.split(is_separator).map(move |rest| Self { rest, context })
    }

    pub fn name(&mut self) -> Option<String> {
        match self.rest.split_off_first()? {
            // A no-break space parts words in some character sets, and not in others.
            Token::Word(word) => (!word.contains('\u{a0}')).then(|| word.to_string()),
            Token::QuotedName(name) => Some(name.clone()),
            _ => None,
        }
    }

    /// A column's or an index's name, in lower case.
    pub fn lower_name(&mut self) -> Option<String> {
        self.name().map(|name| lower(&name))
    }

    pub fn database(&mut self) -> Option<String> {
        self.name().map(|name| self.context.case.stored(&name).into())
    }

    pub fn table(&mut self) -> Option<TableName> {
        let first = self.database()?;
        if self.eat_symbol('.') {
            return Some(TableName::new(first, self.database()?));
        }
        Some(TableName::new(self.context.case.stored(self.context.database), first))
    }

    /// A list of tables that ends the statement.
    pub fn tables(&self) -> Option<Vec<TableName>> {
        let table = |mut clause: Self| {
            let table = clause.table()?;
            clause.eat_wait();
            clause.ended(table)
        };
        self.clauses().map(table).collect()
    }
}
