//! The status answers each common mistake with a message that names it.

use anyhow::Result;
use syncline_tests::*;

fn status_explains(mistake: Mistake) -> Result<()> {
    let namespace = Cluster::with_operator()?.namespace()?;
    namespace.apply(&mistake.manifest)?;
    let name = mistake.manifest.name();
    namespace.wait_for_message(name, "Ready", "False", |message| mistake.is_explained_by(message))?;
    Mistake::ensure_fit_to_show(&namespace.kubectl(&["describe", "syncpipeline", name])?)
}

#[test]
fn the_status_explains_a_wrong_password() -> Result<()> {
    status_explains(Mistake::wrong_password()?)
}

#[test]
fn the_status_explains_an_unreachable_broker() -> Result<()> {
    status_explains(Mistake::unreachable_broker()?)
}

#[test]
fn the_status_explains_a_table_without_a_usable_key() -> Result<()> {
    status_explains(Mistake::misspelt_key()?)
}

#[test]
fn the_status_explains_a_pattern_that_matches_no_table() -> Result<()> {
    status_explains(Mistake::pattern_without_a_match()?)
}

#[test]
fn the_api_server_refuses_a_misspelt_field() -> Result<()> {
    let (namespace, mistake) = (Cluster::with_operator()?.namespace()?, Mistake::misspelt_field()?);
    let refusal = namespace.apply(&mistake.manifest).expect_err("the manifest is wrong").to_string();
    assert!(mistake.is_explained_by(&refusal), "{refusal}");
    assert_eq!(namespace.list("syncpipelines", "")?.len(), 0);
    Ok(())
}
