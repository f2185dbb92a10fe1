//! How an entry is stored.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use syncline_crds::report::{Problem, Reason};

/// The highest format that this release reads. It reads every earlier one too.
pub const FORMAT: u32 = 2;

#[cfg(test)]
thread_local! {
    pub static ENTRIES_DECODED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

pub trait Entry: Serialize + DeserializeOwned {
    const KIND: &'static str;

    /// Unique among the entries of this kind.
    fn id(&self) -> String;

    /// The lowest format that holds this entry, so that a pipeline which uses nothing newer can go back a release.
    fn format(&self) -> u32 {
        1
    }
}

/// One record for the state topic. No value means that the entry is removed.
#[derive(Clone, Debug, PartialEq)]
pub struct StateUpdate {
    pub key: String,
    pub value: Option<Vec<u8>>,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    entry: T,
}

impl StateUpdate {
    pub fn put<T: Entry>(entry: &T) -> Self {
        let value =
            serde_json::to_vec(&Versioned { format: entry.format(), entry }).expect("entries have only text keys");
        Self { key: key_of::<T>(&entry.id()), value: Some(value) }
    }

    pub fn remove<T: Entry>(id: &str) -> Self {
        Self { key: key_of::<T>(id), value: None }
    }

    pub fn is<T: Entry>(&self) -> bool {
        self.key.split('/').next() == Some(T::KIND)
    }
}

pub(super) fn key_of<T: Entry>(id: &str) -> String {
    format!("{}/{id}", T::KIND)
}

pub fn decode<T: Entry>(key: &str, value: &[u8]) -> Result<T, Problem> {
    #[cfg(test)]
    ENTRIES_DECODED.set(ENTRIES_DECODED.get() + 1);
    // The parser's own message could quote a row's key.
    let damaged = |_| {
        let message =
            format!("entry {key} of the state topic is damaged: delete that topic to start over with a re-copy");
        Problem::new(Reason::StateUnreadable, message)
    };
    let Versioned::<&serde_json::value::RawValue> { format, entry } = serde_json::from_slice(value).map_err(damaged)?;
    if format > FORMAT {
        let message =
            format!("the state topic has format {format}, and this release reads up to {FORMAT}: upgrade Syncline");
        return Err(Problem::new(Reason::StateTooNew, message));
    }
    serde_json::from_str(entry.get()).map_err(damaged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Owner;

    #[test]
    fn an_entry_of_a_later_format_is_refused_rather_than_misread() {
        let value = br#"{"format":3,"entry":{"pipeline":"a/b"}}"#;
        assert_eq!(decode::<Owner>("owner/a/b", value).unwrap_err().reason, Reason::StateTooNew);
    }
}
