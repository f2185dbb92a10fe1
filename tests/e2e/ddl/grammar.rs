//! Seeded tables with edge values, and DDL on them from MySQL's grammar. The server refuses a good part of it.

use fastrand::Rng;

/// Stands for a space that is part of a name or a string, so that no comment is put in its place.
const SPACE: &str = "\u{1}";
const IDS: [i32; 8] = [0, -1, 1, 2, 7, 15, 25, 29];

const NUMBERS: &str = "0|1|-1|127|255|-32768|2147483647|18446744073709551615|1.005|-0.5|1e30|16777217|70|2024";
const TEXTS: &str =
    "''|'a'|'A'|'a '|' b'|'é'|'😀'|'订单'|'0'|'007'|'1e3'|'a,b'|'2024-02-30'|'[1.0]'|REPEAT('é',200)|X'FF00'";
const TIMES: &str =
    "0|'2024-00-10'|'2024-02-30'|'1000-01-01'|'2024-03-01 23:59:59.999999'|'1970-01-01 09:00:01'|'-838:59:59'";
const DOCUMENTS: &str = r#"'null'|'1.0'|'"a"'|'{"b":1,"a":[1e2]}'|'18446744073709551615'"#;
/// Types that a change is likely to work between, with values for them.
const FAMILIES: [(&str, &str); 5] = [
    (
        "TINYINT|TINYINT UNSIGNED|BOOL|SMALLINT|MEDIUMINT|INT|INT UNSIGNED|INT(6) ZEROFILL|BIGINT|BIGINT UNSIGNED|BIT(1)|\
         BIT(8)|BIT(64)|YEAR|DECIMAL(6,3)|DECIMAL(9,3)|DECIMAL(9,3) UNSIGNED|DECIMAL(30,0)|FLOAT|FLOAT(7,2)|FLOAT UNSIGNED|\
         DOUBLE|DOUBLE(9,1)|DOUBLE UNSIGNED",
        NUMBERS,
    ),
    (
        "CHAR(4)|CHAR(200)|VARCHAR(2)|VARCHAR(20)|VARCHAR(200)|VARCHAR(255)|TINYTEXT|TEXT|LONGTEXT|VARCHAR(20) CHARSET latin1|\
         VARCHAR(200) CHARSET utf8mb3|TINYTEXT CHARSET utf8mb3|TINYTEXT CHARSET latin1|TINYTEXT CHARSET utf16|\
         VARCHAR(20) CHARSET gbk|VARCHAR(20) COLLATE utf8mb4_bin|BINARY(4)|BINARY(8)|VARBINARY(4)|VARBINARY(400)|TINYBLOB|BLOB",
        TEXTS,
    ),
    (
        "ENUM('a','b')|ENUM('b','a','0')|ENUM('A','b')|ENUM('a','b','')|ENUM('a','😀')|ENUM('a','😁')|ENUM('A','a','b')|\
         ENUM('a','A','b') COLLATE utf8mb4_bin|ENUM('2','1')|ENUM('1','2')|SET('a','b')|SET('b','a')|SET('a','b','c')|SET('A','b')",
        "1|2|3|0|'a'|'A'|'b'|'a,b'|'😀'",
    ),
    ("DATE|DATETIME|DATETIME(3)|DATETIME(6)|TIMESTAMP|TIMESTAMP(6)|TIME|TIME(2)", TIMES),
    ("JSON", DOCUMENTS),
];
const EXPRESSIONS: &str = "id + 1|id / 7|CONCAT(a)|LENGTH(a)|HEX(Colour)|a IS NULL|LEFT(a, 10)";
const PARTITIONINGS: [&str; 4] = [
    "PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (2), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN (99))",
    "PARTITION BY LIST (id) (PARTITION p0 VALUES IN (-1, 0, 1), PARTITION p1 VALUES IN (2, 7, 15), PARTITION p2 VALUES IN (25, 29))",
    "PARTITION BY HASH (id) PARTITIONS 3",
    "PARTITION BY LINEAR KEY (id) PARTITIONS 3",
];
const MODES: &str = "|||STRICT_TRANS_TABLES|TRADITIONAL|ANSI|ANSI_QUOTES,STRICT_ALL_TABLES|NO_BACKSLASH_ESCAPES|NO_AUTO_VALUE_ON_ZERO|\
    ALLOW_INVALID_DATES|NO_ZERO_DATE,NO_ZERO_IN_DATE|PAD_CHAR_TO_FULL_LENGTH|TIME_TRUNCATE_FRACTIONAL|REAL_AS_FLOAT";
