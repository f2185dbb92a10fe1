//! What a new column holds in the rows that exist.

use super::{SqlMode, Token, Words};
use crate::model::Constant;

/// The words of a new column's definition that give it no value.
const PLAIN_WORDS: &str = "TINYINT|SMALLINT|MEDIUMINT|INT|INTEGER|BIGINT|BOOL|BOOLEAN|BIT|DECIMAL|DEC|NUMERIC|\
    FIXED|FLOAT|DOUBLE|PRECISION|REAL|SIGNED|UNSIGNED|ZEROFILL|DATE|TIME|DATETIME|TIMESTAMP|YEAR|CHAR|CHARACTER|\
    VARCHAR|VARYING|NATIONAL|NCHAR|NVARCHAR|BINARY|VARBINARY|TINYTEXT|TEXT|MEDIUMTEXT|LONGTEXT|TINYBLOB|BLOB|\
    MEDIUMBLOB|LONGBLOB|LONG|ENUM|SET|JSON|VECTOR|GEOMETRY|POINT|LINESTRING|POLYGON|MULTIPOINT|MULTILINESTRING|\
    MULTIPOLYGON|GEOMETRYCOLLECTION|GEOMCOLLECTION|ASCII|UNICODE|NULL|VISIBLE|INVISIBLE|UNIQUE|CHECK|ENFORCED|FIRST";

pub enum OldRows {
    Null,
    Constant(Constant),
}

/// `words` are a new column's definition, after its name. `None` if they do not tell.
pub fn old_rows(mut words: Words<'_>) -> Option<OldRows> {
    // With explicit_defaults_for_timestamp off, a TIMESTAMP is NOT NULL unless it says otherwise.
    let says_null = words.split_at("NULL").is_some_and(|(before, _)| !before.mentions("DEFAULT"));
    if words.starts_with("TIMESTAMP") && !says_null && !words.context.has_explicit_defaults {
        return None;
    }
    // With a size, such a column rounds its default.
    let may_round = words.starts_with("FLOAT|DOUBLE|REAL") && words.rest.contains(&Token::Symbol('('));
    // These have forms and a zero of their own.
    let is_packed = words.eat("UUID|INET4|INET6");
    let (mut default, mut is_required) = (None, false);
    while !words.is_empty() {
        if words.eat("CHARACTER|CHAR SET")
            || words.eat("ON UPDATE")
            || words.eat("CHARSET|COLLATE|COMMENT|AFTER|SRID|COLUMN_FORMAT|STORAGE")
        {
            words.eat_value().then_some(())?;
        } else if words.eat("NOT NULL") {
            is_required = true;
        } else if words.eat("DEFAULT") {
            let value = if words.eat("NULL") { OldRows::Null } else { OldRows::Constant(constant(&mut words)?) };
            default.replace(value).is_none().then_some(())?;
        } else {
            (words.eat("UNIQUE KEY") || words.eat(PLAIN_WORDS) || words.eat_group().is_some()).then_some(())?;
        }
    }
    match default {
        Some(OldRows::Constant(_)) if may_round || is_packed => None,
        Some(OldRows::Null) if is_required => None,
        None if is_required && is_packed => None,
        None if is_required => Some(OldRows::Constant(Constant::Implicit)),
        default => default.or(Some(OldRows::Null)),
    }
}

/// Whatever follows it must be a word of the definition, so a longer literal is never taken for its first part.
fn constant(words: &mut Words<'_>) -> Option<Constant> {
    let sign = if words.eat_symbol('-') { "-" } else { "" };
    let is_digits = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"'\"\\".contains(&byte);
    let (length, constant) = match *words.rest {
        [Token::Word(whole), Token::Symbol('.'), Token::Word(part), ..] if is_digits(whole) && is_digits(part) => {
            (3, Constant::Number(format!("{sign}{whole}.{part}")))
        }
        [Token::Word(whole), ..] if is_digits(whole) => (1, Constant::Number(format!("{sign}{whole}"))),
        _ if !sign.is_empty() => return None,
        [Token::Word("b" | "B"), Token::Text(bits), ..] => (2, Constant::Bits(u64::from_str_radix(bits, 2).ok()?)),
        [Token::Text(""), ..] if words.context.mode.has(SqlMode::EMPTY_STRING_IS_NULL) => return None,
        [Token::Text(text), ..] if text.bytes().all(is_plain) => (1, Constant::Text(text.into())),
        _ if words.starts_with("TRUE") => (1, Constant::Number("1".into())),
        _ if words.starts_with("FALSE") => (1, Constant::Number("0".into())),
        _ => return None,
    };
    words.rest = &words.rest[length..];
    Some(constant)
}
