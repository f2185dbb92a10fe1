//! Routed targets that someone removes, rebuilds or routes anew.

use anyhow::Result;
use serde_json::json;
use syncline_tests::*;

use super::rig::*;

/// Two rows for each of the months 1 to 4, each month with its target.
fn monthly() -> Result<Rig> {
    let mut rig = Rig::new(
        "CREATE TABLE t (id INT PRIMARY KEY, month INT, n INT);
        INSERT INTO t (id, month) VALUES (1, 1), (2, 1), (3, 2), (4, 2), (5, 3), (6, 3), (7, 4), (8, 4)",
    )?;
    for sink in 0..2 {
        rig.set(&format!("/spec/sinks/{sink}/tables"), json!([{"from": "*.t", "to": "{_target}_{month}"}]));
    }
    Ok(rig)
}

fn wait_month(rig: &Rig, month: u32) -> Result<()> {
    rig.wait_selected(&format!("SELECT * FROM t WHERE month = {month}"), &rig.replicas(&format!("t_{month}")))
}

#[test]
fn a_removed_target_returns_whole_for_a_new_row_or_a_recopy_and_other_rows_for_it_are_counted() -> Result<()> {
    let mut rig = monthly()?;
    let mut pipeline = rig.run()?;
    (1..=4).try_for_each(|month| wait_month(&rig, month))?;
    rig.wait_until_settled()?;
    for name in ["t_1", "t_3", "t_4"] {
        rig.search.delete(&format!("/{}", rig.index(name).name))?;
        rig.drop_doris_table(name)?;
    }

    rig.db.execute("UPDATE t SET n = 1 WHERE id = 1")?;
    for sink in BOTH {
        pipeline.wait_for("the skipped row to be counted", |reports| {
            let report = loader(reports, sink)?;
            (report.skipped_rows == 1 && report.removed_targets.contains(&rig.manifest.target("t_1"))).then_some(())
        })?;
    }
    // The first of these to be read stops the table for a moment, and the others must count all the same.
    rig.db.execute("BEGIN; INSERT INTO t VALUES (9, 4, 0), (10, 4, 0); UPDATE t SET month = 3 WHERE id = 9; COMMIT")?;
    (2..=4).try_for_each(|month| wait_month(&rig, month))?;
    rig.wait_until_settled()?;
    verify_says(&rig.manifest, 0, "0 repaired; 4 skipped")?;
    assert!(rig.replicas("t_1").iter().all(|replica| replica.count().is_err()));

    rig.set("/spec/recopy", json!([{"id": "again", "tables": [format!("{}.t", rig.db.name)]}]));
    rig.roll(&mut pipeline)?;
    wait_month(&rig, 1)?;
    pipeline.wait_for("nothing to count as skipped", |reports| {
        let is_whole = |sink| loader(reports, sink).is_some_and(|report| report.running && report.skipped_rows == 0);
        BOTH.into_iter().all(is_whole).then_some(())
    })
}

#[test]
fn a_document_that_moves_or_goes_leaves_no_copy_in_its_old_month() -> Result<()> {
    let mut rig = monthly()?;
    rig.db.execute(
        "CREATE TABLE item (id INT PRIMARY KEY, t_id INT, KEY (t_id)); INSERT INTO item VALUES (1, 1), (2, 3)",
    )?;
    let items = json!({"from": format!("{}.item", rig.db.name), "match": {"id": "t_id"}, "as": "items"});
    rig.set("/spec/tables", json!([{"from": format!("{}.t", rig.db.name), "children": [items]}]));
    let pipeline = rig.run()?;
    let wait_counts = |counts: [usize; 4]| {
        for (month, rows) in (1..).zip(counts) {
            rig.replicas(&format!("t_{month}")).iter().try_for_each(|replica| wait_count(&**replica, rows))?;
        }
        rig.wait_until_settled()
    };
    wait_counts([2; 4])?;
    rig.db
        .execute("UPDATE t SET month = 4 WHERE id = 1; DELETE FROM t WHERE id = 3; INSERT INTO item VALUES (3, 1)")?;
    wait_counts([1, 1, 2, 3])?;
    verify_says(&rig.manifest, 0, "0 repaired")?;
    assert_eq!(pipeline.log().matches("CopyStarted").count(), 1);
    Ok(())
}

