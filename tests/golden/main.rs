//! Holds today's code to what the last release stored and sent.
//!
//! `scenario/` is the input, and `cb291c7/` is what that release made of it. Neither folder is ever edited: a test that
//! fails here means that an upgrade would misread a running pipeline. Additions pass, such as a new member of a state
//! entry or a further request, and `differences/` says where a request has changed on purpose. The tests use only the
//! binary, so they do not depend on how the code is laid out.

mod differences;
mod files;
mod includes;
mod requests;
mod resume;
mod stage;
mod tap;
mod topics;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use syncline_tests::binary;

use self::{
    differences::Difference,
    files::Recording,
    includes::includes,
    resume::{ensure_asked, resume},
    stage::{Stage, UNFINISHED},
    topics::{Entry, Message},
};

#[test]
fn a_reader_writes_the_records_and_the_state_that_the_release_wrote() -> Result<()> {
    let stage = Stage::new()?;
    stage.run_reader(&binary("syncline")?)?;
    let released = Recording::load(&stage)?;
    let [records, expected] = [&stage.topics.records()?, &released.records].map(|records| comparable(records));
    for (record, expected) in records.iter().zip(&expected) {
        assert_eq!(record, expected);
    }
    assert_eq!(records.len(), expected.len());
    ensure_written(&released.reader_state, &stage.topics.live_state()?)
}

#[test]
fn loaders_send_the_requests_and_ask_for_the_approvals_that_the_release_did() -> Result<()> {
    let stage = Stage::new()?;
    let released = Recording::load(&stage)?;
    // Loaders wait for this claim, which an upgraded reader adds.
    let home = r#"{"format":1,"entry":{"cluster":null,"process":null,"claim":"upgraded"}}"#;
    let home = Entry { key: "home//".into(), value: Some(home.into()) };
    stage.topics.restore(&released.records, &[released.reader_state, vec![home]].concat())?;
    let expected = released.requests.iter().map(|(sink, requests)| {
        Ok((sink, differences::apply(&differences::of_sink(sink)?, requests).with_context(|| format!("sink {sink}"))?))
    });
    let expected = expected.collect::<Result<Vec<_>>>()?;
    // Some requests follow the last barrier, such as those that end an index's first fill.
    let approvals = stage.run_loaders(&binary("syncline")?, || {
        for (sink, expected) in &expected {
            requests::ensure_sent(expected, &stage.sent(sink))?;
        }
        ensure_written(&released.loader_state, &stage.topics.state_log()?)
    })?;
    ensure_asked(&released.approvals, &approvals)
}

