//! Replaces spans of a kernel's code, and keeps its branches on their targets.

use std::ops::Range;

use super::iga;
use super::instruction::Instruction;
use super::product::Product;

/// Where a branch has its JIP and its UIP.
const TARGET_FIELDS: [usize; 2] = [12, 8];

/// Spans in order, each with the code that takes its place.
#[derive(Default)]
pub(super) struct Edits(pub Vec<(Range<usize>, Vec<u8>)>);

impl Edits {
    /// Where the byte at `offset` goes. It fails for one within a span, apart from the first.
    pub fn moved(&self, offset: u64) -> Result<u64, String> {
        let mut moved = offset;
        for (span, code) in self.0.iter().take_while(|(span, _)| (span.start as u64) < offset) {
            if offset < span.end as u64 {
                return Err(format!(
                    "the host refers to byte {offset} of its code, which is among a call's marks"
                ));
            }
            moved = (moved - span.len() as u64).saturating_add(code.len() as u64);
        }
        Ok(moved)
    }

    /// `code` is `old`, decoded.
    pub fn apply(&self, old: &[u8], code: &[Instruction], product: Product) -> Result<Vec<u8>, String> {
        let (mut new, mut done) = (Vec::new(), 0);
        for (span, replacement) in &self.0 {
            new.extend(old.get(done..span.start).ok_or("the marks of two calls overlap")?);
            new.extend(replacement);
            done = span.end;
        }
        new.extend(&old[done..]);

        let moved = |offset: usize| self.moved(offset as u64).map(|offset| offset as usize);
        let mut expected = Vec::new();
        // The target of `calla` is absolute, and a relocation gives it.
        for branch in code.iter().filter(|it| it.is_branch() && it.mnemonic() != "calla") {
            let (at, mut targets) = (moved(branch.offset)?, Vec::new());
            for (target, field) in branch.targets().into_iter().zip(TARGET_FIELDS) {
                targets.push(moved(target)?);
                let growth = (moved(target)? as i64 - at as i64) - (target as i64 - branch.offset as i64);
                match new[at..at + branch.size].get_mut(field..).and_then(<[u8]>::first_chunk_mut) {
                    _ if growth == 0 => {}
                    Some(bytes) => {
                        *bytes = i32::from_le_bytes(*bytes).wrapping_add(growth as i32).to_le_bytes()
                    }
                    None => return Err(format!("`{}` crosses a call, but is compacted", branch.text)),
                }
            }
            expected.push((branch, at, targets));
        }

        let spliced = iga::decode(&new, product)?;
        for (branch, at, targets) in expected {
            let found =
                spliced.binary_search_by_key(&at, |it| it.offset).map(|index| spliced[index].targets());
            if found != Ok(targets) {
                return Err(format!("`{}` at byte {} would lose its target", branch.text, branch.offset));
            }
        }
        Ok(new)
    }
}
