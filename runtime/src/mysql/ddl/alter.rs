//! What the clauses of an ALTER TABLE do. One that is not read to its end may have done anything.

use super::{
    Effect, Move, SqlMode, Taken, Words,
    new_column::{self, OldRows},
    renames,
};
use crate::model::{Alteration, LoggedEdit, PartitionChange, TableName};

/// Settings that change how a table is stored or altered, and never its rows. The catalog shows a new engine.
const TABLE_OPTIONS: &str = "ALGORITHM|LOCK|AUTO_INCREMENT|AUTOEXTEND_SIZE|AVG_ROW_LENGTH|CHARSET|CHECKSUM|COLLATE|\
    COMMENT|COMPRESSION|DELAY_KEY_WRITE|ENCRYPTION|ENGINE|ENGINE_ATTRIBUTE|KEY_BLOCK_SIZE|MAX_ROWS|MIN_ROWS|PACK_KEYS|\
    ROW_FORMAT|SECONDARY_ENGINE|SECONDARY_ENGINE_ATTRIBUTE|STATS_AUTO_RECALC|STATS_PERSISTENT|STATS_SAMPLE_PAGES|\
    STORAGE|TABLE_CHECKSUM|TABLESPACE|ENCRYPTED|ENCRYPTION_KEY_ID|PAGE_CHECKSUM|PAGE_COMPRESSED|\
    PAGE_COMPRESSION_LEVEL|TRANSACTIONAL";

/// An alteration that changes no column, though it may rebuild the table.
pub(super) fn rebuild(mode: SqlMode) -> Alteration {
    let is_lax = !mode.has(SqlMode::STRICT);
    Alteration { is_lax, resets_odd_dates: is_lax, ..Alteration::default() }
}

#[derive(Default)]
struct Clauses {
    alteration: Alteration,
    new_defaults: Vec<String>,
    new_name: Option<TableName>,
    exchanged: Option<TableName>,
}

/// `words` follow ALTER.
pub(super) fn effects(mut words: Words<'_>) -> Option<Vec<Effect>> {
    let mut read = Clauses { alteration: rebuild(words.context.mode), ..Clauses::default() };
    while !words.eat("TABLE") {
        if words.eat("IGNORE") {
            read.alteration = rebuild(SqlMode::default());
            read.alteration.rewrite("ALTER IGNORE TABLE may have deleted rows");
        } else {
            words.eat("ONLINE").then_some(())?;
        }
    }
    words.eat("IF EXISTS");
    let table = words.table()?;
    words.eat_wait();
    if words.starts_with("CONVERT PARTITION|TABLE") {
        return conversion(table, words, read.alteration);
    }
    // These end the statement with no comma before them. MySQL refuses them if a row would have no partition.
    for ending in ["PARTITION BY", "REMOVE PARTITIONING"] {
        if let Some((before, _)) = words.split_at(ending) {
            (words, read.alteration.partitions) = (before, PartitionChange::Unknown);
        }
    }
    let mut is_in_list = false;
    for clause in words.clauses() {
        if is_in_list && is_list_item(clause) {
            read.note_partition(clause);
        } else {
            read.clause(clause)?;
            is_in_list = clause.starts_with("ORDER BY") || clause.mentions("PARTITION");
        }
    }
    let Clauses { mut alteration, new_defaults, new_name, exchanged } = read;
    alteration.resets_odd_dates &= !words.clauses().any(asks_for_no_copy);
    let Alteration { added, modified, .. } = &alteration;
    if let Some(column) = new_defaults.iter().chain(modified).find(|column| added.contains(column)) {
        alteration.rewrite(format!("ADD COLUMN {column} gives existing rows a value"));
    }
    Some(match (new_name.filter(|to| *to != table), exchanged) {
        (Some(to), _) => renames(vec![Move { from: table, to, alteration, taken: Taken::Table }]),
        (None, Some(other)) => {
            let out = Move { taken: Taken::Partition, ..Move::new(&table, &other) };
            let moves = Effect::Moves(vec![out, Move::new(&other, &table)]);
            vec![moves, Effect::Alter(table, alteration), Effect::Replace(other)]
        }
        (None, None) if words.clauses().any(|clause| clause.starts_with("TRUNCATE PARTITION ALL")) => {
            vec![Effect::Truncate(table)]
        }
        (None, None) => vec![Effect::Alter(table, alteration)],
    })
}

