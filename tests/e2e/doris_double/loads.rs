//! Stream Load.

use std::thread;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_tests::*;

use super::{Target, assert_failed, deletion, row};

#[test]
fn the_frontend_redirects_only_a_client_that_expects_100_and_has_the_password() -> Result<()> {
    let target = Target::create(Doris::shared()?)?;
    assert_eq!(target.at_frontend().send()?.json::<Value>()?["status"], "FAILED");
    assert_eq!(target.at_frontend().header("expect", "100-continue").send()?.status(), 307);
    let stranger = Doris { password: "wrong".to_owned(), ..target.doris.clone() };
    let refused = Target { doris: &stranger, ..target }.at_frontend().header("expect", "100-continue").send()?;
    assert_eq!(refused.json::<Value>()?["code"], 401);
    Ok(())
}

#[test]
fn strict_mode_fails_the_whole_load_for_one_bad_value() -> Result<()> {
    let target = Target::create(Doris::shared()?)?;
    for (column, value) in [
        ("id", json!(128)),
        ("id", json!(null)),
        ("name", json!("三个字")),
        ("price", json!("1".repeat(29))),
        ("price", json!("cheap")),
        ("day", json!("0000-00-00")),
        ("at", json!("2025-02-30T00:00:00")),
    ] {
        let mut bad = row(2, 1, "bad");
        bad[column] = value;
        let reply = target.load(&[], &[row(1, 1, "good"), bad.clone()])?;
        assert_eq!((&reply["Status"], &reply["NumberFilteredRows"]), (&json!("Fail"), &json!(1)), "{bad}");
    }
    assert_eq!(target.select("id")?, json!([]));
    Ok(())
}

#[test]
fn without_strict_mode_bad_values_are_silently_spoilt() -> Result<()> {
    let target = Target::create(Doris::shared()?)?;
    let mut bad = row(1, 1, "too long");
    bad["day"] = "0000-00-00".into();
    bad["unknown"] = "ignored".into();
    assert_eq!(target.load(&[("strict_mode", "false")], &[bad])?["Status"], "Success");
    assert_eq!(target.select("name, day")?, json!([{"name": "too lo", "day": null}]));
    Ok(())
}

#[test]
fn decimals_keep_their_digits_and_instants_follow_the_timezone_header() -> Result<()> {
    let target = Target::create(Doris::shared()?)?;
    let mut exact = row(1, 1, "");
    exact["price"] = "-1234567890123456789012345678.91".into();
    exact["at"] = "2025-01-31T08:00:00.123Z".into();
    target.load(&[("timezone", "UTC")], &[exact.clone()])?;
    assert_eq!(target.select("price, at")?, json!([{"price": exact["price"], "at": "2025-01-31 08:00:00.123"}]));
    Ok(())
}

#[test]
fn the_highest_sequence_wins_until_compaction_forgets_a_delete() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    for write in [row(1, 5, "new"), row(1, 4, "old"), row(2, 5, "gone"), deletion(2, 6), row(2, 5, "gone")] {
        assert_eq!(target.load(&[], &[write])?["Status"], "Success");
    }
    assert_eq!(target.select("name")?, json!([{"name": "new"}]));
    double.compact();
    target.load(&[], &[row(2, 5, "gone")])?;
    assert_eq!(target.select("name")?, json!([{"name": "new"}, {"name": "gone"}]));
    Ok(())
}

#[test]
fn a_delete_sign_in_hidden_columns_is_ignored_when_columns_are_named() -> Result<()> {
    let target = Target::create(Doris::shared()?)?;
    target.load(&[("columns", "id,version"), ("hidden_columns", "__DORIS_DELETE_SIGN__")], &[deletion(1, 1)])?;
    assert_eq!(target.select("id")?, json!([{"id": "1"}]));
    Ok(())
}

#[test]
fn bad_headers_are_refused() -> Result<()> {
    let target = Target::create(Doris::shared()?)?;
    for (headers, reason) in [
        (&[("label", "no spaces")][..], "Label format error"),
        (&[("label", "a"), ("group_commit", "sync_mode")], "group_commit"),
        (&[("merge_type", "MERGE")], "DELETE ON"),
        (&[("columns", "id,name")], "version"),
    ] {
        assert_failed(&target.load(headers, &[row(1, 1, "a")])?, reason);
    }
    Ok(())
}

#[test]
fn a_label_loads_once_but_is_free_again_after_an_abort() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    let load = |name| target.load(&[("label", "l")], &[row(1, 1, name)]);
    assert_eq!(target.label_state("l")?, "UNKNOWN");
    assert_eq!(load("too long")?["Status"], "Fail");
    assert_eq!(target.label_state("l")?, "ABORTED");

    double.hold(true);
    thread::scope(|scope| {
        let held = scope.spawn(|| load("first"));
        wait_until(PATIENCE, "the load to begin", || {
            ensure!(target.label_state("l")? == "PREPARE");
            Ok(())
        })?;
        assert_eq!(load("second")?["ExistingJobStatus"], "RUNNING");
        double.hold(false);
        held.join().expect("the load does not panic")
    })?;
    assert_eq!(load("third")?["ExistingJobStatus"], "FINISHED");
    assert_eq!(target.select("name")?, json!([{"name": "first"}]));
    Ok(())
}

