//! The sections of a Flink CDC pipeline.

use serde_json::{Value, json};

use super::{Draft, Options, label, list, table_patterns};

pub fn draft(file: &Value) -> Result<Draft, String> {
    let (mut pipeline, mut source) =
        (Options::new("pipeline.", &file["pipeline"]), Options::new("source.", &file["source"]));
    let mut draft = Draft::new(pipeline.take("name").as_deref());
    if source.require("type")?.to_lowercase() != "mysql" {
        return Err("source.type is not mysql".into());
    }
    draft.source = json!({
        "name": label(&source.take("name").unwrap_or("mysql".into())),
        "mysql": {
            "host": source.require("hostname")?,
            "port": source.number("port"),
            "user": source.require("username")?,
            "password": draft.password(&mut source, "password", "mysql-password"),
        },
        "startFrom": start(&mut source),
        "snapshot": {"chunkRows": source.number("scan.incremental.snapshot.chunk.size")},
    });
    let exclude = patterns("source.tables.exclude", &source.take("tables.exclude").unwrap_or_default())?;
    let tables = patterns("source.tables", &source.require("tables")?)?;
    draft.tables = tables.iter().map(|from| json!({"from": from, "exclude": exclude})).collect();
    for rule in file["transform"].as_array().into_iter().flatten() {
        transform(Options::new("transform.", rule), &mut draft)?;
    }
    let mut routes = Vec::new();
    for rule in file["route"].as_array().into_iter().flatten() {
        let mut route = Options::new("route.", rule);
        route.take("description");
        let to = route.require("sink-table")?.replace(['{', '}'], "");
        let to = route.take("replace-symbol").map_or(to.clone(), |symbol| to.replace(&symbol, "{_table}"));
        routes.extend(
            patterns("route.source-table", &route.require("source-table")?)?.into_iter().map(|from| (from, to.clone())),
        );
        draft.leave(route);
    }
    sinks(Options::new("sink.", &file["sink"]), &routes, &tables, &mut draft)?;
    let mut rest = Options::new("", file);
    rest.left.retain(|name, _| !["source", "sink", "route", "transform", "pipeline"].contains(&name.as_str()));
    [source, pipeline, rest].into_iter().for_each(|options| draft.leave(options));
    Ok(draft)
}

/// Here a bare dot parts the database from the table, and `\.` is any character.
fn patterns(option: &str, text: &str) -> Result<Vec<String>, String> {
    table_patterns(option, &text.split(r"\.").map(|part| part.replace('.', r"\.")).collect::<Vec<_>>().join("."))
}

fn start(source: &mut Options) -> Option<String> {
    let mode = source.left.get("scan.startup.mode")?.clone();
    let start = match mode.as_str() {
        "initial" => mode,
        "snapshot" => "snapshotOnly".into(),
        "earliest-offset" => "earliest".into(),
        "latest-offset" => "latest".into(),
        "timestamp" => source
            .convert("scan.startup.timestamp-millis", |it| jiff::Timestamp::from_millisecond(it.parse().ok()?).ok())?
            .to_string(),
        _ => {
            let mut offset = |part| source.take(&format!("scan.startup.specific-offset.{part}"));
            offset("gtid-set").or_else(|| Some(format!("{}:{}", offset("file")?, offset("pos")?)))?
        }
    };
    source.take("scan.startup.mode");
    Some(start)
}

