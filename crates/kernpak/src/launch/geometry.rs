//! The sizes of a launch: from the contract or the caller, and within the limits.

use kernpak_package::plan::{BLOCK, Formula, GRID, Registers, VariantPlan, volume};
use kernpak_package::{Entry, Fit, Limits};

use super::misfit::{Misfit, Problem, Stop, evaluate};
use crate::backend::{Function, Shape};

/// Sizes that a caller gives to [`Kernel::launch_unchecked`](crate::Kernel::launch_unchecked).
/// What is left unset comes from the contract.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Geometry {
    /// The size, and whether it counts threads.
    grid: Option<([i64; 3], bool)>,
    block: Option<[i64; 3]>,
    shared_bytes: Option<u32>,
}

impl Geometry {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The grid in work-groups, on one to three axes.
    #[must_use]
    pub fn grid<const N: usize>(self, groups: [u64; N]) -> Self {
        Self { grid: Some((pad(groups), false)), ..self }
    }

    /// The grid in threads, on one to three axes, rounded up to whole work-groups.
    #[must_use]
    pub fn threads<const N: usize>(self, threads: [u64; N]) -> Self {
        Self { grid: Some((pad(threads), true)), ..self }
    }

    /// The threads in a work-group, on one to three axes.
    #[must_use]
    pub fn block<const N: usize>(self, threads: [u32; N]) -> Self {
        Self { block: Some(pad(threads.map(u64::from))), ..self }
    }

    /// The bytes of dynamic shared memory.
    #[must_use]
    pub fn shared(self, bytes: u32) -> Self {
        Self { shared_bytes: Some(bytes), ..self }
    }
}

fn pad<const N: usize>(sizes: [u64; N]) -> [i64; 3] {
    const { assert!(N >= 1 && N <= 3, "a size has one to three axes") };
    std::array::from_fn(|axis| sizes.get(axis).map_or(1, |size| i64::try_from(*size).unwrap_or(i64::MAX)))
}

/// What limits the launches of one built function.
pub(super) struct Sizing {
    /// The contract's block, where it is the same for every call.
    block: Option<[u32; 3]>,
    /// Whether the code runs with no other block.
    block_is_built_in: bool,
    cluster: Option<[u32; 3]>,
    max_threads: u32,
    static_shared_bytes: u64,
    /// The most dynamic shared memory.
    spare_shared_bytes: u64,
    limits: Limits,
}

impl Sizing {
    /// Fails if what the driver made of the code cannot run at the contract's size.
    pub fn new(
        function: &dyn Function,
        entry: &Entry,
        fit: &Fit,
        limits: &Limits,
        dynamic_shared: bool,
    ) -> Result<Self, String> {
        let (max_threads, static_shared_bytes) = (function.max_threads(), function.static_shared_bytes());
        let threads = fit.block.map_or(0, volume);
        if threads > max_threads.into() {
            return Err(format!(
                "needs {threads} threads in a block; as built, the code allows {max_threads}"
            ));
        }
        let spare = limits.shared_bytes.checked_sub(static_shared_bytes).ok_or_else(|| {
            format!(
                "needs {static_shared_bytes} bytes of shared memory; the device has {}",
                limits.shared_bytes
            )
        })?;
        Ok(Self {
            block: fit.block,
            block_is_built_in: entry.block.is_some(),
            cluster: entry.cluster,
            max_threads,
            static_shared_bytes,
            spare_shared_bytes: if dynamic_shared { spare } else { 0 },
            limits: limits.clone(),
        })
    }

