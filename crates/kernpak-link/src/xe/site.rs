//! Finds the calls in a compiled host.
//!
//! A call is a series of marks, each an `xor` of a register with a tag: [`START`], the fingerprints of the symbol
//! and of the frame, and then two rounds over the frame. All its registers are live between the rounds.

use std::collections::BTreeSet;
use std::ops::Range;

use super::frame::Frame;
use super::instruction::{Instruction, element_bytes, hexadecimal, numbered};
use super::product::Product;

pub(super) const START: u32 = 0x6b70_c0de;
/// The tag of the frame's first register in each round. The others count up from it.
pub(super) const ROUNDS: [u32; 2] = [0x6b70_a000, 0x6b70_b000];

pub(super) struct Site<'a> {
    /// The bytes that the microkernel replaces.
    pub span: Range<usize>,
    /// The host's register for each of the frame's, and then the spare ones.
    pub registers: Vec<u32>,
    following: &'a [Instruction],
}

/// The register and the tag of a mark.
fn mark(instruction: &Instruction) -> Option<(u32, u32)> {
    let is_xor = instruction.mnemonic() == "xor" && instruction.text.starts_with("(W");
    let [_, _, tag] = is_xor.then(|| instruction.operands())?[..] else { return None };
    let [written, read] = instruction.registers().collect::<Vec<_>>()[..] else { return None };
    (written == read).then_some((written, hexadecimal(tag.split(':').next()?)?))
}

/// The code from the start of each call.
pub(super) fn starts(code: &[Instruction]) -> impl Iterator<Item = &[Instruction]> {
    let tag = format!("0x{START:X}");
    let is_start = move |at: &usize| code[*at].mnemonic() == "xor" && code[*at].text.contains(&tag);
    (0..code.len()).filter(is_start).map(|at| &code[at..])
}

/// The compiler's waits go with the marks, as the spliced code first waits for everything.
fn without_waits(code: &[Instruction]) -> impl Iterator<Item = (usize, &Instruction)> {
    code.iter()
        .enumerate()
        .filter(|(_, it)| !["sync.nop", "sync.allrd", "sync.allwr"].contains(&it.operation()))
}

fn disturbed(instruction: Option<&Instruction>) -> String {
    let found = instruction.map_or("the end of the code".into(), |it| format!("`{}`", it.text));
    format!(
        "the compiler put {found} among its marks, as it does when the host has too few registers; keep fewer \
         values across the call, or compile with `-ze-opt-large-register-file`"
    )
}

/// The fingerprints of the symbol and the frame of the call that `code` starts with.
pub(super) fn fingerprints(code: &[Instruction]) -> Result<[u32; 2], String> {
    let mut marks = without_waits(code).map(|(_, instruction)| instruction);
    let mut tag = || {
        let instruction = marks.next();
        instruction.and_then(mark).map(|(_, tag)| tag).ok_or_else(|| disturbed(instruction))
    };
    tag()?;
    Ok([tag()?, tag()?])
}

impl<'a> Site<'a> {
    /// The call that `code` starts with.
    pub fn read(code: &'a [Instruction], frame: &Frame) -> Result<Self, String> {
        let count = frame.variables().sum::<u32>() as usize;
        let (mut marks, mut last) = (without_waits(code).skip(3), 0);
        let mut rounds = [vec![None; count], vec![None; count]];
        for (first, round) in ROUNDS.into_iter().zip(&mut rounds) {
            for _ in 0..count {
                let (at, instruction) = marks.next().ok_or_else(|| disturbed(None))?;
                let (register, tag) = mark(instruction).ok_or_else(|| disturbed(Some(instruction)))?;
                match round.get_mut(tag.wrapping_sub(first) as usize) {
                    Some(slot @ None) => *slot = Some(register),
                    _ => return Err(disturbed(Some(instruction))),
                }
                last = at;
            }
        }
        let registers: Vec<u32> = rounds[0].iter().flatten().copied().collect();
        let mut taken = BTreeSet::new();
        if registers.contains(&0) {
            return Err("its registers clash with r0, which holds the thread's payload header".into());
        }
        if let Some(twice) = registers.iter().find(|register| !taken.insert(**register)) {
            return Err(format!("two of its ranges clash in r{twice}"));
        }
        let mut rest = &registers[..];
        let are_whole = frame.variables().all(|length| {
            let run = rest.split_off(..length as usize).unwrap_or_default();
            run.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]))
        });
        if !are_whole || rounds[0] != rounds[1] {
            return Err("the compiler split or moved a range of its registers".into());
        }
        Ok(Self { span: code[0].offset..code[last].end(), registers, following: &code[last + 1..] })
    }

    /// An instruction that reads what the host left in an accumulator before the call. Compilers keep nothing
    /// there across a branch.
    pub fn accumulator_reader(&self, product: Product) -> Option<&'a Instruction> {
        let mut fresh = BTreeSet::new();
        let accumulator = |operand: &str| {
            operand.split(|c: char| !c.is_ascii_alphanumeric()).find_map(|name| numbered("acc", name))
        };
        self.following.iter().take_while(|instruction| !instruction.is_branch()).find(|instruction| {
            let operands = instruction.operands();
            let Some((destination, sources)) = operands.split_first() else { return false };
            let implied = instruction.mnemonic().starts_with("mac").then_some(0);
            let mut read = sources.iter().filter_map(|source| accumulator(source)).chain(implied);
            let is_stale = read.any(|number| !fresh.contains(&number));
            let is_carry = ["addc", "subb"].contains(&instruction.mnemonic());
            let implied = (is_carry || instruction.text.contains("AccWrEn")).then_some(0);
            if let Some(first) = accumulator(destination).or(implied) {
                let count =
                    (instruction.lanes() * element_bytes(destination)).div_ceil(product.register_bytes());
                fresh.extend(first..first.saturating_add(count));
            }
            is_stale
        })
    }
}