#[test]
fn the_approval_of_a_rebuild_lists_every_index_that_it_deletes() -> Result<()> {
    let mut rig = monthly()?;
    rig.keep_only(SEARCH);
    let mut pipeline = rig.run()?;
    let names = [1, 2, 3, 4].map(|month| rig.manifest.target(&format!("t_{month}")));
    names.iter().try_for_each(|name| wait_count(&rig.search.index(name), 2))?;
    let resharded = rig.manifest.clone().set("/spec/sinks/0/elasticsearch/index/settings/number_of_shards", 3);
    for Outcome { code, output } in [Syncline::check(&resharded)?, Syncline::plan(&resharded, &rig.manifest)?] {
        let is_said = |name| output.contains(&format!("get the options: index {name} can't take"));
        assert!(code == Some(0) && names.iter().all(is_said), "exit code {code:?}: {output}");
    }
    rig.set("/spec/sinks/0/elasticsearch/index/revision", 2);
    rig.roll(&mut pipeline)?;
    let approval = wait_approval(&pipeline, SEARCH, "delete")?;
    assert!(names.iter().all(|name| approval.message.contains(name)), "{approval:?}");

    rig.set("/spec/approvals", vec![approval.id]);
    rig.roll(&mut pipeline)?;
    names.iter().try_for_each(|name| pipeline.wait_for_log(&format!("{name} now points at {name}-r2")))?;
    wait_healthy(&pipeline)
}

#[test]
fn a_table_that_is_routed_anew_is_not_read_twice() -> Result<()> {
    let mut rig = monthly()?;
    rig.keep_only(SEARCH);
    let alias = rig.manifest.target("read");
    rig.set("/spec/sinks/0/tables/0/alias", &*alias);
    let mut pipeline = rig.run()?;
    wait_equal(&rig.db, "t", &rig.search.index(&alias))?;
    rig.wait_until_settled()?;

    rig.set("/spec/sinks/0/tables/0/to", "{_target}_{month:02}");
    rig.roll(&mut pipeline)?;
    let approval = wait_approval(&pipeline, SEARCH, "remove 8 rows")?;
    assert!((1..=4).all(|month| approval.message.contains(&format!("t_{month} (2)"))), "{approval:?}");
    compare(&SourceTable::read(&rig.db, "t")?, &rig.search.index(&alias))?;
    rig.set("/spec/approvals", vec![approval.id]);
    rig.roll(&mut pipeline)?;
    wait_count(&rig.index("t_1"), 0)?;
    wait_equal(&rig.db, "t", &rig.search.index(&alias))
}

#[test]
fn a_target_that_was_emptied_while_the_state_topic_was_lost_is_found_in_every_store() -> Result<()> {
    let (mut rig, stores) = (monthly()?, [Store::Doris, Store::Elasticsearch, Store::ClickHouse, Store::HBase]);
    rig.use_stores(&stores)?;
    for sink in 0..stores.len() {
        rig.set(&format!("/spec/sinks/{sink}/tables"), json!([{"from": "*.t", "to": "{_target}_{month}"}]));
    }
    rig.db.execute("DELETE FROM t WHERE month > 2")?;
    let wait_rows = |rig: &Rig, target, rows| {
        let name = rig.manifest.target(target);
        stores.iter().try_for_each(|store| wait_count(&*store.replica(&rig.manifest, &name)?, rows))
    };
    let mut pipeline = rig.run()?;
    wait_rows(&rig, "t_1", 2).and_then(|()| rig.wait_until_settled())?;
    pipeline.daemon.terminate()?;
    rig.kafka.delete_topic(&rig.state_topic())?;
    rig.db.execute("DELETE FROM t WHERE month = 1")?;
    pipeline.restart()?;

    let offer = format!("remove 2 rows from {} that", rig.manifest.target("t_1"));
    let ids = stores.iter().map(|store| Ok(wait_approval(&pipeline, &store.name(), &offer)?.id));
    rig.set("/spec/approvals", ids.collect::<Result<Vec<_>>>()?);
    verify_says(&rig.manifest, 1, "8 extra")?;
    rig.roll(&mut pipeline)?;
    wait_rows(&rig, "t_1", 0).and_then(|()| wait_rows(&rig, "t_2", 2))
}
