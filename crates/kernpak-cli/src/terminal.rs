//! All output: results on stdout, the rest on stderr, and no control characters on either.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// Prints one line of a result.
pub fn line(text: impl Display) -> Result<()> {
    write_result(&one_line(text))
}

/// Prints a result that has lines and tabs of its own.
pub fn text(text: &str) -> Result<()> {
    write_result(&several_lines(text))
}

/// Prints a result as JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    // JSON leaves DEL and the C1 controls as they are, and they can only be inside strings.
    let text = serde_json::to_string_pretty(value)?;
    write_result(&escape_controls(&text, &['\n'], |c| format!("\\u{:04x}", u32::from(c))))
}

/// Prints a message to stderr. It may hold a compiler's log, so it keeps its lines and tabs.
pub fn note(text: impl Display) {
    // There is nowhere to report that stderr is gone.
    let _ = writeln!(io::stderr(), "{}", several_lines(&text.to_string()));
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        note(format_args!("warning: {warning}"));
    }
}

/// A reader that has left is no failure: the work goes on, so the exit status keeps its meaning.
fn write_result(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

fn one_line(text: impl Display) -> String {
    escape_controls(&text.to_string(), &[], spell)
}

fn several_lines(text: &str) -> String {
    escape_controls(text.replace("\r\n", "\n").trim_end(), &['\n', '\t'], spell)
}

/// Those that reorder text can make a line read as another.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn spell(control: char) -> String {
    control.escape_debug().to_string()
}

fn escape_controls(text: &str, keep: &[char], spell: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control(c) && !keep.contains(&c) { escaped += &spell(c) } else { escaped.push(c) }
    }
    escaped
}

/// A spinner or a bar on stderr, if that is a terminal. It is wiped when its last clone is dropped.
#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(activity: impl Display) -> Self {
        let progress = Self(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
        progress.set(activity);
        if !progress.0.is_hidden() {
            progress.0.enable_steady_tick(Duration::from_millis(100));
        }
        progress
    }

    pub fn set(&self, activity: impl Display) {
        self.0.set_message(one_line(activity));
    }

    /// Turns the spinner into a bar.
    pub fn count(&self, done: usize, total: usize) {
        let is_spinner = self.0.length().is_none();
        self.0.update(|state| {
            state.set_len(total as u64);
            state.set_pos(done as u64);
        });
        if is_spinner
            && let Ok(style) = ProgressStyle::with_template("{spinner} [{bar:20}] {pos}/{len} {wide_msg}")
        {
            self.0.set_style(style.progress_chars("=> "));
        }
    }

    /// Shows a bar of bytes, or only the spinner if `total` is 0.
    #[cfg(feature = "registry")]
    pub fn bytes(&self, done: u64, total: u64) {
        let bar = if total == 0 { "" } else { "[{bar:20}] {bytes}/{total_bytes} " };
        if let Ok(style) = ProgressStyle::with_template(&format!("{{spinner}} {bar}{{wide_msg}}")) {
            self.0.set_style(style.progress_chars("=> "));
        }
        self.0.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
    }

    /// Wipes it now, though clones of it live on.
    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
