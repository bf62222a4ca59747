//! The registers that a host sets aside for one call.

use std::collections::BTreeSet;
use std::ops::Range;

use kernpak_package::micro::{Argument, Form, Microkernel, Registers};

use super::product::Product;

/// How many registers the fuser has for itself: one to keep the host's flags in, and one for its `a0`.
pub(super) const SPARE: u32 = 2;

/// The microkernel's own numbers for its registers. The host keeps each run together, wherever it likes.
#[derive(PartialEq)]
pub(super) struct Frame {
    /// In order. The first starts with `r0`, which gets a copy of the thread's header.
    pub runs: Vec<Range<u32>>,
    /// Stands for the runs and the arguments' places in them.
    pub fingerprint: u32,
}

impl Frame {
    /// It fails unless the locations and clobbers suit the interface and the product.
    pub fn of(microkernel: &Microkernel, product: Product) -> Result<Self, String> {
        let Microkernel { interface, locations, clobbers, .. } = microkernel;
        let (lanes, target) = (interface.subgroup_size, product.target);
        if !product.subgroup_sizes().contains(&lanes) {
            let sizes = if product.subgroup_sizes().contains(&8) { "8 or 16" } else { "16" };
            return Err(format!("machine code for {target} takes subgroups of {sizes}, not {lanes}"));
        }
        let mut used = BTreeSet::from([0]);
        let mut layout = String::new();
        for argument in &interface.args {
            let name = format!("`{}`", argument.name);
            let runs = locations.get(&argument.name).ok_or_else(|| format!("{name} has no location"))?;
            let values = interface.values_of(argument) as u64;
            check_location(argument, runs, values, lanes, product).map_err(|why| format!("{name} {why}"))?;
            for run in runs {
                used.extend(registers(*run, &name, product)?);
                layout += &format!("{name} {} {}\n", run.offset, run.bytes);
            }
        }
        for run in clobbers {
            used.extend(registers(*run, "a clobber", product)?);
        }
        let runs = merged(&used);
        layout.extend(runs.iter().map(|run| format!("{} {}\n", run.start, run.end)));
        Ok(Self { runs, fingerprint: fingerprint(&layout) })
    }

    pub fn registers(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().cloned().flatten()
    }

    /// The length of each of the host's variables: the runs, then the spare registers.
    pub fn variables(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().map(|run| run.end - run.start).chain([SPARE])
    }
}

/// The bytes of a scalar, of a pointer, or of one value of a tile over all lanes.
pub(super) fn unit(argument: &Argument, lanes: u32) -> u32 {
    match argument.form {
        Form::Global => 8,
        Form::Local => 4,
        Form::Tile => argument.dtype.bytes() * lanes,
        _ => argument.dtype.bytes(),
    }
}

fn check_location(
    argument: &Argument,
    runs: &[Registers],
    values: u64,
    lanes: u32,
    product: Product,
) -> Result<(), String> {
    if argument.form == Form::Tile && argument.dtype.bytes() > 4 {
        return Err("is a tile of 64-bit elements, which machine code cannot take".into());
    }
    let unit = unit(argument, lanes);
    let (found, wanted) =
        (runs.iter().map(|run| u64::from(run.bytes)).sum::<u64>(), values * u64::from(unit));
    if found != wanted {
        return Err(format!("takes {wanted} bytes, but its location has {found}"));
    }
    let alignment = unit.min(product.register_bytes());
    match runs.iter().find(|run| !run.offset.is_multiple_of(alignment) || !run.bytes.is_multiple_of(unit)) {
        Some(Registers { offset, bytes }) => Err(format!(
            "has {bytes} bytes at {offset}, but each run must be a multiple of {unit} at a multiple of {alignment}"
        )),
        None => Ok(()),
    }
}

/// The whole registers that `run` touches.
pub(super) fn registers(run: Registers, owner: &str, product: Product) -> Result<Range<u32>, String> {
    let (size, count) = (product.register_bytes(), product.registers());
    match (run.offset / size, run.end().div_ceil(size.into())) {
        _ if run.bytes == 0 => Ok(0..0),
        (0, _) => Err(format!("{owner} clashes with r0, which holds the thread's payload header")),
        (first, end) if end <= count.into() => Ok(first..end as u32),
        (_, end) => {
            Err(format!("{owner} reaches r{}, but {} has {count} registers", end - 1, product.target))
        }
    }
}

pub(super) fn merged(registers: &BTreeSet<u32>) -> Vec<Range<u32>> {
    let mut runs = Vec::<Range<u32>>::new();
    for &register in registers {
        match runs.last_mut() {
            Some(run) if run.end == register => run.end += 1,
            _ => runs.push(register..register + 1),
        }
    }
    runs
}

/// FNV-1a, with top bits that keep a compiler from narrowing it as an immediate.
pub(super) fn fingerprint(text: &str) -> u32 {
    let hash =
        text.bytes().fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash >> 2 | 1 << 30
}
