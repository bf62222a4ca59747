//! What is legal in a contract but can hardly be meant.

use std::collections::HashMap;

use crate::choice::check_architecture;
use crate::contract::{ContractError, Part};
use crate::model::{Code, Format, Kernel, Place, Portability, Target, Variant};
use crate::plan::{Condition, Fill, Formula, Input, KernelPlan, Program, Scope, VariantPlan};

/// Every device of each back end has this much, so needing it rules none out.
const ANY_SHARED_BYTES: u64 = 16 << 10;
const ANY_THREADS: i64 = 256;
/// Each case is compared with every earlier one. This is enough for the largest matrix.
const MOST_STEPS: usize = 1 << 27;

impl Kernel {
    /// Points out each variant that no call gets on any device, and each shader that cannot tell an
    /// absent buffer from a real one. It says nothing where it is in doubt, or of a kernel that is not valid.
    pub fn warnings(&self) -> Vec<ContractError> {
        let Ok(KernelPlan { scope, variants }) = KernelPlan::new(self, None) else { return Vec::new() };
        let (mut warnings, mut numbers) = (Vec::new(), Numbers::default());
        let required = numbers.guards(&scope.require);
        let mut earlier = Earlier { required, cases: Vec::new(), verdicts: Vec::new(), steps: 0 };
        for (index, (variant, plans)) in self.variants.iter().zip(&variants).enumerate() {
            let mut warn =
                |part, message| warnings.push(ContractError::new(part, message).within(self, Some(index)));
            let cases: Vec<_> =
                plans.iter().flatten().map(|plan| Case::new(variant, plan, &mut numbers)).collect();
            let reason = match plans {
                Err(guard) => Some(format!("`{guard}` holds for none of its calls")),
                Ok(_) => earlier.why_unreachable(&cases),
            };
            reason
                .into_iter()
                .for_each(|reason| warn(Part::Whole, format!("it can never be chosen: {reason}")));
            if let Some((slot, param)) = cases.iter().find_map(|case| case.blind_slot(&scope)) {
                let name = &self.params[param].name;
                let advice = format!("pass `present({name})` to it, or guard it with that");
                warn(Part::Arg(slot), format!("nothing tells the shader when `{name}` is absent; {advice}"));
            }
            earlier.cases.extend(cases);
            earlier.verdicts.resize(numbers.guards.len(), (0, false));
        }
        warnings
    }
}

/// What comes before a variant.
struct Earlier<'a> {
    required: Vec<Guard>,
    cases: Vec<Case<'a>>,
    /// For each guard by number, the step at which the last case to meet it began, and whether that
    /// case implies it. The builds of a matrix have few guards between them.
    verdicts: Vec<(usize, bool)>,
    steps: usize,
}

impl Earlier<'_> {
    fn why_unreachable(&mut self, cases: &[Case<'_>]) -> Option<String> {
        let mut takers: Vec<&str> = Vec::new();
        for case in cases {
            let known: Vec<_> = case.guards.iter().chain(&self.required).collect();
            self.steps = self.steps.saturating_add(known.len().saturating_pow(3).max(1));
            if self.steps > MOST_STEPS {
                return None;
            }
            if known.iter().any(|condition| possible(condition, &known).next().is_none()) {
                continue;
            }
            let start = self.steps;
            let mut follows = |guard: &Guard| {
                let verdict = &mut self.verdicts[guard.number];
                self.steps += 1;
                if verdict.0 != start {
                    self.steps += (known.len() + 4).pow(2);
                    *verdict = (start, self.steps <= MOST_STEPS && is_implied(guard, &known));
                }
                verdict.1
            };
            let takes_calls =
                |rival: &&Case<'_>| rival.guards.iter().all(&mut follows) && rival.asks_no_more_than(case);
            let rivals: Vec<_> = self.cases.iter().filter(takes_calls).collect();
            self.steps += self.cases.len();
            for code in &case.variant.code {
                let runs_there =
                    |rival: &&&Case<'_>| rival.variant.code.iter().any(|own| runs_wherever(own, code));
                let label = rivals.iter().find(runs_there)?.variant.label.as_str();
                takers.extend(Some(label).filter(|label| !takers.contains(label)));
            }
        }
        Some(match takers[..] {
            [] => "no call meets all its guards and the kernel's `require`".into(),
            [only] => format!("`{only}` comes first and takes every call that it would"),
            _ => format!("`{}` come first and take every call that it would", takers.join("`, `")),
        })
    }
}

