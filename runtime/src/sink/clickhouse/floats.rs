//! Floats for the versions whose input formats ignore `precise_float_parsing`.
//!
//! They round a number's whole part, its fraction and its exponent one after another, so the shortest digits of a float
//! often give its neighbour. Its own digits, with no exponent, leave nothing to round.

use std::{io::Write, ops::Range};

use crate::{model::ColumnKind, record::json};

/// Beyond these, the powers of ten that those versions multiply by are not all exact.
const EXACT_DOUBLES: Range<f64> = 1e-11..1e60;

pub fn has_floats(kind: &ColumnKind) -> bool {
    matches!(kind, ColumnKind::Float | ColumnKind::Double | ColumnKind::Point | ColumnKind::Vector)
}

/// Appends a value of such a kind, with each number spelt out.
pub fn spell_out(kind: &ColumnKind, value: &[u8], out: &mut Vec<u8>) {
    if !matches!(value.first(), Some(b'[' | b'{')) {
        return spell_out_number(kind, value, out);
    }
    let mut copied = 0;
    for item in json::items(value) {
        out.extend_from_slice(&value[copied..item.start]);
        copied = item.end;
        spell_out_number(kind, &value[item], out);
    }
    out.extend_from_slice(&value[copied..]);
}

fn spell_out_number(kind: &ColumnKind, value: &[u8], out: &mut Vec<u8>) {
    let text = str::from_utf8(value).unwrap_or_default();
    let number = match kind {
        ColumnKind::Float | ColumnKind::Vector => text.parse::<f32>().ok().map(f64::from),
        _ => text.parse::<f64>().ok().filter(|number| EXACT_DOUBLES.contains(&number.abs())),
    };
    let Some(number) = number else { return out.extend_from_slice(value) };
    // They read 19 digits of the fraction, after its leading zeros.
    let fraction = number.fract().abs();
    let places = if fraction == 0.0 { 0 } else { (19.0 - fraction.log10().floor()) as usize };
    write!(out, "{number:.places$}").expect("a vector takes any bytes");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_gets_its_own_digits_and_all_else_stays() {
        let cases = [
            (ColumnKind::Float, "1.1", "1.10000002384185791016"),
            (ColumnKind::Double, "-1e20", "-100000000000000000000"),
            (ColumnKind::Double, "1e-300", "1e-300"),
            (ColumnKind::Double, "null", "null"),
            (ColumnKind::Point, r#"{"lon":0.1,"lat":2.0}"#, r#"{"lon":0.10000000000000000555,"lat":2}"#),
            (ColumnKind::Vector, "[]", "[]"),
        ];
        for (kind, value, expected) in cases {
            let mut out = Vec::new();
            spell_out(&kind, value.as_bytes(), &mut out);
            assert_eq!(str::from_utf8(&out).unwrap(), expected);
        }
    }
}
