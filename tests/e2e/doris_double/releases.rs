//! What differs between releases.

use std::io::Write;

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use mysql::prelude::Queryable;
use serde_json::{Value, json};
use syncline_tests::{DorisRelease as Release, *};

use super::{Target, double_of, lines, row};

#[test]
fn each_server_names_itself_in_its_own_way() -> Result<()> {
    for (doris, start, end) in [
        (&*double_of(Release::V2_0)?, "Doris version doris-2.0.15-", ""),
        (&*double_of(Release::STARROCKS)?, "3.3.5-", ""),
        (Doris::shared_as("4.0-decoupled")?, "doris version doris-4.0.2-", " (Cloud Mode)"),
    ] {
        let comment: String = doris.connect()?.query_first("SELECT @@version_comment")?.context("no row")?;
        assert!(comment.starts_with(start) && comment.ends_with(end), "{comment}");
    }
    Ok(())
}

#[test]
fn json_may_be_compressed_from_3_0_5() -> Result<()> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&lines(&[row(1, 1, "a")]))?;
    let body = gzip.finish()?;
    for (release, loaded) in [(Release::V2_1, 0), (Release::V3_0, 0), (Release::new(3, 0, 5), 1)] {
        let double = double_of(release)?;
        let reply: Value = Target::create(&double)?.send(&[("compress_type", "gz")], body.clone())?.json()?;
        assert_eq!(reply["NumberLoadedRows"], loaded, "{release:?}: {reply}");
    }
    Ok(())
}

#[test]
fn a_strict_partial_update_adds_a_key_only_from_3_1() -> Result<()> {
    for (release, behaviour, status) in
        [(Release::V3_0, "APPEND", "Fail"), (Release::V3_1, "APPEND", "Success"), (Release::V3_1, "ERROR", "Fail")]
    {
        let double = double_of(release)?;
        let headers =
            [("partial_columns", "true"), ("columns", "id,version"), ("partial_update_new_key_behavior", behaviour)];
        assert_eq!(Target::create(&double)?.load(&headers, &[row(1, 1, "a")])?["Status"], status, "{release:?}");
    }
    Ok(())
}

#[test]
fn before_4_0_only_the_error_log_names_a_bad_column() -> Result<()> {
    for (release, is_quoted) in [(Release::V3_1, false), (Release::V4_0, true)] {
        let double = double_of(release)?;
        let reply = Target::create(&double)?.load(&[], &[row(1, 1, "too long")])?;
        assert_eq!(reply["FirstErrorMsg"].to_string().contains("column_name[name]"), is_quoted, "{reply}");
        let log = double.http.get(reply["ErrorURL"].as_str().context("no URL")?).send()?.text()?;
        assert!(log.starts_with("Reason: column_name[name], "), "{log}");
    }
    Ok(())
}

#[test]
fn floats_lose_digits_in_print_from_4_0_until_4_1_4() -> Result<()> {
    let (exact, rounded) = (["16777216", "246.91200256347656"], ["1.677722e+07", "246.9120025634766"]);
    for (release, expected) in [(Release::V3_1, exact), (Release::new(4, 1, 3), rounded), (Release::V4_1, exact)] {
        let double = double_of(release)?;
        let target = Target::create(&double)?;
        target
            .sql("ALTER TABLE {t} ADD COLUMN f FLOAT")
            .and_then(|_| target.sql("ALTER TABLE {t} ADD COLUMN d DOUBLE"))?;
        target
            .load(&[("columns", "id,version,f,d")], &[json!({"id": 1, "version": 1, "f": exact[0], "d": exact[1]})])?;
        let printed: Option<(String, String)> =
            double.connect()?.query_first(format!("SELECT f, d FROM {}.t", target.database))?;
        assert_eq!(printed, Some(expected.map(String::from).into()), "{release:?}");
    }
    Ok(())
}

#[test]
fn only_4_1_has_a_group_commit_mode_for_a_table() -> Result<()> {
    let double = double_of(Release::V4_0)?;
    Target::create(&double)?.refuses("ALTER TABLE {t} SET ('group_commit_mode' = 'async_mode')", "Unknown properties");
    Ok(())
}
