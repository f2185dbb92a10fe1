//! Cuts a statement into tokens as MySQL does, under the `sql_mode` of the session that sent it.
//!
//! General SQL tokenizers differ from MySQL's in just the places that matter here: they take the name `0x_log` for a
//! number, and know neither `ANSI_QUOTES` nor `NO_BACKSLASH_ESCAPES`.

use syncline_crds::NameCase;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, a number or a name without quotes.
    Word(&'a str),
    QuotedName(String),
    /// A string, as it is written between its quotes.
    Text(&'a str),
    Symbol(char),
    /// The rest of a statement whose string or comment never ends.
    Broken(&'a str),
}

/// How the session that sent a statement reads it.
#[derive(Default)]
pub struct StatementContext<'a> {
    pub database: &'a str,
    pub case: NameCase,
    pub mode: SqlMode,
    /// `explicit_defaults_for_timestamp` is known to be on.
    pub has_explicit_defaults: bool,
    /// A name may mean one of the session's temporary tables.
    pub uses_temporary_tables: bool,
    pub runs_mariadb_comments: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SqlMode(pub u64);

impl SqlMode {
    pub const ANSI_QUOTES: u64 = 1 << 2;
    /// Under it MariaDB takes `[name]`, which no other server or mode would have run.
    pub const MSSQL: u64 = 1 << 10;
    pub const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
    /// For transactional tables, or for all.
    pub const STRICT: u64 = 0b11 << 21;
    /// On MariaDB.
    pub const EMPTY_STRING_IS_NULL: u64 = 1 << 32;

    pub fn has(self, any_of: u64) -> bool {
        self.0 & any_of != 0
    }
}

pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$') || !character.is_ascii()
}

pub fn tokens<'a>(sql: &'a str, context: &StatementContext<'_>) -> impl Iterator<Item = Token<'a>> + use<'a> {
    let StatementContext { mode, runs_mariadb_comments, .. } = *context;
    let mut lexer = Lexer { rest: sql, mode, runs_mariadb_comments, is_in_version_comment: false };
    std::iter::from_fn(move || lexer.next_token())
}

struct Lexer<'a> {
    rest: &'a str,
    mode: SqlMode,
    runs_mariadb_comments: bool,
    is_in_version_comment: bool,
}

impl<'a> Lexer<'a> {
    fn next_token(&mut self) -> Option<Token<'a>> {
        while self.skip_blank() {}
        let first = self.rest.chars().next()?;
        let token = match first {
            '`' => self.quoted_name(first),
            '[' if self.mode.has(SqlMode::MSSQL) => self.quoted_name(']'),
            '"' if self.mode.has(SqlMode::ANSI_QUOTES) => self.quoted_name(first),
            '"' | '\'' => self.quoted(first, !self.mode.has(SqlMode::NO_BACKSLASH_ESCAPES)).map(Token::Text),
            '/' if self.rest.starts_with("/*") => None,
            _ if is_name_character(first) => {
                Some(Token::Word(self.take(self.rest.find(|next| !is_name_character(next)).unwrap_or(self.rest.len()))))
            }
            _ => {
                self.take(1);
                Some(Token::Symbol(first))
            }
        };
        token.or_else(|| Some(Token::Broken(std::mem::take(&mut self.rest))))
    }

    /// Skips one piece of white space or one comment, and says whether there was one.
    fn skip_blank(&mut self) -> bool {
        let length = match self.rest.as_bytes() {
            [b' ' | b'\t'..=b'\r', ..] => 1,
            [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ' | 0x7f, ..] => {
                self.rest.find('\n').unwrap_or(self.rest.len())
            }
            // MySQL blanks out the `!` of a version comment that it passed over, so one that is logged did run.
            [b'/', b'*', b'!', inside @ ..] => 3 + self.open_version_comment(inside),
            [b'/', b'*', b'M', b'!', inside @ ..] if self.runs_mariadb_comments => {
                4 + self.open_version_comment(inside)
            }
            [b'/', b'*', ..] => self.rest[2..].find("*/").map_or(0, |end| end + 4),
            [b'*', b'/', ..] if std::mem::take(&mut self.is_in_version_comment) => 2,
            _ => 0,
        };
        !self.take(length).is_empty()
    }

    /// Gives the length of the version that its text starts with.
    fn open_version_comment(&mut self, inside: &[u8]) -> usize {
        self.is_in_version_comment = true;
        match inside.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            6.. if self.runs_mariadb_comments => 6,
            6 if inside.get(6).is_some_and(u8::is_ascii_whitespace) => 6,
            5.. => 5,
            _ => 0,
        }
    }

    fn quoted_name(&mut self, quote: char) -> Option<Token<'a>> {
        let (single, doubled) = (quote.to_string(), String::from_iter([quote; 2]));
        Some(Token::QuotedName(self.quoted(quote, false)?.replace(&doubled, &single)))
    }

    fn quoted(&mut self, quote: char, has_escapes: bool) -> Option<&'a str> {
        let (bytes, quote, mut end) = (self.rest.as_bytes(), quote as u8, 1);
        loop {
            end += match *bytes.get(end)? {
                b'\\' if has_escapes => 2,
                byte if byte != quote => 1,
                _ if bytes.get(end + 1) == Some(&quote) => 2,
                _ => return Some(&self.take(end + 1)[1..end]),
            };
        }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }
}
