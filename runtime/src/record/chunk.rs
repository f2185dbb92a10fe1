//! The rows that one SELECT gave.

use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

use super::render::RowFormat;

/// Rendered rows, in one buffer.
#[derive(Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    /// For each row, where its key ends and where its image does.
    ends: Vec<(usize, usize)>,
    /// If it has a large row: no other is read until this is dropped.
    pub turn: Option<OwnedSemaphorePermit>,
    /// How long MySQL was at it, if it may have scanned the table for them.
    pub scan_took: Option<Duration>,
}

impl Chunk {
    /// What a chunk should take up. One that turns out twice as large is given up, and read again in smaller pieces.
    pub const BYTES: usize = 4 << 20;

    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub fn push(&mut self, key: &[u8], image: &[u8]) {
        self.bytes.extend_from_slice(key);
        let key_end = self.bytes.len();
        self.bytes.extend_from_slice(image);
        self.ends.push((key_end, self.bytes.len()));
    }

    /// Adds a row in place. `value` appends the value of the column at an index. After a failure, drop the chunk.
    pub fn render<E>(
        &mut self,
        format: &RowFormat,
        value: impl Fn(&mut Vec<u8>, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        format.key(&mut self.bytes, &value)?;
        let key_end = self.bytes.len();
        format.row(&mut self.bytes, &value)?;
        self.ends.push((key_end, self.bytes.len()));
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= Self::BYTES
    }

    pub fn is_overfull(&self) -> bool {
        self.bytes.len() > 2 * Self::BYTES
    }

    /// Each row's key and image.
    pub fn rows(&self) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        let starts = [0].into_iter().chain(self.ends.iter().map(|(_, end)| *end));
        starts.zip(&self.ends).map(|(start, &(middle, end))| (&self.bytes[start..middle], &self.bytes[middle..end]))
    }

    pub fn row_bytes(&self) -> Option<u64> {
        self.bytes.len().checked_div(self.ends.len()).map(|bytes| bytes as u64)
    }

    /// How many rows of this size a chunk should have.
    pub fn rows_that_fit(row_bytes: u64, most: u32) -> u64 {
        (Self::BYTES as u64 / row_bytes.max(1)).clamp(1, most.max(1).into())
    }
}
