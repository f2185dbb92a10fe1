//! Conditions on a table's key, for the stores that speak SQL.

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// The rows that come after this one. Spelt out, since not every version uses an index to compare tuples.
pub fn after(columns: &[String], last: &[String]) -> String {
    let case = |place: usize| {
        let equal = columns.iter().zip(last).take(place).map(|(column, value)| format!("{column} = {value} AND "));
        format!("{}{} > {}", equal.collect::<String>(), columns[place], last[place])
    };
    format!("({})", (0..last.len()).map(case).collect::<Vec<_>>().join(" OR "))
}

/// At least the rows with these keys. A list for each column stays flat, where a thousand ORs would nest too deeply.
pub fn among(columns: &[String], keys: &[Vec<String>]) -> String {
    let list = |(place, column): (usize, &String)| {
        let values: std::collections::BTreeSet<_> = keys.iter().map(|key| key[place].as_str()).collect();
        format!("{column} IN ({})", Vec::from_iter(values).join(", "))
    };
    columns.iter().enumerate().map(list).collect::<Vec<_>>().join(" AND ")
}
