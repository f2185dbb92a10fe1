//! Templates over a row, such as `orders_{create_time:%Y%m}` or `order:{id}`.

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Column {
        name: String,
        format: Format,
    },
    /// `{_source}`, `{_database}`, `{_table}`, and `{_target}` for the name that `spec.tables` gives.
    Source,
    Database,
    Table,
    Target,
    /// `{_key}`: the key's values, percent-escaped and joined by `:`.
    Key,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    Plain,
    /// `{id:010}`: an integer with leading zeros.
    Padded(usize),
    /// `{day:%Y%m}`: a date, as strftime writes it.
    Date(String),
}

const MAX_PADDING: usize = 32;

/// An error names the position, from 1, and the fix.
pub fn parse(template: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some(first) = rest.chars().next() {
        let at = template[..template.len() - rest.len()].chars().count() + 1;
        let is_doubled = rest.starts_with("{{") || rest.starts_with("}}");
        if first == '{' && !is_doubled {
            let (inside, after) = rest[1..].split_once('}').ok_or(format!("the `{{` at {at} is never closed"))?;
            pieces.push(placeholder(inside).map_err(|cause| format!("at {at}, {cause}"))?);
            rest = after;
            continue;
        }
        if first == '}' && !is_doubled {
            return Err(format!("the `}}` at {at} closes nothing: write `}}}}` for a brace"));
        }
        match pieces.last_mut() {
            Some(Piece::Text(text)) => text.push(first),
            _ => pieces.push(Piece::Text(first.into())),
        }
        rest = &rest[first.len_utf8() + usize::from(is_doubled)..];
    }
    Ok(pieces)
}

/// As a template that stands for just this text.
pub(crate) fn escape(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn placeholder(inside: &str) -> Result<Piece, String> {
    let (name, format) = inside.split_once(':').unwrap_or((inside, ""));
    let is_date = |format| jiff::fmt::strtime::format(format, jiff::civil::DateTime::default()).is_ok();
    let format = match format.strip_prefix('0').map(str::parse) {
        _ if format.is_empty() => Format::Plain,
        Some(Ok(width @ 1..=MAX_PADDING)) => Format::Padded(width),
        _ if format.starts_with('%') && is_date(format) => Format::Date(format.into()),
        _ => return Err(format!("`{format}` is no format: write one like %Y%m for a date, or 010 for a number")),
    };
    Ok(match (name, format) {
        ("", _) => return Err("the braces name no column".into()),
        ("_source", Format::Plain) => Piece::Source,
        ("_database", Format::Plain) => Piece::Database,
        ("_table", Format::Plain) => Piece::Table,
        ("_target", Format::Plain) => Piece::Target,
        ("_key", Format::Plain) => Piece::Key,
        (name, format) => Piece::Column { name: name.into(), format },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_can_be_text_and_mistakes_have_a_position() {
        let id = Piece::Column { name: "id".into(), format: Format::Padded(8) };
        assert_eq!(parse("é{{{id:08}}}").unwrap(), [Piece::Text("é{".into()), id, Piece::Text("}".into())]);
        for (template, expected) in [("é{id", "at 2 is never"), ("a}", "at 2 closes"), ("{d:yyyy}", "is no format")] {
            assert!(parse(template).unwrap_err().contains(expected), "{template}");
        }
    }
}