struct Case<'a> {
    variant: &'a Variant,
    plan: &'a VariantPlan,
    guards: Vec<Guard>,
    has_tensor_map: bool,
    reads_multiprocessors: bool,
}

struct Guard {
    condition: Condition,
    /// Equal for guards that look at the same value.
    value: usize,
    /// Equal for guards that also ask the same of it.
    number: usize,
}

/// Numbers the values and guards that have been met.
#[derive(Default)]
struct Numbers<'a> {
    /// Each with the device properties that it reads, which its program does not tell apart.
    values: HashMap<(Program, Vec<&'a str>), usize>,
    guards: HashMap<(usize, i64, [i64; 2]), usize>,
}

impl<'a> Numbers<'a> {
    fn guards(&mut self, formulas: &'a [Formula]) -> Vec<Guard> {
        let open = formulas.iter().filter(|formula| formula.program.as_constant().is_none());
        open.map(|formula| self.guard(formula)).collect()
    }

    fn guard(&mut self, formula: &'a Formula) -> Guard {
        let mut properties = formula.names();
        properties.retain(|name| name.starts_with("device."));
        if properties.len() > 1 {
            properties.push(formula.source.as_str());
        }
        let condition = Condition::new(&formula.program);
        let (next_value, next_guard) = (self.values.len(), self.guards.len());
        let value = *self.values.entry((condition.value.clone(), properties)).or_insert(next_value);
        let number = *self.guards.entry((value, condition.mask, condition.edges())).or_insert(next_guard);
        Guard { condition, value, number }
    }
}

/// A value from each stretch of those that `subject` looks at, where all of `known` can hold.
fn possible<'a>(subject: &'a Guard, known: &'a [&'a Guard]) -> impl Iterator<Item = i64> {
    let is_alike =
        |guard: &&&Guard| guard.value == subject.value && guard.condition.mask == subject.condition.mask;
    let alike = known.iter().filter(is_alike).map(|guard| &guard.condition);
    let edges = alike.clone().chain([&subject.condition]).flat_map(Condition::edges);
    edges.filter(move |bits| alike.clone().all(|condition| condition.accepts(*bits)))
}

fn is_implied(guard: &Guard, known: &[&Guard]) -> bool {
    let wanted = &guard.condition;
    // A multiple of 16 is one of 4, and so is 64 itself.
    let settles_bits = |other: &&Guard| {
        let [value, next] = other.condition.edges();
        other.value == guard.value
            && value.wrapping_add(1) == next
            && wanted.mask & !other.condition.mask == 0
            && wanted.accepts(value & wanted.mask)
    };
    known.iter().any(settles_bits) || possible(guard, known).all(|bits| wanted.accepts(bits))
}

impl<'a> Case<'a> {
    fn new(variant: &'a Variant, plan: &'a VariantPlan, numbers: &mut Numbers<'a>) -> Self {
        Self {
            variant,
            plan,
            guards: numbers.guards(&plan.guards),
            has_tensor_map: plan.fills.iter().any(|filling| matches!(filling.fill, Fill::TensorMap { .. })),
            reads_multiprocessors: plan
                .formulas()
                .any(|formula| formula.names().contains(&"device.multiprocessors")),
        }
    }

    /// Whether no device or call can be too small for this case and yet suit `later`. Grids are left
    /// out: they nearly always differ, and nearly never reach a limit.
    fn asks_no_more_than(&self, later: &Self) -> bool {
        let (ours, theirs) = (self.variant, later.variant);
        let is_within = |amount: fn(&Self) -> Option<i64>, any: i64| {
            amount(self).is_some_and(|needed| needed <= amount(later).unwrap_or(0).max(any))
        };
        let (layout, other) = (&self.plan.layout, &later.plan.layout);
        !(ours.distinct || theirs.distinct || !ours.libraries.is_empty() || self.has_tensor_map)
            && (ours.cluster.is_none() && !ours.cooperative)
            && (ours.grid.is_some() || theirs.grid.is_none())
            && ours.subgroup_size.is_none_or(|size| theirs.subgroup_size == Some(size))
            && (!self.reads_multiprocessors || later.reads_multiprocessors)
            && layout.direct_bytes <= other.direct_bytes.max(128)
            && (layout.descriptors.is_empty() || !other.descriptors.is_empty())
            && is_within(Self::threads, ANY_THREADS)
            && (self.shares_like(later) || is_within(Self::shared_bytes, ANY_SHARED_BYTES as i64))
            && self.plan.spec.iter().map(|(id, _, formula)| (id, &formula.program)).all(|(id, program)| {
                // A constant may size shared memory, which only the driver can weigh.
                ours.code != theirs.code
                    || later.plan.spec.iter().any(|(own, _, f)| own == id && f.program == *program)
            })
    }

