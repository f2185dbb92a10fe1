//! The options of Debezium's MySQL connector.

use serde_json::{Value, json};

use super::{Draft, Options, label, list, table_patterns, wildcards};

pub fn draft(name: &Value, config: &Value) -> Result<Draft, String> {
    let (mut options, mut draft) = (Options::new("", config), Draft::new(name.as_str()));
    options.take("name");
    if options.take("connector.class").is_some_and(|class| !class.ends_with("MySqlConnector")) {
        return Err("connector.class is not Debezium's MySQL connector".into());
    }
    let tls = |mode: &str| {
        let modes = ["Disabled", "Preferred", "Required", "VerifyCA", "VerifyIdentity"];
        modes.into_iter().find(|it| it.eq_ignore_ascii_case(&mode.replace('_', "")))
    };
    let start = |mode: &str| match mode {
        "initial" | "when_needed" => Some("initial"),
        "initial_only" => Some("snapshotOnly"),
        "no_data" | "schema_only" => Some("latest"),
        "never" => Some("earliest"),
        _ => None,
    };
    // Its server id stays behind: MySQL lets only one of two readers with the same id stream.
    draft.source = json!({
        "name": label(&options.take("topic.prefix").or_else(|| options.take("database.server.name")).unwrap_or_default()),
        "mysql": {
            "host": options.require("database.hostname")?,
            "port": options.number("database.port"),
            "user": options.require("database.user")?,
            "password": draft.password(&mut options, "database.password", "mysql-password"),
            "tls": {"mode": options.convert("database.ssl.mode", tls)},
        },
        "startFrom": options.convert("snapshot.mode", start),
        "snapshot": {"parallelism": options.number("snapshot.max.threads")},
    });
    let history = ["schema.history.internal", "database.history"];
    draft.brokers = history.iter().find_map(|prefix| options.take(&format!("{prefix}.kafka.bootstrap.servers")));
    tables(&mut options, &mut draft)?;
    columns(&mut options, &mut draft)?;
    draft.leave(options);
    Ok(draft)
}

fn tables(options: &mut Options, draft: &mut Draft) -> Result<(), String> {
    let mut patterns = |option: &str, suffix: &str| {
        let (older, stem) =
            (if option.contains("include") { "whitelist" } else { "blacklist" }, option.split('.').next());
        let regexes = options.take(option).or_else(|| options.take(&format!("{}.{older}", stem?))).unwrap_or_default();
        table_patterns(option, &list(&regexes).map(|it| format!("{it}{suffix}")).collect::<Vec<_>>().join(","))
    };
    let (tables, databases) = (patterns("table.include.list", "")?, patterns("database.include.list", r"\..*")?);
    let exclude = [patterns("table.exclude.list", "")?, patterns("database.exclude.list", r"\..*")?].concat();
    // A table must be in both lists.
    let within = |table: &String| -> Vec<String> {
        let Some((database, name)) = table.split_once('.').filter(|_| !databases.is_empty()) else {
            return vec![table.clone()];
        };
        let holds = |wide: &str, narrow: &str| {
            syncline_crds::TablePattern::parse(&format!("{wide}.*")).is_some_and(|it| it.matches(narrow, "t"))
        };
        let listed = databases.iter().map(|it| it.trim_end_matches(".*"));
        let common =
            listed.filter_map(|it| holds(it, database).then_some(database).or(holds(database, it).then_some(it)));
        common.map(|database| format!("{database}.{name}")).collect()
    };
    let all = if tables.is_empty() { vec!["*.*".into()] } else { tables };
    draft.tables = all.iter().flat_map(within).map(|from| json!({"from": from, "exclude": exclude})).collect();
    Ok(())
}

fn columns(options: &mut Options, draft: &mut Draft) -> Result<(), String> {
    let hiding = options.left.extract_if(.., |name, _| {
        ["column.exclude.list", "column.blacklist", "column.include.list", "column.whitelist", "column.mask."]
            .iter()
            .any(|it| name.starts_with(it))
    });
    for (option, regexes) in hiding.collect::<Vec<_>>() {
        for regex in list(&regexes) {
            let refusal = || {
                format!(
                    "`{regex}` in {option} hides columns, and can be carried over only as database.table.column. Spell it out"
                )
            };
            for name in wildcards(regex).ok_or_else(refusal)? {
                let [database, table, column] = name.split('.').collect::<Vec<_>>()[..] else { return Err(refusal()) };
                if name.contains('*') {
                    return Err(refusal());
                }
                let Some(entry) = draft.entry(database, table) else { continue };
                match option.as_str() {
                    "column.exclude.list" | "column.blacklist" => push(&mut entry["columns"]["exclude"], column),
                    "column.include.list" | "column.whitelist" => push(&mut entry["columns"]["include"], column),
                    _ => {
                        entry["columns"]["mask"][column] =
                            if option.contains(".hash.") { "Hash" } else { "Redact" }.into()
                    }
                }
            }
        }
        if option.starts_with("column.mask.") {
            // The option's name holds the salt.
            draft.to_do.push("Masked values will differ from Debezium's: copy those tables again.".into());
        }
    }
    let has_include = |entry: &Value| entry["columns"]["include"].is_array();
    if draft.tables.iter().any(has_include) && !draft.tables.iter().all(has_include) {
        return Err(
            "column.include.list hides every column of some captured tables: take them out of table.include.list"
                .into(),
        );
    }
    let keys = options.convert("message.key.columns", |text| {
        let key = |item: &str| {
            let ((database, table), columns) =
                item.split_once(':').and_then(|(table, columns)| Some((table.trim().split_once('.')?, columns)))?;
            let is_plain = item.chars().all(|it| it.is_alphanumeric() || "_.:, ".contains(it));
            is_plain.then(|| (database.to_owned(), table.to_owned(), json!(list(columns).collect::<Vec<_>>())))
        };
        text.split(';').map(key).collect::<Option<Vec<_>>>()
    });
    for (database, table, key) in keys.into_iter().flatten() {
        draft.entry(&database, &table).into_iter().for_each(|entry| entry["key"] = key.clone());
    }
    Ok(())
}

fn push(list: &mut Value, item: &str) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item.into()]).collect();
}
