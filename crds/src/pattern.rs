//! One pattern for tables: `database.table` with `*`, or a regular expression for that whole name.

use std::{borrow::Cow, cell::RefCell, collections::HashMap, rc::Rc};

use regex_lite::{Regex, RegexBuilder};

use crate::name_case::{NameCase, TablePattern};

const MAX_COMPILED_BYTES: usize = 256 << 10;
const MAX_REMEMBERED: usize = 4096;

thread_local! {
    /// Each of thousands of tables is matched against each pattern.
    static COMPILED: RefCell<[HashMap<String, Option<Rc<Regex>>>; 2]> = RefCell::default();
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pattern<'a> {
    pub text: &'a str,
    pub is_regex: bool,
}

/// A part of a `to` that may name groups.
enum Part<'a> {
    Text(&'a str),
    Group(&'a str),
}

impl<'a> Pattern<'a> {
    pub fn matches(self, case: NameCase, database: &str, table: &str) -> bool {
        if !self.is_regex {
            return case.matches(self.text, database, table);
        }
        self.regex(case).is_some_and(|regex| regex.is_match(&case.stored(&format!("{database}.{table}"))))
    }

    /// The one `database.table` that it matches, if it can match no other.
    pub fn exact_name(self) -> Option<Cow<'a, str>> {
        if self.is_regex {
            literal(self.text).map(Cow::Owned)
        } else {
            (!self.text.contains('*')).then(|| self.text.into())
        }
    }

    pub fn is_wildcard(self) -> bool {
        self.exact_name().is_none()
    }

    /// Whether it matches every table that `narrow` does, as far as that can be told from the two.
    pub fn covers(self, case: NameCase, narrow: Self) -> bool {
        match narrow.exact_name().as_deref().and_then(TablePattern::parse) {
            Some(name) => self.matches(case, name.database, name.table),
            None if !self.is_regex && !narrow.is_regex => case.covers(self.text, narrow.text),
            None => self == narrow || (!self.is_regex && self.text == "*.*"),
        }
    }

    /// What is wrong with it, if anything.
    pub fn mistake(self) -> Option<String> {
        // By itself, so that a stray `)` can't pair up with the anchors' group.
        let error =
            Regex::new(self.text).and_then(|_| self.compile(NameCase::Exact)).err().filter(|_| self.is_regex)?;
        Some(format!("`{}` is no regular expression ({error}): correct it, or remove `regex: true`", self.text))
    }

    /// Whether it would make more sense with `regex: true`.
    pub fn looks_like_regex(self) -> bool {
        !self.is_regex
            && (self.text.contains(['[', '?', '\\', '(', '|', '+', '^', '{']) || self.text.split('.').count() > 2)
    }

    /// `to`, with each `$1` and `${name}` replaced by what `escape` makes of that part of the table's name.
    pub(crate) fn expand(self, to: &str, database: &str, table: &str, escape: fn(&str) -> String) -> String {
        if !self.is_regex {
            return to.into();
        }
        let name = format!("{database}.{table}");
        let groups = [NameCase::Exact, NameCase::Folded].into_iter().find_map(|case| self.regex(case)?.captures(&name));
        let text = |part| match part {
            Part::Text(text) => text.into(),
            Part::Group(group) => {
                let found =
                    groups.as_ref().and_then(|all| group.parse().map_or_else(|_| all.name(group), |at| all.get(at)));
                escape(found.map_or("", |found| found.as_str()))
            }
        };
        parts(to).into_iter().map(text).collect()
    }

    /// What is wrong with the groups that `to` names, if anything.
    pub(crate) fn mistake_in(self, to: &str) -> Option<String> {
        let regex = self.regex(NameCase::Exact).filter(|_| self.is_regex)?;
        let unknown = groups_in(to).find(|group| position(&regex, group).is_none())?;
        Some(format!(
            "`from` has no group `{unknown}`: write $1 or ${{name}} for one that it has, or $$ for a dollar sign"
        ))
    }

    /// Whether `to` names groups, so that it may differ from table to table.
    pub fn varies(self, to: &str) -> bool {
        self.is_regex && groups_in(to).next().is_some()
    }

    /// Whether the groups that `to` names hold all that differs between the tables that it matches.
    pub fn is_told_apart_by(self, to: &str) -> bool {
        let Some(regex) = self.regex(NameCase::Exact).filter(|_| self.varies(to)) else { return !self.is_wildcard() };
        let used: Vec<_> = groups_in(to).filter_map(|group| position(&regex, group)).collect();
        // The text outside those groups, with a letter in place of each.
        let (mut rest, mut opened, mut skipped_depth, mut is_in_class) = (String::new(), 0, 0, false);
        let mut characters = self.text.char_indices();
        while let Some((at, character)) = characters.next() {
            let escaped = (character == '\\').then(|| characters.next()).flatten();
            let after = &self.text[at + character.len_utf8()..];
            let was_skipped = skipped_depth > 0;
            match character {
                '[' | ']' => is_in_class = character == '[',
                '(' if !is_in_class => {
                    let captures = !after.starts_with('?') || after.starts_with("?<") || after.starts_with("?P<");
                    opened += usize::from(captures);
                    skipped_depth += usize::from(was_skipped || (captures && used.contains(&opened)));
                }
                ')' if !is_in_class && was_skipped => skipped_depth -= 1,
                _ => {}
            }
            if !was_skipped {
                rest.extend(
                    [if skipped_depth > 0 { 'x' } else { character }].into_iter().chain(escaped.map(|(_, next)| next)),
                );
            }
        }
        used.contains(&0) || literal(&rest).is_some()
    }

    fn compile(self, case: NameCase) -> Result<Regex, regex_lite::Error> {
        // The library folds only ASCII, and no other character has a meaning of its own.
        let fold = |character: char| {
            if character.is_ascii() { character.into() } else { case.stored(&character.to_string()).into_owned() }
        };
        let text: String = self.text.chars().map(fold).collect();
        RegexBuilder::new(&format!("^(?:{text})$"))
            .case_insensitive(case == NameCase::Folded)
            .dot_matches_new_line(true)
            .size_limit(MAX_COMPILED_BYTES)
            .build()
    }

    fn regex(self, case: NameCase) -> Option<Rc<Regex>> {
        COMPILED.with_borrow_mut(|compiled| {
            let compiled = &mut compiled[usize::from(case == NameCase::Folded)];
            if let Some(known) = compiled.get(self.text) {
                return known.clone();
            }
            if compiled.len() >= MAX_REMEMBERED {
                compiled.clear();
            }
            compiled.entry(self.text.into()).or_insert(self.compile(case).ok().map(Rc::new)).clone()
        })
    }
}

