//! Random column types, with values that favour their edges.

use fastrand::Rng;

use super::{Case, case};

type Values = Box<dyn Fn(&mut Rng) -> String>;

/// Which a server has.
#[derive(Clone, Copy)]
pub struct Types {
    pub is_mariadb: bool,
    pub has_vectors: bool,
    /// MySQL 5.7.20 can itself garble labels in a character set that has no single bytes, as it creates the table.
    pub keeps_wide_labels: bool,
}

pub fn table(random: &mut Rng, types: Types) -> Case {
    let columns: Vec<_> = (0..random.usize(1..24)).map(|_| (column(random, types), random.bool())).collect();
    let definitions = columns.iter().enumerate().map(|(index, ((kind, _), nullable))| {
        format!("c{index} {kind} {}", if *nullable { "NULL" } else { "NOT NULL" })
    });
    let rows = (0..30).map(|id| {
        let values = columns.iter().map(
            |((_, values), nullable)| if *nullable && random.u8(..6) == 0 { "NULL".into() } else { values(random) },
        );
        format!("({id}, {})", values.collect::<Vec<_>>().join(", "))
    });
    case(&definitions.collect::<Vec<_>>().join(", "), &rows.collect::<Vec<_>>().join(", "))
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Values that do not fit are cut to size by MySQL, which gives the extremes.
fn column(random: &mut Rng, Types { is_mariadb, has_vectors, keeps_wide_labels }: Types) -> (String, Values) {
    let digits = random.u8(..=6);
    let charset =
        pick(random, &["utf8mb4", "utf8mb3", "latin1", "gbk", "gb18030", "sjis", "utf16", "utf32", "ucs2", "ascii"]);
    let charset = if is_mariadb && charset == "gb18030" { "big5" } else { charset };
    let of_labels = if keeps_wide_labels || !["utf16", "utf32", "ucs2"].contains(&charset) { charset } else { "gbk" };
    match random.u8(..if has_vectors { 16 } else { 15 }) {
        0 | 1 => {
            let kind = format!(
                "{}INT {}",
                pick(random, &["TINY", "SMALL", "MEDIUM", "", "BIG"]),
                pick(random, &["", "UNSIGNED"])
            );
            (kind, Box::new(|random| (random.i128(..) >> random.u8(62..128)).to_string()))
        }
        2 => {
            (format!("BIT({})", random.u8(1..=64)), Box::new(|random| (random.u64(..) >> random.u8(..64)).to_string()))
        }
        3 => {
            let precision = random.u8(1..=65);
            let scale = random.u8(..=precision.min(30));
            let values = move |random: &mut Rng| {
                let mut digits = |most| {
                    (0..random.u8(..=most)).map(|_| pick(random, &['0', '0', '9', '1', '5'])).collect::<String>()
                };
                let (whole, fraction) = (digits(precision - scale), digits(scale));
                format!("'{}0{whole}.{fraction}'", pick(random, &["", "-"]))
            };
            (format!("DECIMAL({precision}, {scale})"), Box::new(values))
        }
        4 => (
            pick(random, &["FLOAT", "DOUBLE", "FLOAT(7, 2)", "DOUBLE UNSIGNED"]).into(),
            Box::new(|random| format!("{:e}", double(random))),
        ),
        5 => ("YEAR".into(), Box::new(|random| random.u16(1899..2157).to_string())),
        6 => (
            pick(random, &["DATE".to_owned(), format!("DATETIME({digits})")].each_ref()).clone(),
            Box::new(|random| moment(random, 0..10_000)),
        ),
        7 => (format!("TIMESTAMP({digits})"), Box::new(|random| moment(random, 1969..2040))),
        8 => {
            let values = |random: &mut Rng| {
                let (sign, hours) = (pick(random, &["", "-"]), random.u16(..850) >> random.u8(..11));
                format!("'{sign}{hours}:{}:{}.{:06}'", random.u8(..60), random.u8(..60), random.u32(..1_000_000))
            };
            (format!("TIME({digits})"), Box::new(values))
        }
        9 | 10 => {
            let sized = format!("{}({})", pick(random, &["CHAR", "VARCHAR"]), pick(random, &[0, 1, 20, 64, 100]));
            let kind = pick(random, &[&sized, &sized, "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT"]);
            (
                format!("{kind} CHARSET {charset}"),
                Box::new(|random| format!("_utf8mb4 X'{}'", hex::encode(text(random)))),
            )
        }
        11 => {
            let values = |random: &mut Rng| {
                format!(
                    "X'{}'",
                    hex::encode(
                        (0..random.usize(..300)).map(|_| random.u8(..) & random.u8(..) & 0x83).collect::<Vec<_>>()
                    )
                )
            };
            (
                pick(
                    random,
                    &["BINARY(5)", "BINARY(255)", "VARBINARY(9)", "VARBINARY(300)", "TINYBLOB", "BLOB", "LONGBLOB"],
                )
                .into(),
                Box::new(values),
            )
        }
        12 => (
            format!("{}('a', 'b c', 'Z', '3') CHARSET {of_labels}", pick(random, &["ENUM", "SET"])),
            Box::new(|random| random.u8(..16).to_string()),
        ),
        13 if is_mariadb => {
            let (kind, groups) = pick(random, &[("UUID", 8), ("INET6", 8), ("INET6", 8), ("INET4", 2)]);
            let group = |random: &mut Rng| pick(random, &["0000", "0000", "0000", "ffff", "0001", "12d3", "a400"]);
            (
                kind.into(),
                Box::new(move |random| format!("X'{}'", String::from_iter((0..groups).map(|_| group(random))))),
            )
        }
        13 => ("JSON".into(), Box::new(|random| format!("CAST({} AS JSON)", document(random, 3)))),
        14 => ("POINT".into(), Box::new(|random| format!("POINT({:e}, {})", double(random), random.i8(..)))),
        _ => (
            "VECTOR(4)".into(),
            Box::new(|random| format!("STRING_TO_VECTOR('[{:e}, {}]')", random.f32() * 1e9, random.i8(..))),
        ),
    }
}

fn double(random: &mut Rng) -> f64 {
    match random.u8(..3) {
        0 => Some(f64::from_bits(random.u64(..))).filter(|number| number.is_finite()).unwrap_or(0.0),
        1 => (random.f64() - 0.5) * 10f64.powi(random.i32(-20..20)),
        _ => f64::from(random.i16(..)) * 10f64.powi(random.i32(-3..18)),
    }
}

fn moment(random: &mut Rng, years: std::ops::Range<u16>) -> String {
    let date = format!("{:04}-{}-{}", random.u16(years), random.u8(..=12), random.u8(..=31));
    format!("'{date} {}:{}:{}.{:06}'", random.u8(..24), random.u8(..60), random.u8(..60), random.u32(..1_000_000))
}

fn text(random: &mut Rng) -> String {
    let characters = [
        'a', 'Z', ' ', ' ', '"', '\'', '\\', '\n', '\t', '\0', '\u{1f}', '\u{7f}', 'é', '€', '订', 'ｱ', '\u{2028}',
        '🙂',
    ];
    (0..random.usize(..120) >> random.u8(..4)).map(|_| pick(random, &characters)).collect()
}

fn document(random: &mut Rng, depth: u8) -> String {
    let string = |random: &mut Rng| format!("_utf8mb4 X'{}'", hex::encode(text(random)));
    match random.u8(..if depth == 0 { 6 } else { 10 }) {
        0 => (random.i64(..) >> random.u8(..64)).to_string(),
        1 | 2 => format!("{:e}", double(random)),
        3 => format!("JSON_EXTRACT(JSON_ARRAY({}), '$[0]')", string(random)),
        4 => format!("{}.{:03}", random.i32(..) >> random.u8(..32), random.u16(..1000)),
        5 => pick(random, &["TRUE", "FALSE", "CAST('null' AS JSON)", "TIMESTAMP'2020-01-02 03:04:05.6'"]).into(),
        6 | 7 => format!(
            "JSON_ARRAY({})",
            (0..random.u8(..6)).map(|_| document(random, depth - 1)).collect::<Vec<_>>().join(", ")
        ),
        _ => {
            let members = (0..random.u8(..5)).map(|_| format!("{}, {}", string(random), document(random, depth - 1)));
            format!("JSON_OBJECT({})", members.collect::<Vec<_>>().join(", "))
        }
    }
}
