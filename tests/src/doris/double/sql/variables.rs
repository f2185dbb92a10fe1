//! SET, and SELECT without a table. The values are the defaults of `SessionVariable.java` and `GlobalVariable.java`.

use super::{
    super::{DorisSettings, Refusal, catalog::refusal, not_modelled},
    Answer,
    tokens::Tokens,
};

/// Accepts only what would change nothing in the double.
pub fn set(tokens: &mut Tokens) -> Result<Answer, Refusal> {
    tokens.list(|tokens| {
        let name = tokens.name()?.to_lowercase();
        tokens.expect("=")?;
        match name.as_str() {
            "query_timeout" | "insert_timeout" | "wait_timeout" => tokens.number::<u32>().map(drop),
            "sql_mode" if tokens.literal()?.is_empty() => Ok(()),
            _ => Err(not_modelled(&format!("setting {name} to that"))),
        }
    })?;
    tokens.end().map(|()| Answer::Done)
}

pub fn select(settings: &DorisSettings, tokens: &mut Tokens) -> Result<Answer, Refusal> {
    let version_comment = settings.release.version_comment(settings.decoupled);
    let known = [
        ("1", "1".to_owned()),
        ("@@version_comment", version_comment.clone()),
        ("@@version", "5.7.99".to_owned()),
        ("@@lower_case_table_names", settings.lower_case_table_names.to_string()),
        ("@@max_allowed_packet", (1 << 20).to_string()),
        ("@@wait_timeout", "28800".to_owned()),
    ];
    let items = tokens.list(|tokens| {
        if settings.release.is_starrocks && tokens.take("current_version ( )") {
            return Ok(("current_version()", version_comment.clone()));
        }
        let item = known.iter().find(|(name, _)| tokens.take(name)).cloned();
        item.ok_or_else(|| refusal("Unknown system variable or function (or the double does not model it)"))
    })?;
    tokens.end()?;
    let (names, values): (Vec<_>, Vec<_>) = items.into_iter().map(|(name, value)| (name, Some(value))).unzip();
    Ok(Answer::of_text(&names, [values]))
}