/// The name, if the expression has only plain characters and the one dot, escaped or not.
fn literal(regex: &str) -> Option<String> {
    let name = regex.replace(r"\.", ".");
    let is_plain = |part: &str| part.chars().all(|character| character.is_alphanumeric() || "_-".contains(character));
    TablePattern::parse(&name).is_some_and(|parts| is_plain(parts.database) && is_plain(parts.table)).then_some(name)
}

fn position(regex: &Regex, group: &str) -> Option<usize> {
    let by_name = || regex.capture_names().position(|name| name == Some(group));
    group.parse().ok().filter(|position| *position < regex.captures_len()).or_else(by_name)
}

fn groups_in(to: &str) -> impl Iterator<Item = &str> {
    parts(to).into_iter().filter_map(|part| if let Part::Group(group) = part { Some(group) } else { None })
}

/// Unlike the library's own, a number ends at its last digit, so `$1_orders` means what it says.
fn parts(mut to: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while let Some((before, after)) = to.split_once('$') {
        let braced = after.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let (group, rest) = braced.unwrap_or_else(|| {
            let is_number = after.starts_with(|first: char| first.is_ascii_digit());
            let is_in_group = |next: char| if is_number { next.is_ascii_digit() } else { next.is_alphanumeric() };
            after.split_at(after.find(|next| !is_in_group(next)).unwrap_or(after.len()))
        });
        let is_dollar = after.starts_with('$');
        parts.extend([Part::Text(before), if is_dollar { Part::Text("$") } else { Part::Group(group) }]);
        to = if is_dollar { &after[1..] } else { rest };
    }
    parts.push(Part::Text(to));
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn regex(text: &str) -> Pattern<'_> {
        Pattern { text, is_regex: true }
    }

    #[test]
    fn a_regular_expression_must_match_the_whole_name_in_the_servers_letter_case() {
        let shards = regex(r"shop_\d+\.order_\d+|crm\.Öl");
        let matches =
            |case, names: [(&str, &str); 4]| names.map(|(database, table)| shards.matches(case, database, table));
        let names = [("shop_00", "order_7"), ("shop_00", "order_7_old"), ("SHOP_1", "order_1"), ("CRM", "öl")];
        assert_eq!(matches(NameCase::Exact, names), [true, false, false, false]);
        assert_eq!(matches(NameCase::Folded, names), [true, false, true, true]);
        assert_eq!([r"a\.b", "a.b", "a.b.c", "a.b+"].map(|text| regex(text).is_wildcard()), [false, false, true, true]);
        for broken in [r"a\.(b", r"a\.b)|(c", r"(a{999}){999}\.b"] {
            assert!(regex(broken).mistake().is_some(), "{broken}");
        }
    }

    #[test]
    fn groups_name_the_target_and_only_what_they_leave_out_makes_it_a_merged_one() {
        for (text, to, expected, is_own) in [
            (r"shop_\d+\.(\w+)_\d+", "$1_all", "order_all", false),
            (r"(?<db>shop_\d+)\.order_([0-9()]+)", "${db}$$$2", "shop_03$17", true),
            (r"(?:shop)_03\.(order_(\d+))", "$1", "order_17", false),
            (r"shop_03\.(order_(\d+))", "$1", "order_17", true),
            (r"shop_03\.order_(\d)+", "$1", "7", false),
            (r"shop_03\.order_\d+", "orders", "orders", false),
        ] {
            assert_eq!(regex(text).expand(to, "shop_03", "order_17", str::to_owned), expected);
            assert_eq!((regex(text).is_told_apart_by(to), regex(text).mistake_in(to)), (is_own, None), "{text}");
        }
        for to in ["$2", "${name}", "$name", "a$"] {
            assert!(regex(r"a\.(b+)").mistake_in(to).is_some(), "{to}");
        }
    }
}
