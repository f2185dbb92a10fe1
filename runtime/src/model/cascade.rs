//! How the rows that a cascade has reached are looked for, and how often.
//!
//! MySQL matches text under a collation, which no sink has. But in the common ones, two texts of printable ASCII are equal
//! only if they differ in no more than case and trailing spaces. So a parent's value reaches at most the rows whose text
//! folds to the same number, and those whose text is not such ASCII.

use std::time::Duration;

/// No column has such a name, so a release that does not know it copies the table.
const FOLDED: &str = "_syncline_folded:";
const RESTS_PER_RUN: u32 = 19;
const LONGEST_REST: Duration = Duration::from_hours(4);

/// What stands in place of a text column's name where its values are given by [`fold`].
pub fn folded_name(column: &str) -> String {
    format!("{FOLDED}{column}")
}

/// The column, and whether its values are folded.
pub fn unfolded_name(name: &str) -> (&str, bool) {
    name.strip_prefix(FOLDED).map_or((name, false), |column| (column, true))
}

/// SQL's `CRC32(lower(rtrim(text)))`, or `None` if the text is not printable ASCII.
pub fn fold(text: &[u8]) -> Option<u32> {
    let is_plain = text.iter().all(|byte| (b' '..=b'~').contains(byte));
    is_plain.then(|| crc32fast::hash(&text.trim_ascii_end().to_ascii_lowercase()))
}

/// A language's own collation may take two letters for one, such as `v` and `w`.
pub fn can_fold(collation: &str) -> bool {
    let (charset, rules) = collation.split_once('_').unwrap_or_default();
    let common = [
        "bin",
        "general_ci",
        "unicode_ci",
        "unicode_520_ci",
        "0900_ai_ci",
        "0900_as_ci",
        "0900_as_cs",
        "0900_bin",
        "uca1400_ai_ci",
    ];
    collation == "latin1_swedish_ci"
        || (["utf8mb4", "utf8mb3", "utf8", "ascii", "latin1"].contains(&charset) && common.contains(&rules))
}

/// After a scan or a copy that took this long, cascades gather for the next one. So they take a twentieth of the time.
pub fn rest_after_cascade(took: Duration) -> Duration {
    (took * RESTS_PER_RUN).min(LONGEST_REST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_text_under_a_common_collation_is_folded() {
        // The check value of CRC-32.
        assert_eq!(fold(b"123456789  "), Some(0xcbf4_3926));
        assert!(fold(b"aB") == fold(b"Ab ") && fold(b" ab") != fold(b"ab"));
        assert_eq!([fold("é".as_bytes()), fold(b"a\x01")], [None, None]);
        assert!(["utf8mb4_0900_ai_ci", "latin1_swedish_ci", "ascii_bin"].into_iter().all(can_fold));
        assert!(!["utf8mb4_roman_ci", "utf8mb4_swedish_ci", "utf16_general_ci", "binary"].into_iter().any(can_fold));
    }
}
