//! What one target makes of one function.

use kernpak_package::Kernel;
use kernpak_package::plan::{Coverage, Lack};

use crate::text;

pub fn lines(function: &Kernel, coverage: &Coverage) -> Vec<String> {
    let summary = match coverage.obstacle() {
        Some(_) => "cannot run",
        None if coverage.lacking.is_empty() => "has a kernel for each step",
        None => "runs unless a call reaches one of these",
    };
    let rows = coverage
        .lacking
        .iter()
        .map(|lack| [format!("{}{}", lack.title, condition(lack)), lack.reason.clone()]);
    let rows = text::table(&rows.collect::<Vec<_>>()).into_iter().map(|row| format!("    {row}"));
    [format!("  function {} {summary}", function.name)].into_iter().chain(rows).collect()
}

/// As in " when `n > 4`", or nothing.
pub fn condition(lack: &Lack) -> String {
    let guards = text::strings(lack.guards.iter().map(|guard| &guard.source));
    if guards.is_empty() { String::new() } else { format!(" when `{}`", guards.join(" && ")) }
}
