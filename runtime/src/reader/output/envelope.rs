//! Writes a record's value around row images that are already JSON.

use crate::{log::record::Reread, schema::Origin, source::render};

/// The parts of the envelope that are the same for a run of one table's records.
#[derive(Default)]
pub struct Envelope {
    /// From after the images up to the operation.
    source: Vec<u8>,
    /// From after the operation up to the version.
    stamp: Vec<u8>,
    closing: Vec<u8>,
}

/// Where and when a run of records comes from.
pub struct Provenance<'a> {
    pub origin: &'a Origin,
    pub epoch: u64,
    pub source_millis: u64,
    pub now_millis: u64,
    /// Further members of `source`, each after a comma.
    pub position: &'a [u8],
    /// Empty means all.
    pub sinks: &'a [String],
    pub reread: Option<Reread>,
}

impl Envelope {
    pub fn prepare(&mut self, from: &Provenance<'_>) {
        let Self { source, stamp, closing } = self;
        [&mut *source, &mut *stamp, &mut *closing].into_iter().for_each(Vec::clear);
        let Origin { source: name, database, table } = from.origin;
        for (label, value) in [(r#","source":{"name":"#, name), (r#","db":"#, database), (r#","table":"#, table)] {
            source.extend_from_slice(label.as_bytes());
            render::text(source, value);
        }
        source.extend_from_slice(br#","ts_ms":"#);
        render::integer(source, from.source_millis);
        source.extend_from_slice(from.position);
        source.extend_from_slice(br#"},"op":""#);

        stamp.extend_from_slice(br#"","ts_ms":"#);
        render::integer(stamp, from.now_millis);
        stamp.extend_from_slice(br#","syncline":{"version":"#);

        closing.extend_from_slice(br#","epoch":"#);
        render::integer(closing, from.epoch);
        if !from.sinks.is_empty() {
            closing.extend_from_slice(br#","sinks":"#);
            closing.extend_from_slice(serde_json::json!(from.sinks).to_string().as_bytes());
        }
        if let Some(reread) = from.reread {
            closing.extend_from_slice(format!(r#","reread":{}"#, serde_json::json!(reread)).as_bytes());
        }
        closing.extend_from_slice(b"}}");
    }

    /// At least what [`Self::write`] adds to the images.
    pub fn most_bytes(&self) -> usize {
        const LABELS_AND_VERSION: usize = 48;
        self.source.len() + self.stamp.len() + self.closing.len() + LABELS_AND_VERSION
    }

    /// Appends the value. An empty image is written as null.
    pub fn write(&self, out: &mut Vec<u8>, op: u8, before: &[u8], after: &[u8], version: u64) {
        for (label, image) in [(&br#"{"before":"#[..], before), (br#","after":"#, after)] {
            out.extend_from_slice(label);
            out.extend_from_slice(if image.is_empty() { b"null" } else { image });
        }
        out.extend_from_slice(&self.source);
        out.push(op);
        out.extend_from_slice(&self.stamp);
        render::integer(out, version);
        out.extend_from_slice(&self.closing);
    }
}