/// MariaDB makes a table of a partition, or the reverse.
fn conversion(table: TableName, mut words: Words<'_>, mut alteration: Alteration) -> Option<Vec<Effect>> {
    alteration.partitions = PartitionChange::Unknown;
    alteration.rewrite("a partition was converted into a table, or from one");
    let (moved, other) = if words.eat("CONVERT TABLE") {
        let other = words.table()?;
        (Move::new(&other, &table), Effect::Drop { table: other, renamed_to: None })
    } else {
        words.eat("CONVERT PARTITION");
        words.name().filter(|_| words.eat("TO TABLE"))?;
        let other = words.table()?;
        (Move { taken: Taken::Partition, ..Move::new(&table, &other) }, Effect::Replace(other))
    };
    Some(vec![Effect::Moves(vec![moved]), Effect::Alter(table, alteration), other])
}

/// The binlog does not say whether a clause with IF EXISTS or IF NOT EXISTS did anything, so no store can repeat it.
fn note_edit(alteration: &mut Alteration, edit: LoggedEdit, is_conditional: bool) {
    if is_conditional { alteration.rewrite(edit.to_string()) } else { alteration.edit(edit) }
}

fn asks_for_no_copy(mut clause: Words<'_>) -> bool {
    let is_algorithm = clause.eat("ALGORITHM");
    clause.eat_symbol('=');
    is_algorithm && clause.eat("INSTANT|INPLACE|NOCOPY")
}

/// A further partition's or column's name.
fn is_list_item(mut words: Words<'_>) -> bool {
    let has_name = words.name().is_some();
    words.eat("ASC|DESC");
    has_name && words.is_empty()
}

impl Clauses {
    /// Adds the name that `words` start with to the statement's partitions.
    fn note_partition(&mut self, mut words: Words<'_>) {
        use PartitionChange::*;
        if let Dropped(names) | Truncated(names) | Reorganized(names) = &mut self.alteration.partitions {
            // No partition has an empty name, so one that can't be read counts as unknown.
            names.push(words.lower_name().unwrap_or_default());
        }
    }

    /// `None` unless it is understood.
    fn clause(&mut self, mut words: Words<'_>) -> Option<()> {
        let alteration = &mut self.alteration;
        if words.starts_with("COALESCE|REBUILD|OPTIMIZE|ANALYZE|CHECK PARTITION") || words.eat("ORDER BY") {
            Some(())
        } else if words.eat("ADD PARTITION") {
            alteration.partitions = PartitionChange::Added;
            Some(())
        } else if words.starts_with("REORGANIZE PARTITION") || words.split_at("INTO").is_some() {
            if words.eat("REORGANIZE PARTITION") {
                alteration.partitions = PartitionChange::Reorganized(Vec::new());
            }
            // New ranges must cover the old ones, but new lists need not, and the rows that they leave out are lost.
            if words.mentions("VALUES IN") {
                alteration.rewrite("REORGANIZE PARTITION may leave rows out of the new lists");
            }
            self.note_partition(words);
            Some(())
        } else if words.eat("DROP PARTITION") {
            words.eat("IF EXISTS");
            alteration.partitions = PartitionChange::Dropped(Vec::new());
            alteration.rewrite("DROP PARTITION removed rows that the sinks can't look up");
            self.note_partition(words);
            Some(())
        } else if words.eat("TRUNCATE PARTITION") {
            alteration.partitions = PartitionChange::Truncated(Vec::new());
            alteration.rewrite("TRUNCATE PARTITION removed rows that the sinks can't look up");
            self.note_partition(words);
            Some(())
        } else if words.eat("EXCHANGE PARTITION") {
            alteration.rewrite("EXCHANGE PARTITION");
            words.name().filter(|_| words.eat("WITH TABLE"))?;
            self.exchanged = Some(words.table()?);
            words.eat("WITH|WITHOUT VALIDATION");
            words.ended(())
        } else if words.eat("REPAIR|IMPORT|DISCARD PARTITION") || words.eat("IMPORT|DISCARD TABLESPACE") {
            alteration.rewrite("a partition or tablespace was repaired, imported or discarded");
            Some(())
        } else if words.eat("ADD") {
            self.add(words)
        } else if words.eat("DROP") {
            self.drop(words)
        } else if words.eat("RENAME") {
            self.rename(words)
        } else if words.starts_with("MODIFY|CHANGE") {
            self.modify(words)
        } else if words.eat("CONVERT TO") {
            (alteration.touches_columns, alteration.needs_comparing, alteration.converts) = (true, true, true);
            Some(())
        } else if words.eat("ALTER") {
            if !words.eat("INDEX|CHECK|CONSTRAINT") {
                words.eat("COLUMN");
                words.eat("IF EXISTS");
                self.new_defaults.push(words.lower_name()?);
            }
            Some(())
        } else {
            table_options(words)
        }
    }

