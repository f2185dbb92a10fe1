//! MySQL's binary JSON into the very text that SELECT gives for it.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Bytes, Malformed, decimal, little_endian, signed, temporal};
use crate::{
    mysql::{charset::Charset, dialect::JsonStyle},
    record::render,
};

/// MySQL nests no deeper.
const MAX_DEPTH: u8 = 100;
const INVALID: Malformed = Malformed("a JSON document is not valid");

/// A value, opened only as far as an edit has needed.
#[derive(Clone, Debug)]
pub enum JsonNode<'a> {
    /// Its type, and the bytes from its start on.
    Stored(u8, &'a [u8]),
    Array(Vec<JsonNode<'a>>),
    /// Sorted as MySQL sorts keys: by length, then by bytes.
    Object(Vec<(std::borrow::Cow<'a, [u8]>, JsonNode<'a>)>),
}

impl<'a> JsonNode<'a> {
    pub fn document(stored: &'a [u8]) -> Self {
        // A NOT NULL column that was never given a value is empty, and reads as null.
        stored.split_first().map_or(Self::Stored(4, &[0]), |(kind, rest)| Self::Stored(*kind, rest))
    }

    /// Turns a stored array or object into a list of its members. Leaves any other value as it is.
    pub fn open(&mut self) -> Result<(), Malformed> {
        let Self::Stored(kind @ 0..=3, stored) = *self else { return Ok(()) };
        let (is_object, width) = (kind < 2, if kind % 2 == 0 { 2 } else { 4 });
        let mut entries = Bytes(stored);
        let (count, size) = (entries.number(width)?, entries.number(width)? as usize);
        let stored = stored.get(..size).ok_or(INVALID)?;
        let keys = (0..if is_object { count } else { 0 }).map(|_| {
            let start = entries.number(width)? as usize;
            Bytes(stored.get(start..).ok_or(INVALID)?).take(entries.number(2)? as usize)
        });
        let keys: Vec<_> = keys.collect::<Result<_, _>>()?;
        let values = (0..count).map(|_| {
            let (kind, entry) = (entries.byte()?, entries.take(width)?);
            let is_inline = matches!(kind, 4..=6) || (matches!(kind, 7 | 8) && width == 4);
            let value = if is_inline { entry } else { stored.get(little_endian(entry) as usize..).ok_or(INVALID)? };
            Ok(Self::Stored(kind, value))
        });
        let values: Vec<_> = values.collect::<Result<_, _>>()?;
        *self = if is_object {
            Self::Object(keys.into_iter().map(Into::into).zip(values).collect())
        } else {
            Self::Array(values)
        };
        Ok(())
    }

    /// `stored_bytes` bounds the text: entries that share their bytes could otherwise make it grow without end.
    pub fn into_text(mut self, stored_bytes: usize, style: JsonStyle) -> Result<Vec<u8>, Malformed> {
        let mut text = Vec::with_capacity(stored_bytes + 16);
        self.write(&mut text, 0, stored_bytes * 8 + 128, style).map(|()| text)
    }

    fn write(&mut self, out: &mut Vec<u8>, depth: u8, most_bytes: usize, style: JsonStyle) -> Result<(), Malformed> {
        if depth > MAX_DEPTH || out.len() > most_bytes {
            return Err(INVALID);
        }
        self.open()?;
        let separate = |out: &mut Vec<u8>, index| out.extend_from_slice(if index > 0 { b", " } else { b"" });
        match self {
            Self::Stored(kind, stored) => return write_scalar(out, *kind, Bytes(stored), style),
            Self::Array(values) => {
                out.push(b'[');
                for (index, mut value) in values.drain(..).enumerate() {
                    separate(out, index);
                    value.write(out, depth + 1, most_bytes, style)?;
                }
                out.push(b']');
            }
            Self::Object(members) => {
                out.push(b'{');
                for (index, (key, mut value)) in members.drain(..).enumerate() {
                    separate(out, index);
                    write_string(out, &key, style);
                    out.extend_from_slice(b": ");
                    value.write(out, depth + 1, most_bytes, style)?;
                }
                out.push(b'}');
            }
        }
        Ok(())
    }
}

fn write_scalar(out: &mut Vec<u8>, kind: u8, mut stored: Bytes<'_>, style: JsonStyle) -> Result<(), Malformed> {
    match kind {
        4 => {
            out.extend_from_slice(["null", "true", "false"].get(usize::from(stored.byte()?)).ok_or(INVALID)?.as_bytes())
        }
        5 | 7 | 9 => render::integer(out, signed(stored.take(2 << ((kind - 5) / 2))?)),
        6 | 8 | 10 => render::integer(out, stored.number(2 << ((kind - 6) / 2))?),
        11 => {
            write_double(out, f64::from_bits(stored.number(8)?));
            if style.drops_zero_fractions && out.ends_with(b".0") {
                out.truncate(out.len() - 2);
            }
        }
        12 => write_string(out, sized(&mut stored)?, style),
        15 => write_opaque(out, stored.byte()?, Bytes(sized(&mut stored)?), style)?,
        _ => return Err(INVALID),
    }
    Ok(())
}

fn write_string(out: &mut Vec<u8>, stored: &[u8], style: JsonStyle) {
    const UNIT_SEPARATOR: u8 = 0x1f;
    if !style.leaves_unit_separators || !stored.contains(&UNIT_SEPARATOR) {
        return render::text(out, &Charset::Utf8.decode(stored));
    }
    let parts = stored.split(|byte| *byte == UNIT_SEPARATOR).map(|part| {
        let mut quoted = Vec::new();
        render::text(&mut quoted, &Charset::Utf8.decode(part));
        quoted[1..quoted.len() - 1].to_vec()
    });
    render::quoted(out, |out| out.extend(Vec::from_iter(parts).join(&UNIT_SEPARATOR)));
}

/// Bytes that follow their length, which comes seven bits at a time.
fn sized<'a>(stored: &mut Bytes<'a>) -> Result<&'a [u8], Malformed> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = stored.byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return stored.take(length);
        }
    }
    Err(INVALID)
}