const GAPS: &str = "\n|\t|/* , DROP a */|/**/| -- it's\n| #\"\n| /*!99999 , DROP a */ ";

/// `%` stands for a column, `@` for a type with its attributes, and `^` for another table.
const COLUMN_CLAUSES: &str = "ADD c @|ADD COLUMN d @ FIRST|ADD (c @, e @)|ADD c @ AFTER id|ADD c TIMESTAMP|ADD c INT, ALTER c SET DEFAULT 4|\
    ADD c BIGINT NOT NULL AUTO_INCREMENT UNIQUE|ADD c SERIAL|DROP %|DROP COLUMN a, ADD a @|DROP g|RENAME COLUMN % TO c|\
    RENAME COLUMN a TO A|CHANGE % c @|CHANGE a Colour @, CHANGE Colour a @|CHANGE COLUMN Colour COLOUR @|\
    MODIFY id INT NOT NULL AUTO_INCREMENT|MODIFY id BIGINT NOT NULL|MODIFY id INT UNSIGNED NOT NULL|MODIFY id VARCHAR(9) NOT NULL|\
    MODIFY n INT AUTO_INCREMENT UNIQUE|MODIFY n INT NOT NULL|ALTER % SET DEFAULT 1|ALTER COLUMN % DROP DEFAULT|ALTER % SET INVISIBLE|\
    CONVERT TO CHARACTER SET latin1|CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_bin|CONVERT TO CHARACTER SET binary|\
    CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_general_ci";
const OTHER_CLAUSES: &str = "ADD INDEX i (n)|ADD UNIQUE u (id, n)|ADD KEY ((id + 1))|ADD FULLTEXT (a)|DROP INDEX k|DROP KEY uk|RENAME INDEX k TO l|\
    ALTER INDEX k INVISIBLE|DROP PRIMARY KEY|DROP PRIMARY KEY, ADD PRIMARY KEY (n, id)|DROP PRIMARY KEY, ADD PRIMARY KEY (id DESC)|\
    ADD PRIMARY KEY (id, n)|ADD CONSTRAINT CHECK (id < 99)|ADD CHECK (id > 5) NOT ENFORCED|DROP CONSTRAINT uk|\
    ADD FOREIGN KEY (n) REFERENCES ^ (id) ON DELETE CASCADE|DISABLE KEYS|ENABLE KEYS|FORCE|ORDER BY n DESC, id|ENGINE = InnoDB|\
    ENGINE MyISAM|ENGINE = MEMORY|ENGINE = BLACKHOLE|ROW_FORMAT = COMPACT|AUTO_INCREMENT = 50|DEFAULT CHARSET = latin1|\
    COLLATE utf8mb4_bin|STATS_PERSISTENT = 0 KEY_BLOCK_SIZE 4|COMMENT 'a\\\\'|COMMENT 'it''s,\u{1}DROP\u{1}a'|COMMENT 'a\\'|\
    COMMENT \"b\"|ALGORITHM = COPY|ALGORITHM INPLACE|ALGORITHM = INSTANT|LOCK = SHARED|RENAME TO ^r|RENAME AS ^s";
