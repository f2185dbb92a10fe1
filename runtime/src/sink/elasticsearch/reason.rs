//! The server's reason for refusing a row, without the row's values.
//!
//! A reason may quote any part of the document, changed or cut short. So a word is kept only if it is plain letters and
//! the document lacks it. Outside quotes, the words that errors are commonly made of are kept in any case.

use serde::Deserialize;
use serde_json::Value;

const GAP: &str = "…";
const LONGEST: usize = 300;
const COMMON_WORDS: &str = "a allowed an and are as at be but by can cannot date document documents failed field \
    fields for format found has in index input is limit must nested no not number object of only or out parse range \
    string term the this to token type value was with";

/// An error as the server describes it.
#[derive(Debug, Default, Deserialize)]
pub struct ServerError {
    pub r#type: String,
    pub reason: Option<String>,
    pub caused_by: Option<Box<ServerError>>,
}

impl ServerError {
    /// The outermost first.
    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        let errors = std::iter::successors(Some(self), |error| error.caused_by.as_deref());
        errors.filter_map(|error| error.reason.as_deref())
    }

    /// The name, with any type. They come before anything that the reason quotes from the document.
    pub fn field(&self) -> Option<String> {
        let reason = self.reason.as_deref()?;
        if let Some(rest) = reason.strip_prefix("Document contains at least one immense term in field=\"") {
            return Some(rest.split_once('"')?.0.into());
        }
        let (before, rest) = reason.split_once("failed to parse field [")?;
        let only_a_position = before.chars().all(|c| c.is_ascii_digit() || "[:] ".contains(c));
        let (name, rest) = rest.split_once("] of type [").filter(|_| only_a_position)?;
        Some(format!("{name} of type {}", rest.split_once(']')?.0))
    }

    /// The first reason that says more than that a field failed. `sent` is the JSON lines that it may quote.
    pub fn cause(&self, sent: &[&[u8]]) -> Option<String> {
        let is_wrapper =
            |reason: &&str| reason.ends_with("failed to parse") || reason.contains("failed to parse field [");
        let reason = self.reasons().find(|reason| !is_wrapper(reason))?;
        let mut text = String::new();
        for line in sent {
            // Nothing could be told from what can't be read.
            gather(&serde_json::from_slice(line).ok()?, &mut text);
        }
        Some(without_values(reason, &text.to_lowercase())).filter(|cause| cause.contains(char::is_alphabetic))
    }
}

/// Every name and every text. Numbers need no search, since no word with a digit is kept.
fn gather(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend([string.as_str(), " "]),
        Value::Array(elements) => elements.iter().for_each(|element| gather(element, text)),
        Value::Object(members) => members.iter().for_each(|(name, value)| {
            text.extend([name.as_str(), " "]);
            gather(value, text);
        }),
        _ => {}
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn without_values(reason: &str, sent: &str) -> String {
    // A shorter word is part of many others by chance.
    const SHORTEST_PART: usize = 4;
    let is_foreign = |word: &str| {
        let word = word.to_lowercase();
        let is_sent = sent.contains(&word) && (word.len() >= SHORTEST_PART || words(sent).any(|sent| sent == word));
        word.bytes().all(|byte| byte.is_ascii_lowercase()) && !is_sent
    };
    let is_common = |word: &str| COMMON_WORDS.split_whitespace().any(|common| common.eq_ignore_ascii_case(word));
    let (mut rest, mut kept) = (reason.trim(), Vec::new());
    while !rest.is_empty() && kept.iter().map(|part: &&str| part.len() + 1).sum::<usize>() < LONGEST {
        let close = ["[]", "''", "\"\""].iter().find_map(|pair| pair.strip_prefix(rest.get(..1)?));
        let quoted = close.map(|close| rest[1..].find(close).map_or(rest.len(), |inner| inner + 2));
        let is_boundary = |c: char| c.is_whitespace() || c == '[';
        let (part, after) = rest.split_at(quoted.unwrap_or_else(|| rest.find(is_boundary).unwrap_or(rest.len())));
        rest = after.trim_start();
        let is_kept = part.len() < LONGEST
            && words(part).next().is_some()
            && words(part).all(|word| (quoted.is_none() && is_common(word)) || is_foreign(word));
        if is_kept || kept.last().is_some_and(|last| *last != GAP) && part.len() > 1 {
            kept.push(if is_kept { part } else { GAP });
        }
    }
    kept.join(" ").trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(reason: &str) -> Option<String> {
        let wrapper = "[1:9] failed to parse field [n] of type [long] in document with id 'Kay'. Preview: 'x'";
        let inner = ServerError { reason: Some(reason.into()), ..Default::default() };
        let error = ServerError { reason: Some(wrapper.into()), caused_by: Some(inner.into()), ..Default::default() };
        assert_eq!(error.field().as_deref(), Some("n of type long"));
        error.cause(&[br#""Kay""#, r#"{"n":300,"s":"it is\nSecretive] for Ann 张","j":{"hunter":"@"}}"#.as_bytes()])
    }

    #[test]
    fn the_servers_words_stay_and_the_rows_go() {
        let cases = [
            ("Value [300] is out of range for a byte", "Value … is out of range for a byte"),
            ("For input string: \"it is\nSecretive] for Ann 张\"", "For input string: …"),
            (
                "failed to parse date field [it is\nSecretive] for Ann 张] with format [yyyy-MM-dd]",
                "failed to parse date field … for … with format [yyyy-MM-dd]",
            ),
            ("dynamic introduction of [hunter] within [_doc]", "dynamic introduction of … within [_doc]"),
            ("key starting with [secre] or '@' in Kay, near 3.0E2", "key starting with … or … in … near …"),
        ];
        for (reason, expected) in cases {
            assert_eq!(cause(reason).as_deref(), Some(expected));
        }
        assert_eq!(cause("Secretive"), None);
        assert!(cause(&"word ".repeat(9000)).unwrap().len() < 2 * LONGEST);
    }
}
