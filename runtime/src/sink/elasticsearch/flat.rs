//! Fits any JSON into a `flattened` or `flat_object` field, and gets it back whole.
//!
//! Such a field takes only objects, and makes a term of each leaf with its path. So another value is wrapped in an
//! object. A member that would be refused is left out of its object, which keeps it as text in short pieces.

use memchr::memmem;

use crate::{
    record::{json, render},
    sink::OWN_PREFIX,
    state::FieldForm,
};

/// Above the 100 levels that MySQL allows.
pub const DEEPEST: u32 = 128;
/// What `flat_object` takes, and so does the `flattened` field that we make.
pub const USUAL: FieldForm = FieldForm::Flat { depth: DEEPEST, skips_long_text: false };
/// Holds a value that is no object.
const VALUE: &[u8] = br#""_syncline_value""#;
/// Holds the JSON of an object of the members that were left out, or of a whole value that is no object.
const REST: &[u8] = br#""_syncline_json""#;
/// Lucene takes 32,766 bytes, and a term also holds the field's name.
const LONGEST_TERM: usize = 30_000;
/// Leaves room in a term for a piece, and for the longest text that `ignore_above` lets through.
const LONGEST_PATH: usize = 8000;
const PIECE: usize = 8000;
const NUL: &[u8] = br"\u0000";

#[derive(Clone, Copy)]
pub struct Room {
    /// How many more objects and arrays may open.
    depth: u32,
    path_bytes: usize,
    skips_long_text: bool,
}

impl Room {
    pub fn new(depth: u32, skips_long_text: bool) -> Self {
        Self { depth, path_bytes: 0, skips_long_text }
    }

    fn inside(self, name: &[u8]) -> Self {
        Self { depth: self.depth.saturating_sub(1), path_bytes: self.path_bytes + name.len(), ..self }
    }

    /// An object always fits where it may open, since it can leave members out.
    fn holds(self, value: &[u8]) -> bool {
        match value {
            [b'{', ..] => self.depth > 0,
            [b'[', ..] => self.depth > 0 && elements(value).all(|element| self.inside(b"").holds(element)),
            _ => self.skips_long_text || self.path_bytes + value.len() <= LONGEST_TERM,
        }
    }
}

/// Other writers put white space between tokens.
pub fn elements(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    json::elements(array).map(<[u8]>::trim_ascii).filter(|element| !element.is_empty())
}

pub fn members(object: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    json::members(object).map(|(name, value)| (name.trim_ascii(), value.trim_ascii()))
}

