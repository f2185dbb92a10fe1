//! Users' own types, changes of type, and the changes of columns that need no copy.

use super::*;

#[test]
fn a_users_types_are_kept_and_filled() -> Result<()> {
    let subject = Subject::new(
        ClickHouse::shared()?,
        r#"CREATE TABLE t (id INT PRIMARY KEY, tags JSON, rights SET('r', 'w'), labels JSON, doc JSON,
            active TINYINT(1) NOT NULL, city VARCHAR(9), price INT NOT NULL);
        INSERT INTO t VALUES (1, '["a", "b"]', 'r,w', '{"k": "v"}', '{"a": {"b": 2.0}}', 1, 'Oslo', 5),
            (2, NULL, NULL, NULL, NULL, 0, NULL, 0), (3, 'null', '', '{}', '7', 0, '', 1)"#,
    )?;
    let types = [
        ("tags", "Array(String)"),
        ("rights", "Array(LowCardinality(String))"),
        ("labels", "Map(String, String)"),
        ("doc", "JSON"),
        ("active", "Bool"),
        ("city", "LowCardinality(Nullable(String))"),
        ("price", "Decimal(12, 2)"),
    ];
    let columns = types.map(|(name, data_type)| format!(", {name} {data_type}")).concat();
    subject.create(&format!("id Int32{columns}"), "ORDER BY id")?;
    let _pipeline = subject.rig.run()?;
    let rows = json!([[["a", "b"], ["r", "w"], "v", true], [[], [], "", false], [[], [], "", false]]);
    subject.wait_values("(tags, rights, labels['k'], active)", rows)?;
    for (name, data_type) in types {
        assert_eq!(subject.type_of(name)?, data_type);
    }
    verifies(&subject.rig)
}

#[test]
fn numbers_and_dates_are_widened_and_become_text_only_by_a_persons_hand() -> Result<()> {
    let subject = Subject::new(
        ClickHouse::shared()?,
        "CREATE TABLE t (id INT PRIMARY KEY, price INT, at DATETIME, day DATE, code INT);
        INSERT INTO t VALUES (1, 5, '2025-01-31', '9999-12-31', 7)",
    )?;
    let (rig, pipeline) = (&subject.rig, subject.rig.run()?);
    subject.wait_values("price", json!([5]))?;
    rig.db.execute(
        "ALTER TABLE t MODIFY price DECIMAL(8, 2), MODIFY at DATE, MODIFY day DATETIME;
        INSERT INTO t VALUES (2, 0.25, '2025-02-01', '2025-02-01 08:00:00', 8)",
    )?;
    subject.wait_values("price * 2", json!([10, 0.5]))?;
    assert_eq!(subject.type_of("price")?, "Nullable(Decimal(12, 2))");
    assert_eq!(subject.type_of("at")?, "Nullable(DateTime64(0, 'UTC'))");
    verifies(rig)?;

    rig.db.execute("ALTER TABLE t MODIFY code VARCHAR(9); UPDATE t SET code = 'x' WHERE id = 2")?;
    wait_stopped(&pipeline, SINK, "t", "MODIFY COLUMN `code` Nullable(String)")?;
    assert_eq!(subject.type_of("code")?, "Nullable(Int32)");
    subject.house.sql(&format!("ALTER TABLE {} MODIFY COLUMN `code` Nullable(String)", subject.table))?;
    subject.wait_values("code", json!(["7", "x"]))
}

#[test]
fn a_default_and_a_new_name_reach_old_rows_with_no_copy() -> Result<()> {
    let subject = Subject::new(ClickHouse::shared()?, &numbers("t", 2))?;
    let (rig, _pipeline) = (&subject.rig, subject.rig.run()?);
    subject.wait_values("n", json!([1, 2])).and_then(|()| rig.wait_until_settled())?;
    let versions = || subject.house.sql(&format!("SELECT _syncline_version FROM {} FINAL WHERE id = 1", subject.table));
    let before = versions()?;
    rig.db.execute(
        "ALTER TABLE t ADD note VARCHAR(9) DEFAULT 'new', ADD f FLOAT DEFAULT 1.1, ADD g DOUBLE DEFAULT -0.3,
            ADD price DECIMAL(30, 2) DEFAULT 1234567890123456789012.25, ADD until DATETIME(3) DEFAULT '9999-12-31',
            ADD big BIGINT UNSIGNED DEFAULT 18446744073709551615;
        UPDATE t SET note = NULL WHERE id = 2",
    )?;
    subject.wait_values("note", json!(["new", null])).and_then(|()| rig.wait_until_settled())?;
    rig.db.execute("ALTER TABLE t RENAME COLUMN n TO m; INSERT INTO t (id, m) VALUES (3, 3)")?;
    subject.wait_values("(m, n)", json!([[1, null], [2, null], [3, null]]))?;
    verifies(rig)?;
    assert_eq!(versions()?, before, "the row was copied again");

    // The target keeps a dropped column, and its default must not fill it.
    rig.db.execute("ALTER TABLE t DROP note; INSERT INTO t (id) VALUES (4)")?;
    subject.wait_values("note", json!(["new", null, "new", null]))
}

#[test]
fn a_routed_table_gets_a_new_target_after_a_column_with_a_default_has_come_and_gone() -> Result<()> {
    let house = ClickHouse::shared()?;
    let mut rig = rig_at(house.address, &numbers("t", 1))?;
    rig.set("/spec/sinks/0/tables", json!([{"from": "*.t", "to": "t_{n}"}]));
    let (_pipeline, [first, second]) = (rig.run()?, ["t_1", "t_2"].map(|name| house.table(rig.manifest.name(), name)));
    wait_count(&first, 1)?;
    for change in ["ALTER TABLE t ADD m INT DEFAULT 5", "ALTER TABLE t DROP m", "INSERT INTO t VALUES (2, 2)"] {
        rig.wait_until_settled().and_then(|()| rig.db.execute(change))?;
    }
    wait_count(&second, 1)?;
    rig.db.execute("INSERT INTO t VALUES (3, 1)")?;
    wait_count(&first, 2)?;
    assert_eq!([cell(&first, 1, "m")?, cell(&first, 3, "m")?], [Some("5".into()), None]);
    Ok(())
}

#[test]
fn floats_are_exact_in_a_version_that_rounds_as_it_reads() -> Result<()> {
    let floats = "ALTER TABLE t ADD f FLOAT, ADD g DOUBLE, ADD place POINT;
        UPDATE t SET f = RAND(1) * POW(10, id % 60 - 30), g = -RAND(2) * POW(10, id % 30 - 5), place = POINT(RAND(3), RAND(4) * 9)";
    let house = ClickHouse::of_version("25.8")?;
    let mut subject = Subject::new(&house, &format!("{} {floats}", numbers("t", 500)))?;
    subject.rig.set("/spec/tables/0/columns", json!({"cast": {"place": "point"}}));
    let _pipeline = subject.rig.run()?;
    subject.wait_values("id", Value::from_iter(1..=500))?;
    verifies(&subject.rig)
}
