//! What `syncline check` has found about one subject.

use std::io::{self, Write};

use syncline_crds::report::Problem;

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    /// Worth knowing, and no reason to fail.
    pub notes: Vec<String>,
}

impl Findings {
    /// A failure of `check` is the last of its problems.
    pub fn of(check: impl FnOnce(&mut Self) -> Result<(), Problem>) -> Self {
        let mut findings = Self::default();
        let failure = check(&mut findings).err();
        findings.problems.extend(failure);
        findings
    }

    /// Gives the number of problems.
    pub fn print(&self, subject: &str) -> usize {
        print_line(&format!("{} {subject}", if self.problems.is_empty() { "ok  " } else { "FAIL" }));
        self.problems.iter().for_each(|problem| print_line(&format!("       {problem}")));
        self.notes.iter().for_each(|note| print_line(&format!("       note: {note}")));
        self.problems.len()
    }
}

/// A closed pipe must not end a check that has a scratch target to drop.
pub fn print_line(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}
