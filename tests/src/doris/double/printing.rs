//! How Doris prints floats, JSON and arrays, none of which it gives back as it got them.

use std::fmt::LowerExp;

use serde_json::value::RawValue;

use super::value::{Cell, Type};

const MOST_JSON_KEY_BYTES: usize = 255;

/// The fewest digits that read back the same, in the notation of the manual's `FLOATING-POINT`.
pub fn shortest(number: impl LowerExp) -> String {
    in_notation(&format!("{number:e}"), 16)
}

/// As the releases print it that keep to 7 or 16 digits.
pub fn rounded(data_type: Type, cell: &Cell) -> Option<String> {
    let text = cell.text()?;
    Some(match data_type {
        Type::Float => in_notation(&format!("{:.6e}", text.parse::<f32>().ok()?), 7),
        Type::Double => in_notation(&format!("{:.15e}", text.parse::<f64>().ok()?), 16),
        _ => text,
    })
}

/// As C's `%g`, from Rust's scientific notation.
fn in_notation(scientific: &str, least_large_exponent: i32) -> String {
    let (mantissa, exponent) = scientific.split_once('e').expect("scientific notation has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is a number");
    let mantissa = if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
    if !(-4..least_large_exponent).contains(&exponent) {
        return format!("{mantissa}e{exponent:+03}");
    }
    let (sign, digits) = (if mantissa.starts_with('-') { "-" } else { "" }, mantissa.replace(['-', '.'], ""));
    match usize::try_from(exponent + 1) {
        Ok(whole) if whole >= digits.len() => format!("{sign}{digits:0<whole$}"),
        Ok(whole @ 1..) => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
        _ => format!("{sign}0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
    }
}

/// The manual's `JSON`: spaces go, a slash is escaped, a number that is no 128-bit integer becomes a double, and a long
/// key is refused.
pub fn json(text: &str) -> Option<String> {
    let (mut rest, mut printed) = (serde_json::from_str::<&RawValue>(text).ok()?.get(), String::new());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let string = strings.next()?.ok()?;
                if string.len() > MOST_JSON_KEY_BYTES && rest[strings.byte_offset()..].trim_start().starts_with(':') {
                    return None;
                }
                printed += &serde_json::Value::from(string).to_string().replace('/', "\\/");
                strings.byte_offset()
            }
            '-' | '0'..='9' => {
                let number = rest.split([',', ']', '}', ' ', '\t', '\r', '\n']).next()?;
                match number.parse::<i128>() {
                    Ok(_) => printed += number,
                    Err(_) => printed += &shortest(number.parse().ok().filter(|double: &f64| double.is_finite())?),
                }
                number.len()
            }
            _ => {
                printed.extend(Some(first).filter(|letter| !letter.is_whitespace()));
                1
            }
        };
        rest = &rest[length..];
    }
    Some(printed)
}

/// `data_type_array_serde.cpp` puts quotes around each string and escapes nothing, so the result need not be JSON.
pub fn texts(json: &str, most_bytes: Option<usize>) -> Option<String> {
    let print = |item: Option<String>| match item {
        Some(text) => most_bytes.is_none_or(|most| text.len() <= most).then(|| format!("\"{text}\"")),
        None => Some("null".to_owned()),
    };
    let items = serde_json::from_str::<Vec<Option<String>>>(json).ok()?.into_iter().map(print);
    Some(format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(", ")))
}