    fn add(&mut self, mut words: Words<'_>) -> Option<()> {
        let alteration = &mut self.alteration;
        // An action on a foreign key may begin here, and a primary key makes its columns NOT NULL.
        alteration.needs_comparing |= words.mentions("REFERENCES");
        words.eat("COLUMN");
        let is_conditional = words.eat("IF NOT EXISTS");
        for mut item in words.eat_group().unwrap_or(words).clauses() {
            if item.starts_with("INDEX|KEY|UNIQUE|FULLTEXT|SPATIAL|CONSTRAINT|FOREIGN|CHECK|PRIMARY") {
                alteration.touches_columns |= item.mentions("PRIMARY");
            } else {
                alteration.touches_columns = true;
                let column = item.lower_name()?;
                match new_column::old_rows(item) {
                    Some(OldRows::Null) => {}
                    Some(OldRows::Constant(value)) => note_edit(
                        alteration,
                        LoggedEdit::Add { column: column.clone(), value: Some(value) },
                        is_conditional,
                    ),
                    None => alteration.rewrite(format!("ADD COLUMN {column} gives existing rows a value")),
                }
                alteration.added.push(column);
            }
        }
        Some(())
    }

    fn drop(&mut self, mut words: Words<'_>) -> Option<()> {
        let alteration = &mut self.alteration;
        if words.eat("PRIMARY KEY") {
            alteration.touches_columns = true;
            alteration.dropped_indexes.push("primary".into());
        } else if words.eat("INDEX|KEY|CHECK") {
            words.eat("IF EXISTS");
            alteration.dropped_indexes.push(words.lower_name()?);
        } else if words.eat("FOREIGN KEY") || words.eat("CONSTRAINT") {
            words.eat("IF EXISTS");
            // Until here its cascades still count, though the catalog no longer has them.
            alteration.touches_columns = true;
            alteration.dropped_indexes.push(words.lower_name()?);
        } else {
            words.eat("COLUMN");
            words.eat("IF EXISTS");
            alteration.touches_columns = true;
            alteration.dropped.push(words.lower_name()?);
            words.eat("RESTRICT|CASCADE");
        }
        words.ended(())
    }

    fn rename(&mut self, mut words: Words<'_>) -> Option<()> {
        if words.eat("INDEX|KEY") {
            return Some(());
        }
        if words.eat("COLUMN") {
            let is_conditional = words.eat("IF EXISTS");
            let from = words.lower_name().filter(|_| words.eat("TO"))?;
            let to = words.lower_name()?;
            note_edit(&mut self.alteration, LoggedEdit::Rename { from: from.clone(), to: to.clone() }, is_conditional);
            self.alteration.renamed.push((from, to));
            self.alteration.touches_columns = true;
        } else {
            let _ = words.eat("TO|AS") || words.eat_symbol('=');
            self.new_name = Some(words.table()?);
        }
        words.ended(())
    }

    /// The rest of the clause needs no reading: the catalog shows what it did, a new letter case included.
    fn modify(&mut self, mut words: Words<'_>) -> Option<()> {
        let (alteration, is_change) = (&mut self.alteration, !words.eat("MODIFY") && words.eat("CHANGE"));
        words.eat("COLUMN");
        let is_conditional = words.eat("IF EXISTS");
        let from = words.lower_name()?;
        let to = if is_change { words.lower_name()? } else { from.clone() };
        (alteration.touches_columns, alteration.needs_comparing) = (true, true);
        if from != to {
            note_edit(alteration, LoggedEdit::Rename { from: from.clone(), to: to.clone() }, is_conditional);
            alteration.renamed.push((from, to.clone()));
        }
        alteration.modified.push(to);
        Some(())
    }
}

fn table_options(mut words: Words<'_>) -> Option<()> {
    while !words.is_empty() {
        words.eat("DEFAULT");
        let is_known = words.eat("FORCE|SECONDARY_LOAD|SECONDARY_UNLOAD")
            || words.eat("ENABLE|DISABLE KEYS")
            || words.eat("WITH|WITHOUT VALIDATION")
            || ((words.eat(TABLE_OPTIONS) || words.eat("CHARACTER|CHAR SET")) && words.eat_value());
        is_known.then_some(())?;
    }
    Some(())
}
