//! Several servers, against a double of the replication among real engines.

use syncline_tests::stack::clickhouse::ClickHouseCluster;

use super::*;

fn wait_equal_on(cluster: &ClickHouseCluster, rig: &Rig, replica: usize) -> Result<()> {
    wait_until(PATIENCE, "the replica to equal the source", || {
        let table = cluster.caught_up(replica, rig.manifest.name(), &rig.manifest.target("t"))?;
        compare(&SourceTable::read(&rig.db, "t")?, &table)
    })
}

#[test]
fn behind_a_balancer_every_replica_gets_every_row() -> Result<()> {
    let cluster = ClickHouseCluster::start()?;
    let mut rig = rig_at(cluster.balancer, &numbers("t", 20))?;
    Syncline::check_refuses(&rig.manifest, &["reaches several ClickHouse servers", "Set its cluster"])?;
    rig.set("/spec/sinks/0/clickhouse/cluster", "mian");
    Syncline::check_refuses(&rig.manifest, &["no cluster mian", "main"])?;
    rig.set("/spec/sinks/0/clickhouse/cluster", "main");
    // Each of its reads goes to a replica that may lack the write before it.
    Syncline::finish(&["check", "--write"], &rig.manifest.to_yaml())?.ensure(0, &["sweep old rows"])?;

    let _pipeline = rig.run()?;
    for change in ["DO 0", "ALTER TABLE t ADD m INT; UPDATE t SET m = id", "TRUNCATE t; INSERT INTO t VALUES (1, 2, 3)"]
    {
        rig.db.execute(change)?;
        wait_equal_on(&cluster, &rig, 0)?;
    }
    verifies(&rig)?;
    (1..3).try_for_each(|replica| wait_equal_on(&cluster, &rig, replica))
}

#[test]
fn writes_move_on_from_a_replica_that_is_cut_off_and_wait_for_a_quorum() -> Result<()> {
    let cluster = ClickHouseCluster::start()?;
    let mut rig = rig_at(cluster.replicas[0], &numbers("t", 5))?;
    let fallbacks = cluster.replicas[1..].iter().map(|address| format!("http://{address}"));
    rig.set("/spec/sinks/0/clickhouse/fallbackUrls", Value::from_iter(fallbacks));
    rig.set("/spec/sinks/0/clickhouse/cluster", "main");
    let mut pipeline = rig.run()?;
    wait_equal_on(&cluster, &rig, 0)?;

    cluster.set_active(0, false)?;
    rig.db.execute("ALTER TABLE t ADD m INT; UPDATE t SET m = 1")?;
    wait_equal_on(&cluster, &rig, 2).and_then(|()| rig.wait_until_settled())?;

    cluster.set_active(1, false)?;
    rig.db.execute("UPDATE t SET m = 2")?;
    pipeline.wait_for("the loader to miss its quorum", |reports| {
        loader(reports, SINK)?.problem.as_ref()?.message.contains("lower the sink's quorum").then_some(())
    })?;

    // The first replica comes back without the new column, and is then the only one that takes writes.
    pipeline.daemon.terminate()?;
    cluster.set_active(2, false)?;
    cluster.set_active(0, true)?;
    rig.set("/spec/sinks/0/clickhouse/quorum", 1);
    pipeline.restart_with(&rig.manifest)?;
    wait_equal_on(&cluster, &rig, 0)
}

#[test]
fn a_table_on_one_server_is_refused_where_requests_reach_several() -> Result<()> {
    let house = ClickHouse::shared()?;
    let mut subject = Subject::new(house, &numbers("t", 1))?;
    subject.create("id Int64", "ORDER BY id")?;
    subject.rig.set("/spec/sinks/0/clickhouse/cluster", "main");
    Syncline::check_refuses(&subject.rig.manifest, &["is not replicated", "Drop it on each server"]).map(drop)
}