const PARTITION_CLAUSES: &str = "DROP PARTITION p0|DROP PARTITION p1, p2|TRUNCATE PARTITION p1|TRUNCATE PARTITION ALL|COALESCE PARTITION 1|\
    ADD PARTITION PARTITIONS 2|ADD PARTITION (PARTITION p9 VALUES LESS THAN (200))|ADD PARTITION (PARTITION p9 VALUES IN (99))|\
    REORGANIZE PARTITION p0, p1 INTO (PARTITION p0 VALUES LESS THAN (20))|REORGANIZE PARTITION p1 INTO (PARTITION p1 VALUES IN (2, 7))|\
    REORGANIZE PARTITION p2 INTO (PARTITION p2 VALUES LESS THAN (26))|EXCHANGE PARTITION p0 WITH TABLE ^|\
    EXCHANGE PARTITION p1 WITH TABLE ^ WITH VALIDATION|ANALYZE PARTITION p0|CHECK PARTITION ALL|OPTIMIZE PARTITION p0, p1|\
    REBUILD PARTITION p1|REPAIR PARTITION ALL|REMOVE PARTITIONING|PARTITION BY KEY (id) PARTITIONS 2";
/// `&` stands for the table.
const STATEMENTS: &str = "TRUNCATE &|TRUNCATE TABLE &|RENAME TABLE & TO ^t, ^ TO &, ^t TO ^|RENAME TABLE & TO ^r|DROP TABLE ^|\
    DROP TABLE IF EXISTS ^x, & CASCADE|CREATE TABLE ^c LIKE &|CREATE TABLE ^c (PRIMARY KEY (id)) SELECT * FROM &|OPTIMIZE TABLE &, ^|\
    REPAIR TABLE &|ANALYZE TABLE &|CREATE INDEX j ON & (n)|CREATE UNIQUE INDEX j USING BTREE ON & (id) ALGORITHM COPY|DROP INDEX k ON &|\
    DROP INDEX uk ON &|DROP INDEX `PRIMARY` ON &";

const MARIADB_CLAUSES: &str = "ADD COLUMN IF NOT EXISTS n INT DEFAULT 4|ADD IF NOT EXISTS c @|DROP IF EXISTS %|DROP COLUMN IF EXISTS c|\
    CHANGE IF EXISTS c n INT|CHANGE COLUMN IF EXISTS % c @|MODIFY IF EXISTS % @|RENAME COLUMN IF EXISTS c TO n|ADD c UUID|\
    ADD c INET6 NOT NULL|ADD c TEXT DEFAULT ''|ADD UNIQUE h (a) USING HASH|DROP INDEX IF EXISTS uk|ALTER INDEX k IGNORED|\
    ADD c INT /*M!100100\u{1}DEFAULT\u{1}7*/|FORCE /*M!999999\u{1},DROP\u{1}a*/|ENGINE = Aria|ALGORITHM = NOCOPY";
const MARIADB_STATEMENTS: &str = "CREATE OR REPLACE TABLE & LIKE ^|CREATE OR REPLACE TABLE ^ (PRIMARY KEY (id)) SELECT * FROM &|\
    TRUNCATE & WAIT 5|RENAME TABLE IF EXISTS ^x TO &|RENAME TABLE & NOWAIT TO ^r|CREATE OR REPLACE INDEX k ON & (id)|\
    DROP INDEX IF EXISTS uk ON & NOWAIT|ALTER IGNORE TABLE & ADD UNIQUE (a)|ALTER ONLINE TABLE IF EXISTS & WAIT 5 ADD c INT DEFAULT 2|\
    SET STATEMENT sql_mode = '' FOR ALTER TABLE & MODIFY n TINYINT UNSIGNED NOT NULL|SET STATEMENT max_statement_time = 9 FOR CREATE TABLE ^c LIKE &|\
    ALTER TABLE & CONVERT PARTITION p1 TO TABLE ^c|ALTER TABLE & CONVERT TABLE ^ TO PARTITION p9 VALUES IN (1, 99)|CREATE SEQUENCE ^q";
const MARIADB_MODES: &str = "ORACLE|MSSQL|MAXDB|EMPTY_STRING_IS_NULL|TIME_ROUND_FRACTIONAL";

