//! The arithmetic of a launch as one tape: its sizes and computed slots, each held to its limits.

use kernpak_package::DType;
use kernpak_package::plan::{
    BLOCK, CLUSTER, Fault, Formula, GRID, Register, Registers, SHARED, Tape, VariantPlan,
};

use super::bounds::Bounds;
use super::fill::Slots;
use super::geometry::{Geometry, Given};
use super::misfit::{Misfit, Problem, Stop};
use crate::backend::Dispatch;

/// For a check's intermediate value. The slots have the registers after it.
pub(super) const SPARE: Register = Register::FIRST_UNUSED;

/// What it means that a step of the tape failed.
#[derive(Debug, Clone)]
pub(super) enum Reason {
    Fault(Formula),
    TooWide(Formula, DType),
    Range {
        formula: Formula,
        least: i64,
        most: i64,
    },
    Missing(&'static str),
    /// The grid's register counts in units of `1 / scale` work-groups.
    Grid {
        axis: usize,
        scale: u32,
        most: u32,
    },
    Axis {
        what: &'static str,
        axis: usize,
        most: u32,
    },
    Volume {
        what: &'static str,
        unit: &'static str,
        most: u32,
    },
    Compiled {
        what: &'static str,
        first: Register,
        compiled: [u32; 3],
    },
    Uneven {
        axis: usize,
    },
    Shared {
        formula: Option<Formula>,
        fixed: u64,
        spare: u64,
    },
}

pub(super) struct Recipe {
    /// The registers from `GRID` on, as far as they are the same for every call.
    sizes: [i64; 10],
    tape: Tape<Reason>,
}

impl Recipe {
    pub fn new(plan: &VariantPlan, bounds: &Bounds, slots: &Slots, given: Given) -> Self {
        let mut recipe = Self { sizes: [0; 10], tape: Tape::default() };
        recipe.grid_and_block(plan, bounds, given);
        recipe.shared(plan, bounds, given);
        recipe.cluster(plan, bounds);
        slots.record(&mut recipe.tape);
        recipe.local_arguments(slots, bounds);
        recipe
    }

    /// `given` sets the sizes that this recipe was made for.
    #[inline(always)]
    pub fn run(&self, given: Option<&Geometry>, registers: &mut Registers) -> Result<(), (usize, Fault)> {
        registers.set_all(GRID, &self.sizes);
        if let Some(given) = given {
            given.store(registers);
        }
        self.tape.run(registers)
    }

    /// Copies the sizes that [`run`](Self::run) has worked out.
    pub fn store_sizes(registers: &Registers, dispatch: &mut Dispatch) {
        (dispatch.grid, dispatch.block) = (axes(registers, GRID), axes(registers, BLOCK));
        (dispatch.shared_bytes, dispatch.cluster) = (registers.get(SHARED) as u32, axes(registers, CLUSTER));
    }

    fn preset(&mut self, register: Register, value: i64) {
        self.sizes[register.since(GRID)] = value;
    }

    /// Gives a size its value, and says what that is if no call can change it.
    fn size(&mut self, register: Register, formula: &Formula) -> Option<i64> {
        let constant = formula.program.as_constant();
        match constant {
            Some(value) => self.preset(register, value),
            None => self.tape.compute(&formula.program, register, Reason::Fault(formula.clone())),
        }
        constant
    }

    fn axes(&mut self, first: Register, formulas: &[Formula; 3]) -> [Option<i64>; 3] {
        std::array::from_fn(|axis| self.size(first.plus(axis), &formulas[axis]))
    }

    fn fixed_axes(&mut self, first: Register, size: [u32; 3]) -> [Option<i64>; 3] {
        self.axes(first, &size.map(Formula::constant))
    }

    fn missing(&mut self, what: &'static str) -> [Option<i64>; 3] {
        self.tape.require_positive(SPARE, 0, Reason::Missing(what));
        [None; 3]
    }