#[test]
fn the_comparisons_pass_an_addition_and_fail_a_changed_byte() {
    let entry = |value: &str| [Entry { key: "epoch/a".into(), value: Some(value.into()) }];
    let request = |value: &str| [format!("PUT /a HTTP/1.1\r\n\r\n{value}").into_bytes()];
    let released = r#"{"digest":"ab12","key":["id"]}"#;
    for (written, passes) in [
        (r#"{"digest":"ab12","new":1,"key":["id"]}"#, true),
        (r#"{"digest":"ab13","key":["id"]}"#, false),
        (r#"{"digest":"ab12","keys":["id"]}"#, false),
        (r#"{"digest":"ab12","key":[]}"#, false),
    ] {
        assert_eq!(ensure_written(&entry(released), &entry(written)).is_ok(), passes, "{written}");
        assert_eq!(requests::ensure_sent(&request(released), &request(written)).is_ok(), passes, "{written}");
    }
}

#[test]
fn a_stated_difference_cannot_reach_the_rows_or_outlive_its_requests() -> Result<()> {
    let load =
        |mode: &str| format!("PUT /api/d/t/_stream_load HTTP/1.1\r\nmode: {mode}\r\n\r\n{{\"n\":7}}\n").into_bytes();
    let released = [load("7"), b"PUT /t HTTP/1.1\r\n\r\n".into(), b"*2\r\nEVALSHA\r\nkey:7\r\n".into()];
    let apply = |fields: &str| {
        let difference: Difference = serde_saphyr::from_str(&format!("{{why: It is a test., {fields}}}"))?;
        differences::apply(&[difference], &released)
    };
    assert_eq!(apply("requests: _stream_load, was: '7', now: '8'")?[0], load("8"));
    assert_eq!(apply("requests: 'PUT /t '")?.len(), 2);
    for (fields, reason) in [
        ("requests: _stream_load", "carries rows"),
        ("requests: _stream_load, was: '\"n\":7', now: ''", "changes no request"),
        ("requests: EVALSHA, was: 'key:7', now: 'key:8'", "changes no request"),
        ("requests: /_gone", "changes no request"),
    ] {
        let refusal = apply(fields).expect_err(fields).to_string();
        assert!(refusal.contains(reason), "{fields}: {refusal}");
    }
    Ok(())
}

#[test]
fn a_pipeline_resumes_from_the_topics_and_targets_that_the_release_left() -> Result<()> {
    let stage = Stage::new()?;
    let released = Recording::load(&stage)?;
    stage.run_script("changes.sql")?;
    stage.topics.restore(&released.records, &[released.reader_state, released.loader_state].concat())?;
    // The Redis sinks share a server, so one may have called a script that the other loaded.
    for script in released.requests.values().flatten().filter(|request| requests::loads_a_script(request)) {
        stage.taps["redis"].replay(script)?;
    }
    for (sink, tap) in &stage.taps {
        stage.topics.commit(sink, &released.offsets[sink])?;
        released.requests[sink].iter().try_for_each(|request| tap.replay(request))?;
    }
    resume(&stage, &released.approvals)
}

/// By key and in order, and without the table whose progress depends on timing.
fn comparable(records: &[Message]) -> Vec<Message> {
    let timeless = |record: &Message| Message { offset: 0, value: without_times(&record.value), ..record.clone() };
    let mut records: Vec<_> = records.iter().filter(|record| !record.key.contains(UNFINISHED)).map(timeless).collect();
    records.sort_by(|left, right| left.key.cmp(&right.key));
    records
}

/// Fails unless each released entry was written again, with at least the members that it had.
fn ensure_written(released: &[Entry], written: &[Entry]) -> Result<()> {
    /// The values of these depend on when commits fell, and on when a loader met a barrier.
    const TIMED: [&str; 5] = ["floor", "offsets", "rows", "file", "fileCreated"];
    let comparable = |entry: &Entry| -> Result<Value> {
        let value: Value = serde_json::from_str(&without_times(entry.value.as_deref().unwrap_or("null")))?;
        Ok(serde_json::json!([without_times(&entry.key), value]))
    };
    let written = written.iter().map(comparable).collect::<Result<Vec<_>>>()?;
    // These have random ids, or depend on timing. The runtime's unit tests hold them to `entries.jsonl`.
    let is_repeatable = |entry: &&Entry| ["work/", "owed/", "wanted/"].iter().all(|kind| !entry.key.starts_with(kind));
    for entry in released.iter().filter(is_repeatable) {
        let expected = comparable(entry)?;
        let namesakes: Vec<_> = written.iter().filter(|other| other[0] == expected[0]).collect();
        let shown: Vec<_> = namesakes.iter().map(ToString::to_string).collect();
        ensure!(
            namesakes.iter().any(|other| includes(other, &expected, &TIMED)),
            "the release wrote\n{expected}\nand this build wrote\n{}",
            shown.join("\n")
        );
    }
    Ok(())
}

/// Times in milliseconds become 13, and versions, which are in microseconds, 16.
fn without_times(text: &str) -> String {
    let runs = text.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    let timeless = |run: &[u8]| match run.len() {
        digits @ (13 | 16) if run[0].is_ascii_digit() => digits.to_string(),
        _ => String::from_utf8_lossy(run).into_owned(),
    };
    runs.map(timeless).collect()
}