#[derive(Clone, Copy, PartialEq)]
pub enum Grammar {
    Mysql57,
    Mysql8,
    Mariadb,
}

fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(choices.split('|').collect::<Vec<_>>()).expect("there is a choice")
}

pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A table, with a second one like it whose name ends in `_`.
pub struct Subject {
    pub name: String,
    pub setup: String,
    /// The families and types of its columns `a` and `Colour`.
    columns: [(usize, &'static str); 2],
    is_partitioned: bool,
    grammar: Grammar,
    random: Rng,
}

impl Subject {
    pub fn new(seed: u64, grammar: Grammar) -> Self {
        let mut random = Rng::with_seed(seed);
        let name = pick(&mut random, "t#|t#|T#|0x_#|#e3x|1_#|订单#|a`b #|select #").replace('#', &format!("{seed}n"));
        let columns = [(); 2].map(|()| {
            let family = [0, 0, 1, 1, 2, 3, 3, 4][random.usize(..8)];
            (family, pick(&mut random, FAMILIES[family].0))
        });
        let generated = match random.u8(..4) {
            0 => format!(
                "g VARCHAR(600) AS ({}) {},",
                pick(&mut random, EXPRESSIONS),
                pick(&mut random, "STORED|VIRTUAL")
            ),
            _ => String::new(),
        };
        let key = pick(&mut random, "PRIMARY KEY|PRIMARY KEY|UNIQUE KEY uk");
        let partitioning = random.choice(PARTITIONINGS).filter(|_| random.u8(..4) == 0);
        let [a, colour] = columns.map(|(_, kind)| kind);
        let body =
            format!("(id INT NOT NULL, n INT, a {a} NULL, Colour {colour} NULL, {generated} {key} (id), KEY k (n))");
        let rows = IDS.map(|id| {
            let [a, colour] =
                columns.map(|(family, _)| if id == 7 { "NULL" } else { pick(&mut random, FAMILIES[family].1) });
            format!("({id}, {}, {a}, {colour})", if id == 15 { "NULL".into() } else { id.to_string() })
        });
        let (own, other) = (quoted(&name), quoted(&format!("{name}_")));
        let setup = format!(
            "SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE {own} {body} {}; CREATE TABLE {other} {body};
             INSERT IGNORE INTO {own} (id, n, a, Colour) VALUES {}; INSERT IGNORE INTO {other} (id, n, a, Colour) VALUES {}",
            partitioning.unwrap_or_default(),
            rows.join(", "),
            rows[2]
        );
        Self { name, setup, columns, is_partitioned: partitioning.is_some(), grammar, random }
    }

    /// The session's settings, and a statement to run under them.
    pub fn statement(&mut self, database: &str) -> (String, String) {
        let random = &mut self.random;
        let mode = match (pick(random, MODES), self.grammar) {
            ("TIME_TRUNCATE_FRACTIONAL", Grammar::Mysql57) => "",
            ("TIME_TRUNCATE_FRACTIONAL" | "REAL_AS_FLOAT", Grammar::Mariadb) => pick(random, MARIADB_MODES),
            (mode, _) => mode,
        };
        let settings = format!(
            "SET sql_mode = '{mode}', explicit_defaults_for_timestamp = {}, time_zone = '{}', div_precision_increment = {}, \
             old_alter_table = {}, foreign_key_checks = {}",
            random.bool(),
            pick(random, "+00:00|+08:00"),
            pick(random, "4|4|1"),
            random.u8(..8) == 0,
            random.bool()
        );
        let template = match self.random.u8(..10) {
            0 => pick(&mut self.random, STATEMENTS).to_owned(),
            5 | 6 if self.grammar == Grammar::Mariadb => pick(&mut self.random, MARIADB_STATEMENTS).to_owned(),
            1..5 if self.is_partitioned => format!("ALTER TABLE & {}", pick(&mut self.random, PARTITION_CLAUSES)),
            _ => {
                let clauses: Vec<_> = (0..[1, 1, 1, 2, 3][self.random.usize(..5)]).map(|_| self.clause()).collect();
                format!("ALTER TABLE & {}", clauses.join(", "))
            }
        };
        let statement = self.spell(&template, database, mode.starts_with("ANSI"));
        let prepared =
            format!("SET @s = CONVERT(X'{}' USING utf8mb4); PREPARE s FROM @s; EXECUTE s", hex::encode(&statement));
        (settings, if self.random.u8(..8) == 0 { format!("{prepared} -- {statement:?}") } else { statement })
    }

    fn clause(&mut self) -> String {
        let (family, kind) = self.columns[0];
        let random = &mut self.random;
        let clause = match random.u8(..12) {
            2 | 8 | 11 if self.grammar == Grammar::Mariadb => pick(random, MARIADB_CLAUSES).into(),
            0..3 => format!("MODIFY a {}", pick(random, FAMILIES[family].0)),
            3 => format!("MODIFY COLUMN colour {} {}", self.columns[1].1, pick(random, "|FIRST|COMMENT 'x'")),
            4 => format!("MODIFY a {kind} {}", pick(random, "|NOT NULL|NULL AFTER Colour|DEFAULT NULL|INVISIBLE")),
            5 => pick(random, "MODIFY % @|MODIFY g @|MODIFY g VARCHAR(600)").into(),
            6..9 => pick(random, COLUMN_CLAUSES).into(),
            _ => pick(random, OTHER_CLAUSES).into(),
        };
        let filled = clause.chars().map(|character| match character {
            '%' => pick(&mut self.random, "a|A|`a`|Colour|colour").into(),
            '@' => self.definition(),
            other => other.to_string(),
        });
        let filled: String = filled.collect();
        if self.random.u8(..10) == 0 { format!("/*!50100\u{1}{}\u{1}*/", filled.replace(' ', SPACE)) } else { filled }
    }

    fn definition(&mut self) -> String {
        let random = &mut self.random;
        let family = FAMILIES[random.usize(..FAMILIES.len())].0;
        let generated = format!("AS ({}) {}", pick(random, EXPRESSIONS), pick(random, "STORED|VIRTUAL"));
        let attributes = "|||NULL|NOT NULL|DEFAULT NULL|DEFAULT 1|DEFAULT (1 + 1)|NULL DEFAULT NOW()|ON UPDATE NOW()|COMMENT 'NOT'|UNIQUE";
        match random.u8(..8) {
            // Not a date: what SELECT makes of a nonsensical virtual date depends on who asks.
            0 => format!("{} {generated}", pick(random, "VARCHAR(600)|TEXT|BIGINT|DECIMAL(30,6)|DOUBLE")),
            _ => format!("{} {}", pick(random, family), pick(random, attributes)),
        }
    }

    /// Puts in the tables' names in one of their spellings, and comments between the words.
    fn spell(&mut self, template: &str, database: &str, has_ansi_quotes: bool) -> String {
        let random = &mut self.random;
        let mut word = |word: &str| {
            let Some(at) = word.find(['&', '^']) else { return word.to_owned() };
            let rest = word[at + 1..].trim_start_matches(char::is_alphabetic);
            let suffix = word[at..word.len() - rest.len()].replace('^', "_").replace('&', "");
            let name = format!("{}{suffix}", self.name);
            let name = match random.u8(..3) {
                0 if has_ansi_quotes => format!("\"{name}\""),
                0 | 1 if !name.contains(' ') => name,
                _ => quoted(&name),
            };
            let qualifier = pick(random, "||#.|`#`.|#\u{1}.\u{1}").replace('#', database);
            format!("{}{qualifier}{}{rest}", &word[..at], name.replace(' ', SPACE))
        };
        let words: Vec<_> = template.split(' ').map(&mut word).collect();
        let spaced = words.into_iter().map(|word| word + if random.u8(..8) == 0 { pick(random, GAPS) } else { " " });
        spaced.collect::<String>().replace(SPACE, " ")
    }
}
