//! The requests that change a store, as bytes on the wire, and how two runs' are compared.

use std::io::{self, BufRead};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use syncline_tests::inflated;

/// Reads the next request in HTTP, in Redis's protocol or in Thrift's. It is empty at the connection's end.
pub fn read(input: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut request = Vec::new();
    match input.fill_buf()? {
        [] => {}
        // A Thrift call has no length, but it is small, and sent in one piece.
        call @ [0x80, ..] => {
            request.extend(call);
            input.consume(request.len());
        }
        [b'*', ..] => {
            for _ in 0..read_line(input, &mut request)?[1..].parse()? {
                let length: u64 = read_line(input, &mut request)?[1..].parse()?;
                io::copy(&mut io::Read::take(&mut *input, length + 2), &mut request)?;
            }
        }
        _ => {
            let mut length = 0;
            loop {
                match read_line(input, &mut request)?.split_once(": ") {
                    Some(("content-length", value)) => length = value.parse()?,
                    _ if request.ends_with(b"\r\n\r\n") => break,
                    _ => {}
                }
            }
            io::copy(&mut io::Read::take(input, length), &mut request)?;
        }
    }
    Ok(request)
}

fn read_line(input: &mut impl BufRead, request: &mut Vec<u8>) -> Result<String> {
    let mut line = String::new();
    ensure!(input.read_line(&mut line)? > 0, "the request was cut short");
    request.extend(line.as_bytes());
    Ok(line.trim_end().to_owned())
}

pub fn mentions(request: &[u8], text: &str) -> bool {
    memchr::memmem::find(request, text.as_bytes()).is_some()
}

pub fn loads_a_script(request: &[u8]) -> bool {
    mentions(request, "\r\nSCRIPT\r\n")
}

/// Questions are left out, because they leave nothing behind.
pub fn changes_the_store(request: &[u8]) -> bool {
    const DORIS: [&str; 4] = ["/_stream_load ", r#""stmt":"CREATE"#, r#""stmt":"ALTER"#, r#""stmt":"DELETE"#];
    const ELASTICSEARCH: [&str; 4] = ["/_bulk", "/_aliases", "/_refresh", "/_delete_by_query"];
    const REDIS: [&str; 3] = ["\r\nSET\r\n", "\r\nSCRIPT\r\n", "\r\nsyncline:deleted:"];
    const CLICKHOUSE: [&str; 5] =
        ["query=INSERT", "\r\n\r\nINSERT", "\r\n\r\nCREATE", "\r\n\r\nALTER", "\r\n\r\nDELETE"];
    const HBASE: [&str; 4] = ["createNamespace", "createTable", "putMultiple", "deleteMultiple"];
    let signs = [&DORIS[..], &ELASTICSEARCH, &REDIS, &CLICKHOUSE, &HBASE].concat();
    request.starts_with(b"PUT ") || signs.iter().any(|sign| mentions(request, sign))
}

fn start_of_body(request: &[u8]) -> Option<usize> {
    let is_http = [&b"PUT "[..], b"POST "].iter().any(|method| request.starts_with(method));
    memchr::memmem::find(request, b"\r\n\r\n").filter(|_| is_http).map(|end| end + 4)
}

/// Where the rows begin, in a request that carries any.
pub fn start_of_rows(request: &[u8]) -> Option<usize> {
    let mentions_any = |signs: [&str; 3]| signs.iter().any(|sign| mentions(request, sign));
    if mentions_any(["\r\nEVALSHA\r\n", "putMultiple", "deleteMultiple"]) {
        return Some(0);
    }
    start_of_body(request).filter(|_| mentions_any(["/_stream_load ", "/_bulk", "query=INSERT"]))
}

/// What a request says, however it travels: a body is inflated, and a statement for Doris is only its text.
pub fn content(request: &[u8]) -> Result<Vec<u8>> {
    let (head, body) = request.split_at(start_of_body(request).unwrap_or(request.len()));
    if head.starts_with(b"POST /api/query/") {
        return Ok(serde_json::from_slice::<Value>(body)?["stmt"].as_str().context("there is no statement")?.into());
    }
    Ok([head, &inflated(body)?].concat())
}

/// Fails unless each released request was sent again. It may have gained headers, members or arguments.
pub fn ensure_sent(released: &[Vec<u8>], sent: &[Vec<u8>]) -> Result<()> {
    let sent = sent.iter().map(|request| content(request)).collect::<Result<Vec<_>>>()?;
    let sent: Vec<_> = sent.iter().map(|request| (words(request), request)).collect();
    // A Redis script is loaded by the build that calls it, so only its arguments must stay.
    // Which indices are refreshed depends on timing.
    let is_pinned = |request: &&Vec<u8>| !loads_a_script(request) && !mentions(request, "/_refresh ");
    for request in released.iter().filter(is_pinned) {
        let expected = words(request);
        let words_found = |words: &[&[u8]]| {
            let mut rest = words.iter();
            expected.iter().take_while(|word| rest.any(|other| other == *word)).count()
        };
        let (words, closest) = sent.iter().max_by_key(|(words, _)| words_found(words)).context("nothing was sent")?;
        ensure!(
            words_found(words) == expected.len(),
            "the release sent\n{}\nand the closest request of this build is\n{}",
            request.escape_ascii(),
            closest.escape_ascii()
        );
    }
    Ok(())
}

/// Without lengths, addresses, labels and a script's hash. A JSON member's name and value are one word.
fn words(request: &[u8]) -> Vec<&[u8]> {
    const VARYING: [&str; 5] = ["host: ", "content-length: ", "label: ", "*", "$"];
    let is_hash = |line: &[u8]| line.len() == 41 && line[..40].iter().all(u8::is_ascii_hexdigit);
    let lines = request.split(|byte| *byte == b'\n');
    let lines = lines.filter(|line| !is_hash(line) && !VARYING.iter().any(|start| line.starts_with(start.as_bytes())));
    lines.flat_map(|line| line.split(|byte| b"\r ,{}()[]?&".contains(byte))).filter(|word| !word.is_empty()).collect()
}

/// The reverse of `escape_ascii`.
pub fn unescape(line: &str) -> Result<Vec<u8>> {
    let (mut rest, mut bytes) = (line.as_bytes(), Vec::new());
    loop {
        let (byte, after) = match rest {
            [] => return Ok(bytes),
            [b'\\', b'x', high, low, after @ ..] => (hex::decode([*high, *low])?[0], after),
            [b'\\', b'n', after @ ..] => (b'\n', after),
            [b'\\', b'r', after @ ..] => (b'\r', after),
            [b'\\', b't', after @ ..] => (b'\t', after),
            [b'\\', byte, after @ ..] | [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}
