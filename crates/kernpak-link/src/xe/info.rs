//! Edits a kernel's `execution_env` in `.ze_info`, and leaves every other line as it is.

use std::ops::Range;

pub(super) struct Info {
    lines: Vec<String>,
}

pub(super) struct Environment<'a> {
    lines: &'a mut Vec<String>,
    /// The lines of its keys. There is at least one.
    keys: Range<usize>,
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let value = line.trim_start_matches([' ', '-']).strip_prefix(key)?.strip_prefix(':')?;
    Some(value.trim().trim_matches(['\'', '"']))
}

impl Info {
    pub fn new(bytes: &[u8]) -> Self {
        Self { lines: String::from_utf8_lossy(bytes).split('\n').map(String::from).collect() }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.lines.join("\n").into_bytes()
    }

    /// The lines under the first of `within` that passes `test`.
    fn block(&self, mut within: Range<usize>, test: impl Fn(&str) -> bool) -> Option<Range<usize>> {
        let head = within.find(|at| test(&self.lines[*at]))?;
        let depth = indent(&self.lines[head]);
        let length = within.take_while(|at| indent(&self.lines[*at]) > depth).count();
        (length > 0).then_some(head + 1..head + 1 + length)
    }

    pub fn environment(&mut self, kernel: &str) -> Option<Environment<'_>> {
        let kernels = self.block(0..self.lines.len(), |line| line.trim_end() == "kernels:")?;
        let record = self.block(kernels, |line| value(line, "name") == Some(kernel))?;
        let keys = self.block(record, |line| value(line, "execution_env").is_some())?;
        Some(Environment { lines: &mut self.lines, keys })
    }
}

impl Environment<'_> {
    pub fn number(&self, key: &str) -> Option<u32> {
        self.lines[self.keys.clone()].iter().find_map(|line| value(line, key))?.parse().ok()
    }

    pub fn set(&mut self, key: &str, new: impl std::fmt::Display) {
        let line = format!("{}{key}: {new}", " ".repeat(indent(&self.lines[self.keys.start])));
        match self.keys.clone().find(|at| value(&self.lines[*at], key).is_some()) {
            Some(at) => self.lines[at] = line,
            None => {
                self.lines.insert(self.keys.start, line);
                self.keys.end += 1;
            }
        }
    }
}
