//! Moves a microkernel onto the registers that one call has, and wraps it so that the host's state survives.

use std::collections::BTreeMap;

use super::frame::Frame;
use super::iga;
use super::instruction::{Instruction, Span, numbered};
use super::product::Product;
use super::site::Site;

/// The machine code that replaces `site`.
pub(super) fn place(
    code: &[Instruction],
    frame: &Frame,
    site: &Site<'_>,
    product: Product,
) -> Result<Vec<u8>, String> {
    if let Some(reader) = site.accumulator_reader(product).filter(|_| code.iter().any(uses_accumulator)) {
        return Err(format!("it uses the accumulators, where the host keeps a value for `{}`", reader.text));
    }
    let &[.., for_flags, for_address] = &site.registers[..] else {
        return Err("it has no spare registers".into());
    };
    let homes: BTreeMap<u32, u32> = frame.registers().zip(site.registers.iter().copied()).collect();
    let (wait, is_fixed) = (product.wait(), has_fixed_registers(code, product));

    let mut kept = Vec::new();
    let mentions = |name: &str| code.iter().any(|instruction| instruction.names().any(|own| own == name));
    for flag in (0..4).filter(|flag| mentions(&format!("f{flag}"))) {
        kept.push((1, format!("f{flag}.0"), format!("r{for_flags}.{flag}"), "<0;1,0>", "ud"));
    }
    if mentions("a0") {
        kept.push((16, "a0.0".into(), format!("r{for_address}.0"), "<1;1,0>", "uw"));
    }
    let copies = |is_saving: bool| -> String {
        let copy = |(lanes, own, spare, region, ty): &(u32, String, String, &str, &str)| {
            let (to, from) = if is_saving { (spare, own) } else { (own, spare) };
            format!("(W) mov ({lanes}|M0) {to}<1>:{ty} {from}{region}:{ty}\n")
        };
        kept.iter().map(copy).collect()
    };
    let swaps = if is_fixed { swaps(&homes) } else { Vec::new() };
    let swap = |&(a, b): &(u32, u32)| -> String {
        let lanes = product.register_bytes() / 4;
        let xor =
            |(a, b)| format!("(W) xor ({lanes}|M0) r{a}.0<1>:ud r{a}.0<1;1,0>:ud r{b}.0<1;1,0>:ud {wait}\n");
        [(a, b), (b, a), (a, b)].map(xor).concat()
    };
    // Neither side's annotations know of the other's work, so all of it ends at each border.
    let settle = format!("(W) sync.nop null {wait}\n");
    let drain = format!("{settle}(W) sync.allrd null\n(W) sync.allwr null\n");

    let mut text = drain.clone() + &copies(true);
    text.extend(swaps.iter().map(swap));
    text += &settle;
    for instruction in code {
        let home = |own| homes.get(&own).copied().filter(|_| !is_fixed).unwrap_or(own);
        text += &format!("L{}: {}\n", instruction.offset, instruction.renamed(home));
    }
    text += &format!("L{}:\n{drain}", code.last().map_or(0, Instruction::end));
    text.extend(swaps.iter().rev().map(swap));
    if !swaps.is_empty() {
        text += &settle;
    }
    text += &(copies(false) + &settle);
    iga::assemble(&text, product)
        .map_err(|why| format!("it does not assemble for the host's registers: {why}"))
}

fn uses_accumulator(instruction: &Instruction) -> bool {
    ["addc", "subb", "mach", "macl"].contains(&instruction.mnemonic())
        || instruction
            .names()
            .any(|name| name == "AccWrEn" || numbered("acc", name).or(numbered("mme", name)).is_some())
}

/// Whether it computes the places or lengths of operands, so that renaming would break it.
fn has_fixed_registers(code: &[Instruction], product: Product) -> bool {
    let size = product.register_bytes();
    let mut spans = code.iter().flat_map(|it| it.long_sources(size).into_iter().chain(it.written(size)));
    spans.any(|span| matches!(span, Span::Unknown))
}

/// The exchanges that bring each value from the host's register to the microkernel's. Whatever the host had
/// there waits elsewhere, until the same exchanges in reverse put all back.
fn swaps(homes: &BTreeMap<u32, u32>) -> Vec<(u32, u32)> {
    let mut swaps = Vec::new();
    for (&own, &home) in homes {
        let follow = |at: u32, &(a, b): &(u32, u32)| {
            if at == a {
                b
            } else if at == b {
                a
            } else {
                at
            }
        };
        let now = swaps.iter().fold(home, follow);
        if now != own {
            swaps.push((own, now));
        }
    }
    swaps
}