    /// The sizes for the call in `registers`, or `None` if its grid is empty.
    #[inline]
    pub fn resolve<'a>(
        &self,
        plan: &'a VariantPlan,
        given: Option<&Geometry>,
        registers: &mut Registers,
    ) -> Result<Option<Shape>, Stop<'a>> {
        let (size, in_threads) = match (given.and_then(|given| given.grid), &plan.grid) {
            (Some(grid), _) => grid,
            (None, Some(grid)) => (evaluate_axes(grid, registers)?, plan.grid_in_threads),
            (None, None) => return Err(Misfit::Missing("grid").into()),
        };
        if size.iter().any(|size| *size <= 0) {
            return check_axes("grid", size.map(|size| size.min(0)), 0, self.limits.grid).map(|_| None);
        }
        let block = match (given.and_then(|given| given.block), self.block) {
            (None, Some(block)) => block,
            (given, _) => self.variable_block(plan, given, registers)?,
        };
        let groups =
            if in_threads { std::array::from_fn(|axis| divide_up(size[axis], block[axis])) } else { size };
        let grid = check_axes("grid", groups, 0, self.limits.grid)?;
        for axis in 0..3 {
            registers.set(GRID.plus(axis), groups[axis]);
            registers.set(BLOCK.plus(axis), block[axis].into());
        }
        let shared_bytes = match (given.and_then(|given| given.shared_bytes), &plan.shared) {
            (None, None) => 0,
            (Some(bytes), _) => self.check_shared(bytes.into())?,
            (None, Some(formula)) => match evaluate(formula, registers)? {
                value @ ..0 => {
                    let most = self.spare_shared_bytes as i64;
                    return Err(Stop::Expression(formula, Problem::Range { value, least: 0, most }));
                }
                bytes => self.check_shared(bytes)?,
            },
        };
        let has_cluster = plan.cluster.is_some() || self.cluster.is_some();
        let cluster = if has_cluster { Some(self.cluster(plan, grid, registers)?) } else { None };
        Ok(Some(Shape { grid, block, shared_bytes, cluster }))
    }

    fn variable_block<'a>(
        &self,
        plan: &'a VariantPlan,
        given: Option<[i64; 3]>,
        registers: &mut Registers,
    ) -> Result<[u32; 3], Stop<'a>> {
        let size = match (given, &plan.block) {
            (Some(size), _) => size,
            (None, Some(block)) => evaluate_axes(block, registers)?,
            (None, None) => return Err(Misfit::Missing("block size").into()),
        };
        let size = check_axes("block", size, 1, self.limits.block)?;
        match self.block {
            Some(compiled) if self.block_is_built_in && compiled != size => {
                Err(Misfit::Compiled { what: "block", size, compiled }.into())
            }
            _ => check_volume("block", "threads", size, self.max_threads),
        }
    }

    #[inline]
    fn check_shared(&self, bytes: i64) -> Result<u32, Stop<'static>> {
        if bytes as u64 <= self.spare_shared_bytes {
            return Ok(bytes as u32);
        }
        let most = self.static_shared_bytes + self.spare_shared_bytes;
        Err(Misfit::Shared { bytes: bytes.saturating_add(self.static_shared_bytes as i64), most }.into())
    }

    fn cluster<'a>(
        &self,
        plan: &'a VariantPlan,
        grid: [u32; 3],
        registers: &mut Registers,
    ) -> Result<[u32; 3], Stop<'a>> {
        let size = match &plan.cluster {
            Some(axes) => {
                check_axes("cluster", evaluate_axes(axes, registers)?, 1, [self.limits.cluster; 3])?
            }
            None => self.cluster.unwrap_or([1; 3]),
        };
        if let Some(compiled) = self.cluster.filter(|compiled| *compiled != size) {
            return Err(Misfit::Compiled { what: "cluster", size, compiled }.into());
        }
        match (0..3).find(|axis| !grid[*axis].is_multiple_of(size[*axis])) {
            Some(axis) => Err(Misfit::Uneven { axis, grid: grid[axis], cluster: size[axis] }.into()),
            None => check_volume("cluster", "work-groups", size, self.limits.cluster),
        }
    }
}

#[inline]
fn evaluate_axes<'a>([x, y, z]: &'a [Formula; 3], registers: &mut Registers) -> Result<[i64; 3], Stop<'a>> {
    Ok([evaluate(x, registers)?, evaluate(y, registers)?, evaluate(z, registers)?])
}

/// Both are positive. Blocks are nearly always powers of two, and a shift is much the faster.
#[inline]
fn divide_up(threads: i64, block: u32) -> i64 {
    let last = threads as u64 - 1;
    let whole =
        if block & (block - 1) == 0 { last >> block.trailing_zeros() } else { last / u64::from(block) };
    whole as i64 + 1
}

#[inline]
fn check_axes(
    what: &'static str,
    size: [i64; 3],
    least: u32,
    most: [u32; 3],
) -> Result<[u32; 3], Stop<'static>> {
    for axis in 0..3 {
        if size[axis] < least.into() || size[axis] > most[axis].into() {
            return Err(Misfit::Axis { what, axis, size: size[axis], least, most: most[axis] }.into());
        }
    }
    Ok([size[0] as u32, size[1] as u32, size[2] as u32])
}

fn check_volume(
    what: &'static str,
    unit: &'static str,
    size: [u32; 3],
    most: u32,
) -> Result<[u32; 3], Stop<'static>> {
    match volume(size) {
        total if total <= most.into() => Ok(size),
        size => Err(Misfit::Volume { what, unit, size, most }.into()),
    }
}
