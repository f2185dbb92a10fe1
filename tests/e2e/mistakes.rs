//! `syncline check` answers each common mistake with one message that names it.

use anyhow::Result;
use syncline_tests::*;

fn check_explains(mistake: Mistake) -> Result<()> {
    let Outcome { code, output } = Syncline::check(&mistake.manifest)?;
    assert_eq!(code, Some(1), "{output}");
    let complaints: Vec<_> = output.lines().filter(|line| !is_heading(line)).collect();
    assert!(matches!(complaints[..], [complaint] if mistake.is_explained_by(complaint)), "{output}");
    Mistake::ensure_fit_to_show(&output)
}

/// What frames the messages: a verdict on each part, and the closing count.
fn is_heading(line: &str) -> bool {
    line.starts_with("ok ") || line.starts_with("FAIL ") || line == "1 problem."
}

#[test]
fn check_passes_a_right_manifest() -> Result<()> {
    let Outcome { code, output } = Syncline::check(&Mistake::none()?)?;
    assert!(code == Some(0) && !output.contains("FAIL"), "{output}");
    Ok(())
}

#[test]
fn check_explains_a_wrong_password() -> Result<()> {
    check_explains(Mistake::wrong_password()?)
}

#[test]
fn check_explains_an_unreachable_broker() -> Result<()> {
    check_explains(Mistake::unreachable_broker()?)
}

#[test]
fn check_explains_a_table_without_a_usable_key() -> Result<()> {
    check_explains(Mistake::misspelt_key()?)
}

#[test]
fn check_explains_a_pattern_that_matches_no_table() -> Result<()> {
    check_explains(Mistake::pattern_without_a_match()?)
}

#[test]
fn check_explains_a_misspelt_field() -> Result<()> {
    check_explains(Mistake::misspelt_field()?)
}
