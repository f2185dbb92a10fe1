use super::*;

fn spec(yaml: &str) -> Value {
    config::documents(yaml).unwrap()[0]["spec"].clone()
}

fn connector(options: Value) -> Result<String, String> {
    let mut config = json!({"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": "Shop_1",
        "database.hostname": "db", "database.port": "3307", "database.user": "cdc", "database.password": "tiger"});
    config.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    convert(&json!({"name": "orders", "config": config}).to_string(), None)
}

#[test]
fn a_connector_keeps_its_tables_and_what_it_hides() {
    let yaml = connector(json!({"database.include.list": "shop", "table.include.list": r"shop\.(t_.*|users),other.x",
        "column.exclude.list": "shop.t_order.address", "column.mask.with.3.chars": "shop.users.phone", "max.batch.size": 9}))
    .unwrap();
    let tables = json!([{"from": "shop.t_order", "columns": {"exclude": ["address"]}}, {"from": "shop.t_*"},
        {"from": "shop.users", "columns": {"mask": {"phone": "Redact"}}}]);
    assert_eq!(spec(&yaml)["tables"], tables);
    assert_eq!(spec(&yaml)["sources"][0]["mysql"]["port"], 3307);
    assert!(yaml.contains("# Not carried over: max.batch.size\n") && !yaml.contains("tiger"), "{yaml}");
}

#[test]
fn a_rule_that_hides_data_is_never_dropped() {
    for (option, value) in [("column.exclude.list", ".*password"), ("table.exclude.list", "shop.secret_[0-9]+")] {
        assert!(connector(json!({option: value})).unwrap_err().contains(option));
    }
}

#[test]
fn a_flink_pipeline_keeps_its_doris_names() {
    let file = r"
source: {type: mysql, hostname: db, username: cdc, password: 123456, tables: 'app.\.*', server-id: 5400-5404}
sink: {type: doris, fenodes: 'fe:8030', username: root, password: '', table.create.properties.replication_num: 1}
route: [{source-table: 'app.order_\.*', sink-table: ods.orders}]
pipeline: {name: Sync MySQL to Doris, parallelism: 2}";
    let yaml = convert(file, Some("binlog.000003:4")).unwrap();
    let spec = spec(&yaml);
    assert_eq!(
        (&spec["tables"], &spec["sources"][0]["startFrom"]),
        (&json!([{"from": "app.*"}]), &json!("binlog.000003:4"))
    );
    assert_eq!(spec["sinks"][0]["tables"], json!([{"from": "app.order_*", "to": "orders"}]));
    assert_eq!(
        spec["sinks"][1]["doris"],
        json!({"url": "http://fe:8030", "user": "root", "database": "app", "table": {"replicas": 1}})
    );
    assert_eq!(spec["sinks"][1]["tables"][0], json!({"from": "app.*", "to": "{_table}", "exclude": ["app.order_*"]}));
    assert!(
        yaml.contains("source.server-id") && yaml.contains("pipeline.parallelism") && !yaml.contains("123456"),
        "{yaml}"
    );
    assert!(!yaml.contains("Mend"), "{yaml}");
}
