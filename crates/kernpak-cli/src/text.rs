//! Phrases and layout that the commands share.

use std::fmt::Display;

use kernpak_package::{Error, Kernel, Package, TypeDef};

/// "1 kernel" or "2 kernels".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => count(bytes as usize, "byte"),
        _ => indicatif::BinaryBytes(bytes).to_string(),
    }
}

pub fn strings(items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    strings(items).join(", ")
}

/// A list that stops when it gets too long to read.
pub fn short_list(items: impl IntoIterator<Item = impl Display>) -> String {
    const MOST: usize = 20;
    let mut items = items.into_iter();
    let shown = list(items.by_ref().take(MOST));
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "2 kernels", or "2 kernels, 1 function and 3 constants".
pub fn contents(package: &Package) -> Result<String, Error> {
    let names = package.kernel_names()?;
    // One that needs a later release counts as a kernel.
    let functions =
        names.iter().filter(|name| package.kernel(name).is_ok_and(|kernel| kernel.body.is_some())).count();
    let others = [
        (functions, "function"),
        (package.constant_names()?.len(), "constant"),
        (package.microkernel_names()?.len(), "microkernel"),
    ];
    let mut parts = vec![count(names.len() - functions, "kernel")];
    parts.extend(
        others.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)),
    );
    Ok(match parts.split_last() {
        Some((last, earlier @ [_, ..])) => format!("{} and {last}", list(earlier)),
        _ => parts.concat(),
    })
}

/// `saxpy(a: f32, x: in f32[n])`.
pub fn signature(kernel: &Kernel) -> String {
    format!("{}({})", kernel.name, list(&kernel.params))
}

/// `T = f16 | f32` or `q4_0 = 18 bytes aligned to 2`.
pub fn declared_type(name: &str, definition: &TypeDef) -> String {
    match definition {
        TypeDef::OneOf(choices) => format!("{name} = {}", one_of(choices)),
        TypeDef::Opaque(block) => {
            format!("{name} = {} aligned to {}", count(block.bytes as usize, "byte"), block.align)
        }
        _ => name.into(),
    }
}

/// `f16 | f32`, with each run of integers as a range: `1..=8 | 16`.
pub fn one_of(values: impl IntoIterator<Item = impl Display>) -> String {
    let follows = |a: &String, b: &String| matches!((a.parse::<i64>(), b.parse()), (Ok(a), Ok(b)) if a.checked_add(1) == Some(b));
    let run = |run: &[String]| match run {
        [first, _, .., last] => format!("{first}..={last}"),
        _ => run.join(" | "),
    };
    strings(values).chunk_by(follows).map(run).collect::<Vec<_>>().join(" | ")
}

/// A line for each row, with its cells in columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    const WIDEST: usize = 60;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| width(column).min(WIDEST));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