/// A value of one of MySQL's own column types.
fn write_opaque(out: &mut Vec<u8>, column_type: u8, mut stored: Bytes<'_>, style: JsonStyle) -> Result<(), Malformed> {
    match column_type {
        246 => {
            let (precision, scale) = (stored.byte()?, stored.byte()?);
            decimal::write(out, stored.0, precision, scale)?;
        }
        10 => render::date(out, temporal::unpack_date_time(stored.number(8)?).0),
        11 => {
            let (is_negative, clock) = temporal::unpack_time(stored.number(8)? as i64);
            render::time(out, is_negative, clock, 6);
        }
        7 | 12 => {
            let (date, clock) = temporal::unpack_date_time(stored.number(8)?);
            render::quoted(out, |out| {
                date.write(out);
                out.push(b' ');
                clock.write(out, 6);
            });
        }
        253 if !style.encodes_opaque_strings => render::text(out, &Charset::Utf8.decode(stored.0)),
        _ => {
            // MySQL breaks base64 into lines of 76 characters.
            let lines: Vec<_> = stored.0.chunks(57).map(|line| BASE64_STANDARD.encode(line)).collect();
            let lines = lines.join(if style.leaves_line_breaks { "\n" } else { "\\n" });
            render::quoted(out, |out| out.extend_from_slice(format!("base64:type{column_type}:{lines}").as_bytes()));
        }
    }
    Ok(())
}

/// The shortest digits, with an exponent only for a very large or very small number, and always unlike an integer.
fn write_double(out: &mut Vec<u8>, value: f64) {
    // Between two equally short forms this chooses as MySQL does, and the standard library does not.
    let mut buffer = ryu::Buffer::new();
    // In this range it also lays the digits out as MySQL does.
    if (1e-4..1e15).contains(&value.abs()) {
        return out.extend_from_slice(buffer.format(value).as_bytes());
    }
    let shortest = buffer.format(value.abs());
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = [whole, fraction].concat();
    let significant = padded.trim_start_matches('0');
    // How many digits come before the point; negative if zeros follow it.
    let point = exponent.parse::<isize>().unwrap_or(0) + significant.len() as isize - fraction.len() as isize;
    let digits = significant.trim_end_matches('0');
    let is_integer = digits.len() as isize <= point;
    let text = match digits.split_at_checked(1) {
        None => "0.0".into(),
        Some((first, rest)) if point < -14 || (point > 15 && is_integer) => {
            format!("{first}{}{rest}e{}", if rest.is_empty() { "" } else { "." }, point - 1)
        }
        _ if is_integer => format!("{digits:0<width$}.0", width = point.unsigned_abs()),
        _ if point <= 0 => format!("0.{}{digits}", "0".repeat(point.unsigned_abs())),
        _ => format!("{}.{}", &digits[..point.unsigned_abs()], &digits[point.unsigned_abs()..]),
    };
    out.extend_from_slice(if value.is_sign_negative() { b"-" } else { b"" });
    out.extend_from_slice(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_that_contains_itself_is_refused() {
        // An array of two entries, each of which points back at the array.
        let stored = [2, 2, 0, 10, 0, 2, 0, 0, 2, 0, 0];
        assert_eq!(JsonNode::document(&stored).into_text(stored.len(), JsonStyle::default()), Err(INVALID));
    }
}
