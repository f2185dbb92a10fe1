//! Casts and children.

use super::*;

const SHOP: &str = r#"CREATE TABLE t (id INT PRIMARY KEY, attrs JSON, active TINYINT(1), rights SET('r', 'w'), place POINT);
    INSERT INTO t VALUES (1, '{"color": "red", "size": {"w": 2}}', 1, 'r,w', POINT(11.5, 48)), (2, NULL, NULL, NULL, NULL),
        (3, '"red"', 0, '', NULL)"#;

fn cast(subject: &mut Subject<'_>) {
    let casts = json!({"attrs": "json", "active": "boolean", "rights": "list", "place": "point"});
    subject.rig.set("/spec/tables/0/columns", json!({"cast": casts}));
}

#[test]
fn casts_can_be_added_to_a_table_that_has_rows() -> Result<()> {
    let mut subject = Subject::new(ClickHouse::shared()?, SHOP)?;
    let mut pipeline = subject.rig.run()?;
    subject.wait_values("rights", json!(["r,w", null, ""]))?;
    cast(&mut subject);
    subject.rig.roll(&mut pipeline)?;
    let rows = json!([["red", ["r", "w"], 11.5, 1], [null, [], null, null], [null, [], null, 0]]);
    subject.wait_values("(attrs.color, rights, place.lon, active)", rows)?;
    subject.wait_values("_syncline_exact_attrs", json!(["", null, "\"red\""]))?;
    assert_eq!(subject.type_of("attrs")?, "Nullable(JSON)");
    verifies(&subject.rig)?;

    // What is compared is the column that users query.
    subject.house.sql(&format!(
        "INSERT INTO {0} SELECT * REPLACE ('{{}}' AS attrs, _syncline_version + 1 AS _syncline_version) FROM {0} FINAL \
         WHERE id = 1",
        subject.table
    ))?;
    verify_says(&subject.rig.manifest, 1, "1 different")
}

/// Values of every shape, which often share their paths. `state` is that of a generator of random numbers.
fn any_json(state: &mut u64, depth: u32) -> String {
    const SCALARS: &str = r#"null true false 0 -1 7 2.0 0.1 -1.5e-7 1e300 9007199254740993 18446744073709551615
        -9223372036854775808 123456789012345678901234567890 0.12345678901234567891 "" "12" "true" "2025-01-31"
        "2025-01-31T08:00:00Z" "é\n\u0000\"" "[1]" [] {}"#;
    const NAMES: [&str; 10] = ["a", "a", "b", "b", "c", "a.b", "", "a%2Eb", "`^", "_value"];
    fn below(state: &mut u64, limit: usize) -> usize {
        *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (*state >> 33) as usize % limit
    }
    let (scalars, count) = (Vec::from_iter(SCALARS.split_whitespace()), 1 + below(state, 3));
    match below(state, 4) + depth.min(3) as usize {
        2 => format!("[{}]", Vec::from_iter((0..count).map(|_| any_json(state, depth + 1))).join(",")),
        0 | 1 | 3 => {
            let member = |_| format!("\"{}\":{}", NAMES[below(state, NAMES.len())], any_json(state, depth + 2));
            format!("{{{}}}", Vec::from_iter((0..count).map(member)).join(","))
        }
        _ => scalars[below(state, scalars.len())].into(),
    }
}

#[test]
fn json_of_any_shape_arrives_and_verifies() -> Result<()> {
    let (mut state, deep) = (1, format!("{}1{}", r#"{"d":["#.repeat(45), "]}".repeat(45)));
    let values = (0..600).map(|id| any_json(&mut state, id % 3)).chain([deep]);
    let rows = values.enumerate().map(|(id, value)| format!("({id}, '{}')", value.replace('\\', r"\\")));
    let schema =
        format!("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES {}", Vec::from_iter(rows).join(","));
    for house in [&ClickHouse::of_version("25.8")?, ClickHouse::shared()?] {
        let mut subject = Subject::new(house, &schema)?;
        subject.rig.set("/spec/tables/0/columns", json!({"cast": {"v": "json"}}));
        let _pipeline = subject.rig.run()?;
        subject.wait_values("id", Value::from_iter(0..=600))?;
        verifies(&subject.rig)?;
        let exact = house.sql(&format!("SELECT id FROM {} FINAL WHERE _syncline_exact_v = ''", subject.table))?;
        assert!(exact.len() > 30, "only {} values were compared through the JSON type", exact.len());
    }
    Ok(())
}

#[test]
fn children_can_be_queried_by_their_columns() -> Result<()> {
    let items =
        "CREATE TABLE item (id INT PRIMARY KEY, t_id INT, sku VARCHAR(9), price DECIMAL(9, 2), day DATE, KEY (t_id));
        INSERT INTO item VALUES (1, 1, 'a', 1.5, '9999-12-31'), (2, 1, NULL, NULL, NULL)";
    let mut subject = Subject::new(ClickHouse::shared()?, &format!("{SHOP}; {items}"))?;
    let database = subject.rig.db.name.clone();
    let children = json!([{"from": format!("{database}.item"), "match": {"id": "t_id"}, "as": "items"}]);
    subject.rig.set("/spec/tables/0", json!({"from": format!("{database}.t"), "children": children}));
    cast(&mut subject);
    let _pipeline = subject.rig.run()?;
    subject.wait_values("arrayMap(item -> item.sku, items)", json!([["a", null], [], []]))?;
    subject.wait_values("(_syncline_exact_items, active)", json!([["", true], ["", null], ["", false]]))?;
    assert_eq!(subject.type_of("items")?, "Array(JSON)");
    verifies(&subject.rig)
}
