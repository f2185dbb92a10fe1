//! Tables over many partitions, and servers that hold few years.

use syncline_tests::stack::clickhouse::ClickHouseOptions;

use super::*;

fn copies_and_sweeps_120_partitions(house: &ClickHouse) -> Result<()> {
    let subject = Subject::new(house, &numbers("t", 120))?;
    subject.create("id Int64, n Int32", "PARTITION BY n ORDER BY (id, n)")?;
    let _pipeline = subject.rig.run()?;
    subject.wait_values("n", Value::from_iter(1..=120))?;
    subject.rig.db.execute("TRUNCATE t; INSERT INTO t VALUES (1, 7)")?;
    subject.wait_values("n", json!([7]))
}

#[test]
fn a_table_of_many_partitions_is_copied_and_swept() -> Result<()> {
    copies_and_sweeps_120_partitions(ClickHouse::shared()?)
}

#[test]
fn so_it_is_for_a_user_who_may_not_lift_the_limit_on_partitions() -> Result<()> {
    let options = ClickHouseOptions { fixed_setting: Some("max_partitions_per_insert_block"), ..Default::default() };
    copies_and_sweeps_120_partitions(&ClickHouse::start(&options)?)
}

const DATES: &str = "CREATE TABLE t (id INT PRIMARY KEY, day DATE, at DATETIME(3));
    INSERT INTO t VALUES (1, '9999-12-31', '9999-12-31'), (2, '1000-01-01', '0000-06-01'), (3, '2025-01-31', NULL)";
const NEAREST_DAYS: [&str; 3] = ["2299-12-31", "1900-01-01", "2025-01-31"];

#[test]
fn a_date_that_the_server_lacks_becomes_the_nearest_one() -> Result<()> {
    let versions = [
        ("24.8", json!(["2299-12-31 23:59:59.000", "1900-01-01 00:00:00.000", null])),
        ("26.7", json!(["9999-12-31 00:00:00.000", "0001-01-01 00:00:00.000", null])),
    ];
    for (version, times) in versions {
        let house = ClickHouse::of_version(version)?;
        let subject = Subject::new(&house, DATES)?;
        Syncline::check(&subject.rig.manifest)?.ensure(0, &["9999-12-31 is stored as the nearest date"])?;
        if version == "24.8" {
            subject.create("id Int64", "ORDER BY id")?;
        }
        let _pipeline = subject.rig.run()?;
        subject.wait_values("day", json!(NEAREST_DAYS))?;
        subject.wait_values("at", times)?;
        verifies(&subject.rig)?;
    }
    Ok(())
}

#[test]
fn a_table_that_has_had_null_for_such_dates_goes_on_so_until_the_manifest_says_otherwise() -> Result<()> {
    let house = ClickHouse::of_version("24.8")?;
    let mut subject = Subject::new(&house, DATES)?;
    // As the first release left it.
    subject.create("id Int64, day Nullable(Date32), at Nullable(DateTime64(3, 'UTC'))", "ORDER BY id")?;
    let rows = "SELECT number + 1, if(number = 2, '2025-01-31', NULL), NULL, 1700000000000000, 0 FROM numbers(3)";
    house.sql(&format!("INSERT INTO {} {rows}", subject.table))?;
    verify_says(&subject.rig.manifest, 0, "0 different")?;
    Syncline::check(&subject.rig.manifest)?.ensure(0, &["Set outOfRangeDates: Nearest"])?;

    let mut pipeline = subject.rig.run()?;
    subject.rig.db.execute("INSERT INTO t (id, day) VALUES (4, '9999-12-31')")?;
    subject.wait_values("day", json!([null, null, "2025-01-31", null]))?;
    verifies(&subject.rig)?;

    subject.rig.db.execute("DELETE FROM t WHERE id = 4")?;
    subject.rig.set("/spec/sinks/0/clickhouse/outOfRangeDates", "Nearest");
    subject.rig.roll(&mut pipeline)?;
    subject.wait_values("day", json!(NEAREST_DAYS))?;
    verifies(&subject.rig)
}
