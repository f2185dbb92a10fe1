use syncline_crds::NameCase;

use super::*;

fn under(mode: u64, sql: &str) -> Vec<Effect> {
    effects(sql, &StatementContext { database: "d", mode: SqlMode(mode), ..StatementContext::default() })
}

fn of(sql: &str) -> Vec<Effect> {
    under(SqlMode::STRICT, sql)
}

fn t(table: &str) -> TableName {
    TableName::new("d", table)
}

/// Whether the columns, and the rows, of table `t` may have changed.
fn touched(effects: &[Effect]) -> (bool, bool) {
    match effects.iter().find(|effect| effect.table() == Some(&t("t"))) {
        Some(Effect::Alter(_, alteration)) => (alteration.touches_columns, alteration.rewrites_rows),
        other => panic!("{other:?}"),
    }
}

#[test]
fn names_are_read_however_they_are_written() {
    for (sql, name) in [
        ("/* x */ truncate  TABLE `a``b`", t("a`b")),
        ("TRUNCATE o . `T` -- why", TableName::new("o", "T")),
        ("# note\nTRUNCATE 2024_log;", t("2024_log")),
        ("TRUNCATE 0x_log", t("0x_log")),
        ("TRUNCATE o.2024_log", TableName::new("o", "2024_log")),
        ("TRUNCATE o.1e5x", TableName::new("o", "1e5x")),
        ("/*!40000 TRUNCATE 订单$1 */", t("订单$1")),
        ("/*!40000TRUNCATE*//* 99999 x (* y *) */`a\\`", t("a\\")),
    ] {
        assert_eq!(of(sql), [Effect::Truncate(name)], "{sql}");
    }
    assert_eq!(under(SqlMode::ANSI_QUOTES, r#"TRUNCATE "a\""b""#), [Effect::Truncate(t(r#"a\"b"#))]);
    let folded = effects(
        "TRUNCATE ΟΔΟΣ",
        &StatementContext { database: "Shop", case: NameCase::Folded, ..StatementContext::default() },
    );
    assert_eq!(folded, [Effect::Truncate(TableName::new("shop", "οδοσ"))]);
}

#[test]
fn a_swap_replaces_the_table_rather_than_dropping_it() {
    let dropped = Effect::Drop { table: t("s"), renamed_to: Some(t("t")) };
    let moves = Effect::Moves(vec![Move::new(&t("t"), &t("old")), Move::new(&t("s"), &t("t"))]);
    assert_eq!(
        of("RENAME /* x */ TABLE t TO old, s TO t"),
        [moves, dropped, Effect::Replace(t("old")), Effect::Replace(t("t"))]
    );
    assert_eq!(of("RENAME TABLE a TO x, b TO a, x TO b")[1..], [Effect::Replace(t("b")), Effect::Replace(t("a"))]);
}

#[test]
fn an_alter_says_whether_columns_and_rows_changed() {
    for (clauses, touches_columns, rewrites_rows) in [
        ("ADD c DECIMAL(9,2) NULL DEFAULT NULL COMMENT 'NOT AS', ALGORITHM=INSTANT", true, false),
        ("ADD c VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_bin AFTER `not`", true, false),
        ("ADD COLUMN (a INT, b INT DEFAULT 4)", true, true),
        ("ADD `index` INT NOT NULL", true, true),
        ("ADD c TIMESTAMP", true, true),
        ("ADD c TIMESTAMP(3) NULL", true, false),
        ("ADD c INT, ALTER C SET DEFAULT 4", true, true),
        ("ADD c INT DEFAULT 1.e0NOT NULL", true, true),
        ("ADD INDEX i (a, b), DROP KEY j, RENAME INDEX k TO l, ALTER c SET DEFAULT 1", false, false),
        ("ENGINE InnoDB DEFAULT CHARSET = utf8mb4, FORCE, ORDER BY a, b DESC", false, false),
        ("DROP c PARTITION BY KEY (a, b) PARTITIONS 2", true, false),
        ("CHANGE a a BIGINT", true, false),
        ("CHANGE COLUMN a b INT, CHANGE b a INT", true, true),
        ("ALGORITHM=INPLACE, DROP PARTITION p0, p1", false, true),
        ("REORGANIZE PARTITION a, b INTO (PARTITION c VALUES LESS THAN (9))", false, false),
        ("REORGANIZE PARTITION a, b INTO (PARTITION c VALUES IN (1, 2))", false, true),
        (r"COMMENT 'a\', ADD c INT DEFAULT 1", true, true),
        ("COMMENT 'x' UNION (a, b)", true, true),
        ("SOMETHING NEW", true, true),
    ] {
        assert_eq!(touched(&of(&format!("ALTER TABLE t {clauses}"))), (touches_columns, rewrites_rows), "{clauses}");
    }
}

#[test]
fn an_alter_names_the_partitions_that_it_changes() {
    let names = |names: &str| names.split(' ').map(String::from).collect();
    for (clauses, change) in [
        ("ALGORITHM=INPLACE, DROP PARTITION P0, `p 1`", PartitionChange::Dropped(vec!["p0".into(), "p 1".into()])),
        ("TRUNCATE PARTITION a", PartitionChange::Truncated(names("a"))),
        (
            "REORGANIZE PARTITION a, b, c INTO (PARTITION d VALUES LESS THAN (9))",
            PartitionChange::Reorganized(names("a b c")),
        ),
        ("ADD c INT PARTITION BY HASH (id)", PartitionChange::Unknown),
        ("ANALYZE PARTITION a, b", PartitionChange::None),
    ] {
        let effects = of(&format!("ALTER TABLE t {clauses}"));
        assert!(matches!(&effects[..], [Effect::Alter(_, alteration)] if alteration.partitions == change), "{clauses}");
    }
    assert_eq!(of("ALTER TABLE t TRUNCATE PARTITION ALL"), [Effect::Truncate(t("t"))]);
}

#[test]
fn strings_end_where_the_session_ended_them() {
    let sql = r"ALTER TABLE t COMMENT 'a\', ADD c INT DEFAULT 1 -- '";
    assert_eq!(touched(&of(sql)), (false, false));
    assert_eq!(touched(&under(SqlMode::NO_BACKSLASH_ESCAPES, sql)), (true, true));
}

#[test]
fn a_statement_that_is_not_understood_touches_every_table_that_it_may_name() {
    for sql in ["ALTER SOMEHOW TABLE t FORCE", "FLASHBACK o.u, d.t", "TRUNCATE \"t\"", "TRUNCATE 'x /* t"] {
        assert_eq!(touched(&of(sql)), (true, true), "{sql}");
    }
    assert_eq!(touched(&of("REPAIR TABLE t")), (false, true));
    assert!(!of("UPDATE t SET n = 1").iter().any(Effect::repartitions));
    let temporary = StatementContext { database: "d", uses_temporary_tables: true, ..StatementContext::default() };
    assert_eq!(touched(&effects("TRUNCATE t", &temporary)), (true, true));
}

#[test]
fn statements_about_other_things_have_no_effect() {
    for sql in [
        "ALTER USER u IDENTIFIED BY 'x' RETAIN CURRENT PASSWORD",
        "DROP /*!40005 TEMPORARY */ TABLE t",
        "CREATE DEFINER=`a`@`%` PROCEDURE p() TRUNCATE t",
        "GRANT SELECT ON d.t TO u",
        "'",
        "",
    ] {
        assert_eq!(of(sql), [], "{sql}");
    }
}

#[test]
fn mariadbs_own_statements_are_understood() {
    let dropped = |table| Effect::Drop { table: t(table), renamed_to: None };
    for (sql, expected) in [
        ("CREATE OR REPLACE TABLE t (a INT)", vec![dropped("t"), Effect::Create(t("t"))]),
        ("CREATE OR REPLACE DATABASE o", vec![Effect::DropDatabase("o".into())]),
        ("CREATE OR REPLACE DEFINER=`a`@`%` TRIGGER g BEFORE INSERT ON t FOR EACH ROW DO 1", vec![Effect::DropTrigger]),
        ("SET STATEMENT lock_wait_timeout = 1 FOR TRUNCATE t WAIT 5", vec![Effect::Truncate(t("t"))]),
        ("DROP TABLE IF EXISTS t, u NOWAIT", vec![dropped("t"), dropped("u")]),
        ("RENAME TABLE IF EXISTS t NOWAIT TO u", of("RENAME TABLE t TO u")),
        ("CREATE SEQUENCE t", vec![]),
    ] {
        assert_eq!(of(sql), expected, "{sql}");
    }
    for (sql, expected) in [
        ("ALTER ONLINE TABLE IF EXISTS t WAIT 1 ADD COLUMN IF NOT EXISTS c UUID, DROP IF EXISTS e", (true, false)),
        ("ALTER TABLE t DROP INDEX IF EXISTS i, ALTER INDEX j IGNORED, PAGE_COMPRESSED = 1", (false, false)),
        ("ALTER IGNORE TABLE t ADD UNIQUE (a)", (false, true)),
        ("ALTER TABLE t ADD SYSTEM VERSIONING", (true, true)),
        ("ALTER TABLE t CONVERT PARTITION p TO TABLE u", (false, true)),
        ("ANALYZE DELETE FROM t", (false, true)),
    ] {
        assert_eq!(touched(&of(sql)), expected, "{sql}");
    }
    assert_eq!(under(SqlMode::MSSQL, "TRUNCATE [a 'b]]]"), [Effect::Truncate(t("a 'b]"))]);
}

#[test]
fn a_clause_that_may_have_done_nothing_is_no_edit_for_a_store() {
    let edits = |clause: &str| match &under(SqlMode::EMPTY_STRING_IS_NULL, &format!("ALTER TABLE t {clause}"))[..] {
        [Effect::Alter(_, alteration)] if alteration.rewrites_rows => alteration.edits.len(),
        other => panic!("{other:?}"),
    };
    assert_eq!(edits("ADD c INT DEFAULT 1"), 1);
    for clause in [
        "ADD IF NOT EXISTS c INT DEFAULT 1",
        "CHANGE IF EXISTS a b INT",
        "ADD c UUID NOT NULL",
        "ADD c TEXT DEFAULT ''",
    ] {
        assert_eq!(edits(clause), 0, "{clause}");
    }
}

#[test]
fn only_mariadb_runs_its_own_comments() {
    let sql = "ALTER TABLE t FORCE /*M 999999 , ADD a INT DEFAULT 1 */ /*M!100100, DROP b*/";
    let mariadb = StatementContext { database: "d", runs_mariadb_comments: true, ..StatementContext::default() };
    assert_eq!((touched(&of(sql)), touched(&effects(sql, &mariadb))), ((false, false), (true, false)));
}
