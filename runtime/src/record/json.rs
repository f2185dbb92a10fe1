//! Finds the parts of a record's JSON without parsing them. A reader writes no white space between tokens.

use std::{borrow::Cow, ops::Range};

pub const NULL: &[u8] = b"null";

/// Where each element of an array lies, or each name and each value of an object.
pub fn items(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 1;
    std::iter::from_fn(move || {
        let (start, mut depth) = (at, 0);
        loop {
            match *json.get(at)? {
                b'"' => at = string_end(json, at)?,
                b'[' | b'{' => depth += 1,
                b']' | b'}' if depth > 0 => depth -= 1,
                b',' | b':' | b']' | b'}' if depth == 0 => break,
                _ => {}
            }
            at += 1;
        }
        at += 1;
        Some(start..at - 1).filter(|item| !item.is_empty())
    })
}

/// The position of the quote that closes the one at `at`.
pub fn string_end(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr::memchr2(b'"', b'\\', json.get(at + 1..)?)?;
        if json[at] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

pub fn elements(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    items(array).map(|item| &array[item])
}

/// Each name, in its quotes, with its value.
pub fn members(object: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut items = elements(object);
    std::iter::from_fn(move || items.next().zip(items.next()))
}

pub fn values(object: &[u8]) -> impl Iterator<Item = &[u8]> {
    members(object).map(|(_, value)| value)
}

/// A string's content, or any other value's JSON. `None` for null.
pub fn text(value: &[u8]) -> Option<Cow<'_, str>> {
    match value {
        NULL => None,
        [b'"', content @ .., b'"'] if !content.contains(&b'\\') => Some(String::from_utf8_lossy(content)),
        [b'"', ..] => serde_json::from_slice::<String>(value).ok().map(Cow::Owned),
        _ => Some(String::from_utf8_lossy(value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_are_not_split_inside_strings_or_nested_values() {
        let json = br#"["a\\",",\":]",{"x":[1,2]},-1.5e3,null]"#;
        let found: Vec<_> = items(json).map(|item| str::from_utf8(&json[item]).unwrap()).collect();
        assert_eq!(found, [r#""a\\""#, r#"",\":]""#, r#"{"x":[1,2]}"#, "-1.5e3", "null"]);
    }

    #[test]
    fn broken_json_ends_the_items_without_a_panic() {
        for json in ["", "[", "[]", r#"["a"#, r#"["a\"#, "[[1", "]]]]", "[,,]"] {
            assert_eq!(items(json.as_bytes()).count(), 0, "{json}");
        }
    }
}