    fn threads(&self) -> Option<i64> {
        match (&self.plan.block, self.variant.code.first()?.entry.block) {
            (Some(axes), _) => {
                axes.iter().try_fold(1_i64, |all, axis| all.checked_mul(axis.program.as_constant()?))
            }
            (None, block) => block.map_or(Some(1), |block| crate::plan::volume(block).try_into().ok()),
        }
    }

    fn shared_bytes(&self) -> Option<i64> {
        let dynamic = self.plan.shared.as_ref().map_or(Some(0), |bytes| bytes.program.as_constant());
        dynamic?.checked_add_unsigned(self.static_bytes())
    }

    fn static_bytes(&self) -> u64 {
        self.variant.code.iter().map(|code| code.entry.needs.shared_bytes).max().unwrap_or(0)
    }

    /// Whether it has the same dynamic shared memory as `later` in every call, and no more that is static.
    /// One text can mean two amounts, through `let`.
    fn shares_like(&self, later: &Self) -> bool {
        let dynamic = |case: &Self| case.plan.shared.as_ref().map(|bytes| (&bytes.source, &bytes.program));
        dynamic(self) == dynamic(later) && self.static_bytes() <= later.static_bytes()
    }

    /// A descriptor, and the optional buffer that it gets, if no expression looks at that buffer.
    fn blind_slot(&self, scope: &Scope) -> Option<(usize, usize)> {
        self.plan.fills.iter().find_map(|filling| {
            let Fill::Buffer { param, .. } = filling.fill else { return None };
            let Input::Buffer(buffer) = scope.inputs[param] else { return None };
            let registers = buffer.registers;
            let own = (1..registers.len()).map(|offset| registers.address.plus(offset));
            let own = own.filter(|register| *register != registers.dense());
            let symbols = scope.shapes.merged.iter().map(|(symbol, _)| *symbol);
            let formulas = || self.plan.formulas().chain(&scope.require);
            let is_read = |register| formulas().any(|formula| formula.program.bits_read(register) != 0);
            let is_descriptor = matches!(self.variant.slots[filling.slot].place, Place::Storage { .. });
            let is_optional = registers.optional && registers.listed.is_some();
            (is_descriptor && is_optional && !own.chain(symbols).any(is_read))
                .then_some((filling.slot, param))
        })
    }
}

/// Whether `ours` runs on every device that `theirs` does.
fn runs_wherever(ours: &Code, theirs: &Code) -> bool {
    let (needs, other) = (&ours.entry.needs, &theirs.entry.needs);
    let same_devices = match (ours.target, theirs.target) {
        (Target::Vulkan(ours), Target::Vulkan(theirs)) => ours <= theirs,
        (Target::Cuda(built), Target::Cuda(other)) => {
            let reach = |portability, format| match (portability, format) {
                (Portability::Exact, _) => 0,
                (Portability::Family, _) => 1,
                (_, Format::Cubin) => 2,
                _ => 3,
            };
            reach(built.portability, ours.format) >= reach(other.portability, theirs.format)
                && check_architecture(built, ours.format, other.capability).is_ok()
        }
        (Target::Spirv64, Target::Spirv64) => needs.isa <= other.isa,
        (ours, theirs) => ours == theirs,
    };
    same_devices
        && needs.driver <= other.driver
        && needs.features.is_subset(&other.features)
        && needs.shared_bytes <= other.shared_bytes.max(ANY_SHARED_BYTES)
        && ours.entry.cluster.is_none()
}