    /// A value that is known to pass needs no step.
    fn require_positive(&mut self, register: Register, known: Option<i64>, most: i64, reason: Reason) {
        if known.is_none_or(|value| !(1..=most).contains(&value)) {
            self.tape.require_positive(register, most, reason);
        }
    }

    fn grid_and_block(&mut self, plan: &VariantPlan, bounds: &Bounds, given: Given) {
        let known = match (given.grid, &plan.grid) {
            (Some(_), _) => [None; 3],
            (None, Some(grid)) => self.axes(GRID, grid),
            (None, None) => self.missing("grid"),
        };
        let (in_threads, limits) = (given.grid.unwrap_or(plan.grid_in_threads), bounds.limits.grid);
        let fixed_block = bounds.block.filter(|_| !given.block);
        // An empty grid ends the tape here, before a size that depends on it can fail.
        let mut undivided = Vec::new();
        for (axis, most) in limits.into_iter().enumerate().filter(|(axis, _)| known[*axis] != Some(1)) {
            let scale = if in_threads { fixed_block.map(|block| block[axis]) } else { Some(1) };
            match scale.filter(|scale| scale.is_power_of_two()) {
                Some(scale) => {
                    let threads = i64::from(scale).saturating_mul(most.into());
                    self.tape.count_groups(
                        GRID.plus(axis),
                        threads,
                        scale.ilog2() as u8,
                        Reason::Grid { axis, scale, most },
                    );
                }
                None => {
                    let reason = Reason::Grid { axis, scale: 1, most };
                    self.tape.require_positive(GRID.plus(axis), i64::MAX, reason.clone());
                    undivided.push((axis, most, reason));
                }
            }
        }
        match fixed_block {
            Some(block) => _ = self.fixed_axes(BLOCK, block),
            None if in_threads && !given.block && plan.block.is_none() => {
                bounds.record_choice(&mut self.tape, Reason::Missing("block size"));
            }
            None => self.variable_block(plan, bounds, given),
        }
        for (axis, most, reason) in undivided {
            self.tape.divide_up(GRID.plus(axis), BLOCK.plus(axis), reason.clone());
            self.tape.require_positive(GRID.plus(axis), most.into(), reason);
        }
    }

    fn variable_block(&mut self, plan: &VariantPlan, bounds: &Bounds, given: Given) {
        let known = match &plan.block {
            _ if given.block => [None; 3],
            Some(block) => self.axes(BLOCK, block),
            None => self.missing("block size"),
        };
        let compiled = bounds.block.filter(|_| bounds.block_is_built_in);
        self.check_size(
            ("block", "threads"),
            BLOCK,
            known,
            bounds.limits.block,
            compiled,
            bounds.max_threads,
        );
    }

    fn check_size(
        &mut self,
        (what, unit): (&'static str, &'static str),
        first: Register,
        known: [Option<i64>; 3],
        limits: [u32; 3],
        compiled: Option<[u32; 3]>,
        most: u32,
    ) {
        for (axis, most) in limits.into_iter().enumerate() {
            self.require_positive(
                first.plus(axis),
                known[axis],
                most.into(),
                Reason::Axis { what, axis, most },
            );
        }
        for (axis, compiled) in (0..3).filter_map(|axis| Some((axis, compiled?))) {
            let reason = Reason::Compiled { what, first, compiled };
            self.tape.differ(SPARE, first.plus(axis), compiled[axis].into(), reason.clone());
            self.tape.require_natural(SPARE, 0, reason);
        }
        let reason = Reason::Volume { what, unit, most };
        self.tape.multiply(SPARE, first, first.plus(1), reason.clone());
        self.tape.multiply(SPARE, SPARE, first.plus(2), reason.clone());
        self.tape.require_positive(SPARE, most.into(), reason);
    }