fn transform(mut rule: Options, draft: &mut Draft) -> Result<(), String> {
    rule.take("description");
    let tables = rule.require("source-table")?;
    let refusal = |what: &str| {
        format!(
            "the {what} for {tables} may hide data, and can't be carried over. Remove it from this file, and write it in \
             the manifest as docs/transforms.md shows"
        )
    };
    if rule.take("filter").is_some() {
        return Err(refusal("filter"));
    }
    if let Some(projection) = rule.take("projection").filter(|it| it != "*" && it != r"\*") {
        let columns: Vec<_> = list(&projection).map(|it| it.trim_matches('`')).collect();
        let is_plain = columns.iter().all(|it| it.chars().all(|it| it.is_alphanumeric() || it == '_'));
        for from in patterns("transform.source-table", &tables)? {
            let name = from.split_once('.').filter(|_| is_plain && !from.contains('*'));
            let (database, table) = name.ok_or_else(|| refusal("projection"))?;
            draft.entry(database, table).into_iter().for_each(|entry| entry["columns"]["include"] = json!(columns));
        }
    }
    draft.leave(rule);
    Ok(())
}

fn sinks(mut sink: Options, routes: &[(String, String)], tables: &[String], draft: &mut Draft) -> Result<(), String> {
    sink.take("name");
    let url = |hosts: String| {
        list(&hosts).next().map(|it| if it.contains("://") { it.to_owned() } else { format!("http://{it}") })
    };
    let unrouted = tables.iter().filter(|from| routes.iter().all(|(routed, _)| routed != *from));
    match sink.require("type")?.to_lowercase().as_str() {
        "doris" => {
            let mut properties = sink.take_under("table.create.properties.");
            let doris = json!({
                "url": url(sink.require("fenodes")?),
                "backendUrl": sink.take("benodes").and_then(url),
                "user": sink.require("username")?,
                "password": draft.password(&mut sink, "password", "doris-password"),
                "table": {
                    "replicas": properties.remove("replication_num").and_then(|it| it.parse::<u8>().ok()),
                    "properties": properties,
                },
            });
            let deletes = sink.convert("sink.enable-delete", |it| Some(if it == "false" { "Keep" } else { "Mirror" }));
            // Flink CDC keeps each table's database and name. One sink of ours writes to one database.
            let kept =
                unrouted.filter_map(|from| Some((from.clone(), format!("{}.{{_table}}", from.split_once('.')?.0))));
            let mut placed = Vec::new();
            for (from, to) in routes.iter().cloned().chain(kept) {
                let name = to.split_once('.').filter(|(database, _)| !database.contains('*'));
                let (database, table) = name.ok_or_else(|| {
                    format!("{from} needs one Doris database: name each database, or route it to one")
                })?;
                if draft.sinks.iter().all(|it| it["doris"]["database"] != database) {
                    let mut new = json!({"name": label(database), "doris": doris, "deletes": deletes, "tables": []});
                    new["doris"]["database"] = database.into();
                    draft.sinks.push(new);
                }
                let own = draft.sinks.iter_mut().filter(|it| it["doris"]["database"] == database);
                // What an earlier route sent to another database must not match here as well.
                let elsewhere = placed.iter().filter(|(_, other)| other != database && from.contains('*'));
                let entry = json!({"from": from, "to": table, "exclude": elsewhere.map(|(from, _)| from).collect::<Vec<&String>>()});
                own.filter_map(|it| it["tables"].as_array_mut()).for_each(|it| it.push(entry.clone()));
                placed.push((from, database.to_owned()));
            }
        }
        "elasticsearch" => {
            let kept = unrouted.map(|from| (from.clone(), "{_database}.{_table}".into()));
            let tables: Value =
                routes.iter().cloned().chain(kept).map(|(from, to)| json!({"from": from, "to": to})).collect();
            let password = draft.password(&mut sink, "password", "search-password");
            let store =
                json!({"url": url(sink.require("hosts")?), "user": sink.take("username"), "password": password});
            draft.sinks.push(json!({"name": "search", "elasticsearch": store, "tables": tables}));
            draft
                .to_do
                .push("For a table with several key columns, set its `key` to the _id that the index has.".into());
        }
        kind => {
            draft.brokers = sink.take("properties.bootstrap.servers").filter(|_| kind == "kafka");
            draft.not_carried.extend(["sink.type".into()].into_iter().chain(routes.first().map(|_| "route".into())));
        }
    }
    draft.leave(sink);
    Ok(())
}