/// Writes the items between the brackets, with commas.
pub fn write_all<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        out.extend((position > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

pub fn write_name(name: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(name);
    out.push(b':');
}

fn contains(value: &[u8], part: &[u8]) -> bool {
    memmem::find(value, part).is_some()
}

pub fn write(value: &[u8], room: Room, out: &mut Vec<u8>) {
    let is_surely_fit = value.len() <= LONGEST_PATH
        && memchr::memchr2_iter(b'{', b'[', value).count() <= room.depth as usize
        && !contains(value, NUL)
        && !contains(value, OWN_PREFIX.as_bytes());
    let is_object = value.starts_with(b"{");
    if is_object && is_surely_fit {
        return out.extend_from_slice(value);
    }
    let are_objects = value.starts_with(b"[") && elements(value).all(|element| element.starts_with(b"{"));
    if is_object || (are_objects && room.holds(value)) {
        return write_fitted(value, room, out);
    }
    out.push(b'{');
    if room.inside(VALUE).holds(value) {
        write_name(VALUE, out);
        write_fitted(value, room.inside(VALUE), out);
    } else {
        write_name(REST, out);
        write_pieces(value, out);
    }
    out.push(b'}');
}

fn write_fitted(value: &[u8], room: Room, out: &mut Vec<u8>) {
    match value {
        [b'[', ..] => write_all(*b"[]", elements(value), out, |item, out| write_fitted(item, room.inside(b""), out)),
        [b'{', ..] => {
            let (kept, left_out): (Vec<_>, Vec<_>) = members(value).partition(|(name, value)| {
                let is_reserved = name[1..].starts_with(OWN_PREFIX.as_bytes());
                let room = room.inside(name);
                !is_reserved && !contains(name, NUL) && room.path_bytes <= LONGEST_PATH && room.holds(value)
            });
            let rest = (!left_out.is_empty()).then_some((REST, None));
            let kept = kept.into_iter().map(|(name, value)| (name, Some(value)));
            write_all(*b"{}", kept.chain(rest), out, |(name, value), out| {
                write_name(name, out);
                match value {
                    Some(value) => write_fitted(value, room.inside(name), out),
                    None => write_pieces(&object_of(&left_out), out),
                }
            });
        }
        _ => out.extend_from_slice(value),
    }
}

fn object_of(members: &[(&[u8], &[u8])]) -> Vec<u8> {
    let mut object = Vec::new();
    write_all(*b"{}", members, &mut object, |(name, value), out| {
        write_name(name, out);
        out.extend_from_slice(value);
    });
    object
}

fn write_pieces(json: &[u8], out: &mut Vec<u8>) {
    let text = String::from_utf8_lossy(json);
    let mut rest = &*text;
    let pieces = std::iter::from_fn(|| {
        let end = (1..=PIECE.min(rest.len())).rfind(|end| rest.is_char_boundary(*end))?;
        let (piece, after) = rest.split_at(end);
        rest = after;
        Some(piece)
    });
    write_all(*b"[]", pieces, out, |piece, out| render::text(out, piece));
}

/// The value that was written, though its members may be in another order.
pub fn restore(value: &[u8], out: &mut Vec<u8>) {
    match value {
        _ if !contains(value, OWN_PREFIX.as_bytes()) => out.extend_from_slice(value),
        [b'[', ..] => write_all(*b"[]", elements(value), out, restore),
        [b'{', ..] => {
            let (rest, kept): (Vec<_>, Vec<_>) = members(value).partition(|(name, _)| *name == REST);
            let pieces = rest.iter().flat_map(|(_, pieces)| elements(pieces));
            let rest: String = pieces.filter_map(json::text).collect();
            match kept[..] {
                [(VALUE, wrapped)] => restore(wrapped, out),
                [] if !rest.is_empty() => out.extend_from_slice(rest.as_bytes()),
                _ => {
                    let kept = kept.into_iter().map(|member| (member, true));
                    let left_out = members(rest.as_bytes()).map(|member| (member, false));
                    write_all(*b"{}", kept.chain(left_out), out, |((name, value), was_fitted), out| {
                        write_name(name, out);
                        if was_fitted { restore(value, out) } else { out.extend_from_slice(value) }
                    });
                }
            }
        }
        _ => out.extend_from_slice(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fitted(value: &Value, room: Room) -> Value {
        let (mut written, mut restored) = (Vec::new(), Vec::new());
        write(value.to_string().as_bytes(), room, &mut written);
        restore(&written, &mut restored);
        assert_eq!(serde_json::from_slice::<Value>(&restored).unwrap(), *value);
        serde_json::from_slice(&written).unwrap()
    }

    #[test]
    fn only_what_is_no_object_is_wrapped() {
        let room = Room::new(DEEPEST, false);
        for value in [json!({}), json!({"a": [1, {"": null}]}), json!([]), json!([{"a": 1}, {"a": "x"}])] {
            assert_eq!(fitted(&value, room), value);
        }
        for value in [json!("red"), json!(1.5), json!(false), json!([1, {"a": 2}]), json!([[{"a": 2}]])] {
            assert_eq!(fitted(&value, room), json!({"_syncline_value": value}));
        }
    }

    #[test]
    fn a_member_that_would_be_refused_leaves_its_neighbours_in_place() {
        let long = "界\"".repeat(9000);
        let members = [
            json!({"x": long}),
            json!({"x": [1, [long]]}),
            json!({&long: 1}),
            json!({"a\0b": 1}),
            json!({"x": {"y": {"z": 1}}}),
            json!({"_syncline_value": 1}),
            json!({"_syncline_json": ["{}"]}),
        ];
        for mut inner in members {
            fitted(&inner, Room::new(3, false));
            inner["color"] = "red".into();
            let written = fitted(&json!({"spec": inner}), Room::new(3, false));
            assert_eq!(written["spec"]["color"], "red");
            assert!(written.to_string().contains("_syncline_json"), "{written}");
            let pieces = written["spec"]["_syncline_json"].as_array().into_iter().flatten();
            assert!(pieces.filter_map(Value::as_str).all(|piece| piece.len() <= PIECE));
        }
        assert!(fitted(&json!(long), Room::new(3, false))["_syncline_json"].is_array());
        assert_eq!(fitted(&json!({"x": long}), Room::new(3, true)), json!({"x": long}));
    }
}
