//! TLS, logins and privileges at the sinks.

use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

fn secured(doris: &Doris, pki: &Pki) -> Result<Rig> {
    let node = SecuredElasticsearch::shared()?;
    let mut rig = Rig::on(MySql::shared()?.database()?, &node.search, doris, &numbers("t", 5))?;
    let manifest = rig.manifest.set_secret("/spec/sinks/0/elasticsearch/tls/ca", &node.pki.ca);
    rig.manifest = manifest.set_secret("/spec/sinks/1/doris/tls/ca", &pki.ca);
    Ok(rig)
}

fn with_password(manifest: Manifest, user: &str, password: &str) -> Manifest {
    manifest.set("/spec/sinks/0/elasticsearch/user", user).set_secret("/spec/sinks/0/elasticsearch/password", password)
}

#[test]
fn a_wrong_password_is_named_by_check_and_in_the_report() -> Result<()> {
    let pki = Pki::new()?;
    let doris = DorisDouble::start_https(&pki)?;
    let manifest = with_password(secured(&doris, &pki)?.manifest, SecuredElasticsearch::USER, "wr0ng");
    let manifest = manifest.set_secret("/spec/sinks/1/doris/password", "wr0ng");
    let (output, pipeline) = (Syncline::check_refuses(&manifest, &[])?, Syncline::run(&manifest)?);
    for sink in BOTH {
        let problem = wait_problem(&pipeline, sink, "SinkAuthentication")?;
        assert!(problem.stalled && output.contains(&problem.message), "{problem} is not in {output}");
    }
    assert!(!output.contains("wr0ng") && !pipeline.log().contains("wr0ng"));
    Ok(())
}

#[test]
fn check_names_missing_privileges_and_those_it_names_are_enough() -> Result<()> {
    let pki = Pki::new()?;
    let doris = DorisDouble::start_https(&pki)?;
    doris.admin().sql("CREATE USER 'modest'@'%' IDENTIFIED BY 'm0dest'")?;
    doris.admin().sql("GRANT SELECT_PRIV, LOAD_PRIV ON *.* TO 'modest'@'%'")?;
    let (mut rig, user) = (secured(&doris.as_user("modest", "m0dest"), &pki)?, unique("user"));
    let grant = |privileges: &[&str]| {
        let role = json!({"indices": [{"names": [format!("{}_*", rig.db.name)], "privileges": privileges}]});
        rig.search.put(&format!("/_security/role/{user}"), &role)
    };
    grant(&["read"])?;
    rig.search.put(&format!("/_security/user/{user}"), &json!({"password": "us3r-pass", "roles": [user]}))?;
    rig.manifest = with_password(rig.manifest.clone(), &user, "us3r-pass");
    let output = Syncline::check_refuses(&rig.manifest, &[])?;
    assert!(output.contains(r#""privileges":["manage","read","write"]"#), "{output}");
    assert!(output.contains("GRANT ALTER_PRIV, CREATE_PRIV ON"), "{output}");

    grant(&["manage", "read", "write"])?;
    let statement = output.find("GRANT ALTER_PRIV").and_then(|start| output[start..].split(';').next());
    doris.admin().sql(statement.unwrap_or_default())?;
    let _pipeline = rig.synced(&["t"])?;
    rig.db.execute("TRUNCATE t; ALTER TABLE t ADD c INT; INSERT INTO t VALUES (9, 9, 9)")?;
    rig.wait_equal("t")
}
