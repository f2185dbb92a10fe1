//! A change to a table without a key. A new row goes out at once, as the first of its copies. Which copy it really is,
//! and which one a delete removes, only a recount can tell.

use super::Renderer;
use crate::{
    model::TableName,
    mysql::{
        MAX_ROW_BYTES,
        binlog::{
            plan::RowPlan,
            rows::{Operation, RowCursor},
        },
    },
    reader::{publisher::Publisher, status::set_problem, tables::CapturedTable},
    record::{Identity, Reread},
    transform::{Fault, Transform, TransformContext},
};

impl Renderer {
    /// False if the binlog does not have the whole row, without which it can't be named.
    pub(super) fn deliver_keyless(
        &mut self,
        publisher: &mut Publisher,
        transforms: &mut TransformContext,
        table: &mut CapturedTable,
        (transform, identity): (&Transform, &Identity),
        (plan, change, row): (&RowPlan, Operation, &RowCursor<'_>),
    ) -> Result<bool, Fault> {
        if row.image_bytes > MAX_ROW_BYTES
            || self.render_images(plan, change, row).is_err()
            || self.doubted.bear_on([&self.before, &self.after])
        {
            return Ok(false);
        }
        let Self { before, after, shaped, .. } = self;
        let [old, new] = [&*before, &*after].map(|image| (!image.is_empty()).then(|| identity.hash(image)));
        if old == new {
            return Ok(true);
        }
        // Whatever may have to be done again for want of lookup rows comes before all that lasts.
        let mut shape = |image: &mut Vec<u8>, hash, shaped: &mut Vec<u8>| {
            Identity::number(image, hash, 1);
            shaped.clear();
            match transform.apply(transforms, image, shaped) {
                Err(fault @ Fault::Row(_)) => Ok(Err(fault)),
                other => other.map(Ok),
            }
        };
        // No sink ever has a row that is left out by its own values alone.
        let is_final = transform.can_leave_out() && !transform.filters_on_lookups;
        let departure = match old {
            Some(hash) if is_final && matches!(shape(before, hash, shaped)?, Ok(false)) => None,
            other => other,
        };
        let arrival = new.map(|hash| shape(after, hash, shaped).map(|outcome| (hash, outcome))).transpose()?;

        if let Some(hash) = departure {
            table.list_row_change(&identity.describe_change(false, hash, before));
        }
        let Some((hash, outcome)) = arrival.filter(|(_, outcome)| !(is_final && matches!(outcome, Ok(false)))) else {
            return Ok(true);
        };
        table.list_row_change(&identity.describe_change(true, hash, after));
        let key = identity.key(hash, 1);
        let listed = Some(String::from_utf8_lossy(&key)).filter(|key| table.reads.is_listed(key));
        match (outcome, listed) {
            (Ok(true), None) => publisher.write_record(&key, b'c', &[], shaped)?,
            (Ok(true), Some(_)) => {
                publisher.set_reread(Some(Reread::Keys));
                publisher.write_record(&key, b'c', &[], shaped)?;
                publisher.set_reread(None);
                table.window.note(&key, publisher.version());
            }
            (Ok(false), _) => {}
            (Err(_), Some(key)) => table.read_again(key.into_owned()),
            (Err(fault), None) => {
                let problem = fault.into_problem(&TableName::of(&table.state.origin));
                set_problem(&mut table.held_problem, Some(problem));
                table.reads.edit().hold_key(&String::from_utf8_lossy(&key));
            }
        }
        Ok(true)
    }
}