#[test]
fn injected_faults_apply_rows_only_where_they_say_so() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    let faults = [
        (Fault::TOO_MANY_VERSIONS, Some("Fail")),
        (Fault::Disconnect, None),
        (Fault::Http(503), None),
        (Fault::NO_BACKEND, None),
        (Fault::FailAfterCommit, Some("Fail")),
        (Fault::PublishTimeout, Some("Publish Timeout")),
        (Fault::DisconnectAfterCommit, None),
    ];
    for ((fault, status), id) in faults.into_iter().zip(0..) {
        double.fail_next(fault);
        let reply = target.load(&[], &[row(id, 1, "a")]).ok();
        assert_eq!(reply.as_ref().and_then(|reply| reply["Status"].as_str()), status);
    }
    assert_eq!(target.select("id")?, json!([{"id": "4"}, {"id": "5"}, {"id": "6"}]));
    Ok(())
}

#[test]
fn a_synchronous_group_commit_answers_once_visible_and_an_asynchronous_one_before() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    target.sql("ALTER TABLE {t} SET ('group_commit_interval_ms' = '20', 'group_commit_mode' = 'async_mode')")?;
    assert_eq!(target.load(&[("group_commit", "sync_mode")], &[row(1, 1, "a")])?["GroupCommit"], true);
    assert_eq!(target.load(&[("group_commit", "off_mode")], &[row(2, 1, "a")])?["GroupCommit"], Value::Null);

    double.hold(true);
    assert_eq!(target.load(&[("label", "no-opt-out")], &[row(3, 1, "a")])?["Status"], "Success");
    assert_eq!(target.select("id")?, json!([{"id": "1"}, {"id": "2"}]));
    double.hold(false);
    wait_until(PATIENCE, "the group to commit", || {
        ensure!(target.select("id")?[2]["id"] == "3");
        Ok(())
    })
}

#[test]
fn a_large_load_in_a_group_leaves_out_its_bad_rows() -> Result<()> {
    let double = DorisDouble::start()?;
    let target = Target::create(&double)?;
    target.sql("ALTER TABLE {t} SET ('group_commit_interval_ms' = '1')")?;
    let mut rows = vec![row(1, 1, "good"); 10_000];
    rows.push(row(2, 1, "too long"));
    assert_failed(&target.load(&[("group_commit", "sync_mode")], &rows[1..])?, "too many filtered rows");
    let reply = target.load(&[("group_commit", "sync_mode")], &rows)?;
    assert_eq!((&reply["Status"], &reply["NumberFilteredRows"]), (&json!("Success"), &json!(1)));
    Ok(())
}

#[test]
fn a_load_fails_that_needs_too_many_partitions() -> Result<()> {
    let double = DorisDouble::with(DorisSettings { max_auto_partition_num: 2, ..DorisSettings::default() })?;
    let target = Target::create(&double)?;
    target.sql("DROP TABLE {t}")?;
    target.sql(
        "CREATE TABLE {t} (id INT, day DATE NOT NULL) UNIQUE KEY(id, day) AUTO PARTITION BY RANGE (date_trunc(day, 'week')) () \
         DISTRIBUTED BY HASH(id) PROPERTIES ('replication_num' = '1')",
    )?;
    let load = |day: &str| target.load(&[], &[json!({"id": 1, "day": day})]);
    for day in ["2025-01-06", "2025-01-12", "2025-01-13"] {
        assert_eq!(load(day)?["Status"], "Success");
    }
    assert_failed(&load("2025-01-20")?, "max_auto_partition_num");
    Ok(())
}

#[test]
fn json_booleans_and_arrays_come_back_as_doris_prints_them() -> Result<()> {
    let target = Target::create(Doris::shared()?)?;
    for column in ["j JSON", "b BOOLEAN", "a ARRAY<STRING>"] {
        target.sql(&format!("ALTER TABLE {{t}} ADD COLUMN {column}"))?;
    }
    let load = |json: &str| {
        let row = json!({"id": 1, "version": 1, "j": json, "b": true, "a": ["x", "y z"]});
        target.load(&[("columns", "id,version,j,b,a")], &[row])
    };
    assert_eq!(load(r#"{"z": [1.50, 0.1234567890123456789], "a": "b c"}"#)?["Status"], "Success");
    let printed = json!([{"j": r#"{"z":[1.5,0.12345678901234568],"a":"b c"}"#, "b": "1", "a": r#"["x", "y z"]"#}]);
    assert_eq!(target.select("j, b, a")?, printed);
    for bad in ["{x".to_owned(), format!(r#"{{"{}": 1}}"#, "k".repeat(256))] {
        assert_failed(&load(&bad)?, "too many filtered rows");
    }
    Ok(())
}
