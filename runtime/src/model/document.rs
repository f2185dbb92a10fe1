//! The tables from which a document is read: a captured table, its children, and their lookups in the same source.
//!
//! The captured table and each child make a *level*. The image of a level's row is a JSON object that is read by
//! position. It has the columns of the level's definition, and then a member for each of [`Document::members`]:
//!
//! - for a lookup, an object with the columns of its definition, or `null` if no row matches;
//! - for a child, an array of such images in the order of its key, or [`TOO_MANY_ROWS`], or [`TOO_LARGE`].

use super::{definition::Definition, names::TableName};

/// In place of an array with more than its part's `max_rows`.
pub const TOO_MANY_ROWS: &[u8] = b"null";
/// In place of an array that takes its document past [`MAX_CHILDREN_BYTES`].
pub const TOO_LARGE: &[u8] = b"false";
/// The most that the images of one document's children may take up.
pub const MAX_CHILDREN_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The first is the captured table. Each other comes after those that it links to, and a level's lookups come
    /// before its children.
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// As the source spells it.
    pub table: TableName,
    /// With only the columns on which the document depends. A lookup's key is its `match`.
    pub definition: Definition,
    /// The part whose image holds this one's rows.
    pub level: usize,
    /// The part that it links to: its level, or one of that level's lookups.
    pub parent: usize,
    /// The parent's column and this part's, which have the same type and collation.
    pub link: Vec<(String, String)>,
    /// The rest of a `match` on the columns of several parts: a part, its column, and this part's.
    pub other_links: Vec<(usize, String, String)>,
    /// False for a lookup, and for the captured table.
    pub is_child: bool,
    /// The most rows that a child may have for one parent.
    pub max_rows: u32,
    /// The index by which a child's rows are found.
    pub link_index: Option<String>,
}

impl Document {
    /// The lookups and children of a level, each with its index.
    pub fn members(&self, level: usize) -> impl Iterator<Item = (usize, &Part)> + Clone {
        self.parts.iter().enumerate().skip(1).filter(move |(_, part)| part.level == level)
    }

    pub fn has_children(&self) -> bool {
        self.parts.iter().any(|part| part.is_child)
    }
}

impl Part {
    /// One that links to nothing, as the captured table's does.
    pub fn new(table: TableName, definition: Definition) -> Self {
        let (level, parent, link, other_links, is_child, max_rows, link_index) = Default::default();
        Self { table, definition, level, parent, link, other_links, is_child, max_rows, link_index }
    }

    /// Its whole `match`: a part, its column, and this part's.
    pub fn links(&self) -> impl Iterator<Item = (usize, &str, &str)> {
        let others = self.other_links.iter().map(|(part, own, theirs)| (*part, own.as_str(), theirs.as_str()));
        self.link.iter().map(|(own, theirs)| (self.parent, own.as_str(), theirs.as_str())).chain(others)
    }
}