    fn shared(&mut self, plan: &VariantPlan, bounds: &Bounds, given: Given) {
        let formula = plan.shared.as_ref().filter(|_| !given.shared);
        let known = formula.map_or((!given.shared).then_some(0), |formula| self.size(SHARED, formula));
        let (fixed, spare) = (bounds.static_shared_bytes, bounds.spare_shared_bytes);
        if known.is_none_or(|bytes| bytes as u64 > spare) {
            self.tape.require_natural(
                SHARED,
                spare as i64,
                Reason::Shared { formula: formula.cloned(), fixed, spare },
            );
        }
    }

    fn local_arguments(&mut self, slots: &Slots, bounds: &Bounds) {
        let (fixed, spare) = (bounds.static_shared_bytes, bounds.spare_local_bytes);
        for size in &slots.local_sizes {
            let reason = Reason::Shared { formula: None, fixed, spare };
            self.tape.add(SHARED, *size, reason.clone());
            self.tape.require_natural(SHARED, spare as i64, reason);
        }
    }

    fn cluster(&mut self, plan: &VariantPlan, bounds: &Bounds) {
        let known = match (&plan.cluster, bounds.cluster) {
            (Some(cluster), _) => self.axes(CLUSTER, cluster),
            (None, Some(compiled)) => self.fixed_axes(CLUSTER, compiled),
            (None, None) => return,
        };
        let most = bounds.limits.cluster;
        self.check_size(("cluster", "work-groups"), CLUSTER, known, [most; 3], bounds.cluster, most);
        for axis in (0..3).filter(|axis| known[*axis] != Some(1)) {
            self.tape.remainder(SPARE, GRID.plus(axis), CLUSTER.plus(axis), Reason::Uneven { axis });
            self.tape.require_natural(SPARE, 0, Reason::Uneven { axis });
        }
    }

    #[cold]
    pub fn explain(&self, (position, fault): (usize, Fault), registers: &Registers) -> Stop<'_> {
        let (reason, value) = self.tape.explain(position, registers);
        let range = |formula, least, most| Stop::Expression(formula, Problem::Range { value, least, most });
        Stop::Misfit(match *reason {
            Reason::Fault(ref formula) => return Stop::Expression(formula, Problem::Fault(fault)),
            Reason::TooWide(ref formula, dtype) => {
                return Stop::Expression(formula, Problem::TooWide { value, dtype });
            }
            Reason::Range { ref formula, least, most } => return range(formula, least, most),
            Reason::Shared { formula: Some(ref formula), spare, .. } if value < 0 => {
                return range(formula, 0, spare as i64);
            }
            Reason::Shared { fixed, spare, .. } => {
                Misfit::Shared { bytes: value.saturating_add(fixed as i64), most: fixed + spare }
            }
            Reason::Missing(what) => Misfit::Missing(what),
            Reason::Grid { axis, scale, most } => {
                match (0..3).map(|axis| (registers.get(GRID.plus(axis)), axis)).min() {
                    Some((0, _)) => return Stop::Empty,
                    Some((size @ ..0, axis)) => Misfit::Axis { what: "grid", axis, size, least: 0, most },
                    _ => Misfit::Axis {
                        what: "grid",
                        axis,
                        size: (value - 1) / i64::from(scale) + 1,
                        least: 0,
                        most,
                    },
                }
            }
            Reason::Axis { what, axis, most } => Misfit::Axis { what, axis, size: value, least: 1, most },
            Reason::Volume { what, unit, most } => Misfit::Volume { what, unit, size: value as u64, most },
            Reason::Compiled { what, first, compiled } => {
                Misfit::Compiled { what, size: axes(registers, first), compiled }
            }
            Reason::Uneven { axis } => Misfit::Uneven {
                axis,
                grid: axes(registers, GRID)[axis],
                cluster: axes(registers, CLUSTER)[axis],
            },
        })
    }
}

fn axes(registers: &Registers, first: Register) -> [u32; 3] {
    [0, 1, 2].map(|axis| registers.get(first.plus(axis)) as u32)
}
