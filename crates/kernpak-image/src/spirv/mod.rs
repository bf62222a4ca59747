//! Reads SPIR-V: Vulkan's dialect here, and that of OpenCL and Level Zero in `kernel`.

mod check;
mod constants;
mod features;
mod flow;
mod grammar;
mod instruction;
mod kernel;
mod members;
mod module;
pub(crate) mod names;
pub(crate) mod raw;
mod reach;
mod sizes;
mod slots;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::{DType, Entry, Format, SpecConstant, Target, Version, sort};
use spirv::{Decoration, ExecutionModel, Op};

use self::constants::Constants;
use self::instruction::Instruction;
use self::module::Module;
use self::reach::Reach;
use self::types::{SpecializedLength, Types};
use crate::budget::Budget;
use crate::{EntryPoint, Error, Image, Refused, Specialized};

pub(crate) fn read(bytes: &[u8], budget: &Budget) -> Result<Image, Error> {
    let words = instruction::words(bytes)?;
    let module = checked(&words, budget)?;
    if module.is_kernel {
        return kernel::read(bytes, &module);
    }
    let analysis = Analysis::new(&module)?;
    let vulkan = match module.version.minor {
        0 => 0,
        1..=3 => 1,
        4 | 5 => 2,
        _ => 3,
    };
    let target = Target::Vulkan(Version::new(1, vulkan));
    // A shim marks its stub with an instruction set that no driver knows.
    let sets = module.all(Op::ExtInstImport).map(|set| set.string(1));
    let unfused = sets.filter(|set| set.starts_with(kernpak_package::micro::SYMBOL_PREFIX));
    let imports: BTreeSet<_> = sort::tree(module.imports.values().cloned().chain(unfused));
    let image = image(bytes, &module, target, |entry| analysis.entry_point(entry))?;
    Ok(Image { imports: imports.into_iter().collect(), whole: analysis.common, ..image })
}

/// A shader cannot ask for a subgroup size, so one that a microkernel needs is noted in an `OpString`, after this.
pub const SUBGROUP_NOTE: &str = "kernpak.subgroup_size=";

/// What the dialects share: the exports, and each entry point as `read` gives or refuses it.
fn image(
    bytes: &[u8],
    module: &Module<'_>,
    target: Target,
    read: impl Fn(&Instruction<'_>) -> Result<EntryPoint, Failure>,
) -> Result<Image, Error> {
    let (mut entries, mut refused) = (Vec::new(), Vec::new());
    // Each entry point takes a few quick looks at every global.
    module.budget.work(module.all(Op::EntryPoint).count().saturating_mul(module.globals().len() / 8))?;
    for entry in module.all(Op::EntryPoint) {
        match read(entry) {
            Ok(entry) => entries.push(module.budget.keep(entry)?),
            Err(Failure::Refused(reason)) => refused.push(Refused { name: entry.string(2), reason }),
            Err(Failure::Malformed(error)) => return Err(error),
        }
    }
    Ok(Image { refused, exports: module.exports(), ..Image::new(bytes, Format::Spirv, target, entries) })
}

/// Refuses the entry point `inst` unless its execution model is `wanted`.
fn expect_stage(inst: &Instruction<'_>, wanted: ExecutionModel) -> Result<(), Failure> {
    match ExecutionModel::from_u32(inst.word(0)) {
        Some(stage) if stage == wanted => Ok(()),
        stage => {
            let stage = stage.map_or(inst.word(0).to_string(), |stage| format!("{stage:?}"));
            Err(Failure::Refused(format!("its stage is {stage}, not compute")))
        }
    }
}

/// Checks a Vulkan SPIR-V module, and gives the sizes of the compute entry point `entry` once
/// `constants` are folded in. Run it just before a driver sees the module.
///
/// Each constant is a `SpecId` and its bits, zero-extended. As in Vulkan, an id that the module
/// lacks is ignored. Constants that leave the work-group or an array without a positive size are
/// an error.
///
/// # The check
///
/// Malformed SPIR-V can make a driver end the process, so this and [`read`](crate::read) check the
/// header, the dialect and the memory model; the operands that each opcode requires; that each id
/// is in bounds, defined once, and in scope where it is used; that types, pointers, functions and
/// blocks stand where they are required; that functions and blocks are closed; and that nothing
/// recurses.
///
/// That catches truncation and most damage, but it does not prove the module valid, as `spirv-val`
/// would. Operand types, dominance, structured control flow, optional operands and the capabilities
/// that instructions need are not checked, nor is what the code does when it runs. Unknown opcodes
/// pass if the module declares an unknown capability.
///
/// The Kernel dialect, which only `read` takes, may recurse, and may use any opcode in the range of
/// extensions once it declares one.
pub fn specialize(spirv: &[u8], entry: &str, constants: &[(u32, u64)]) -> Result<Specialized, Error> {
    let (words, budget) = (instruction::words(spirv)?, Budget::for_file(spirv.len() as u64));
    let module = checked(&words, &budget)?;
    if module.is_kernel {
        return Err(Error::KernelDialect);
    }
    let computes =
        || module.all(Op::EntryPoint).filter(|inst| inst.word(0) == ExecutionModel::GLCompute as u32);
    let inst = computes().find(|inst| inst.string(2) == entry).ok_or_else(|| Error::NoEntry {
        name: entry.into(),
        known: computes().map(|inst| inst.string(2)).collect(),
    })?;
    let invalid = |reason| Error::Specialization { entry: entry.into(), reason };
    if let Some(name) = module.imports.values().min() {
        return Err(invalid(format!("the module imports `{name}`, so it needs a link first")));
    }
    let constants = Constants::new(&module, constants);
    let types = Types::new(&module, &constants, SpecializedLength::Evaluated)?;
    let mut block = [0; 3];
    for ((size, axis), name) in
        block.iter_mut().zip(sizes::block(&module, &constants, inst)?).zip(["x", "y", "z"])
    {
        *size =
            axis.size.ok_or_else(|| invalid(format!("its work-group size in {name} is 0 or undefined")))?;
    }
    if let Some(array) = module.all(Op::TypeArray).find(|array| constants.length(array.word(2)).is_none()) {
        let id = array.word(2);
        let name = module.name(id, None).map_or(format!("%{id}"), |name| format!("`{name}`"));
        let value = constants.scalar(id).map_or("undefined".into(), |lane| lane.signed().to_string());
        return Err(invalid(format!("the array length {name} is {value}, and must be at least 1")));
    }
    let shared_bytes = sizes::shared_bytes(&module, &types, &Reach::new(&module, inst.word(1))?);
    Ok(Specialized { words, block, shared_bytes })
}

fn checked<'a>(words: &'a [u32], budget: &'a Budget) -> Result<Module<'a>, Error> {
    let module = Module::parse(words, budget)?;
    check::check(&module)?;
    Ok(module)
}

/// Why an entry point is not returned.
enum Failure {
    Refused(String),
    Malformed(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Malformed(error)
    }
}

/// What a module's entry points share, with specialization constants at their defaults.
struct Analysis<'a> {
    module: &'a Module<'a>,
    constants: Constants<'a>,
    types: Types,
    /// The types without the arrays that specialization constants size.
    fixed_types: Types,
    /// The parts of an entry that are the same for all.
    common: Entry,
}

impl<'a> Analysis<'a> {
    fn new(module: &'a Module<'a>) -> Result<Self, Error> {
        let constants = Constants::new(module, &[]);
        let types = Types::new(module, &constants, SpecializedLength::Evaluated)?;
        let fixed_types = Types::new(module, &constants, SpecializedLength::Zero)?;
        let mut common = Entry::default();
        common.subgroup_size =
            module.all(Op::String).find_map(|text| text.string(1).strip_prefix(SUBGROUP_NOTE)?.parse().ok());
        common.needs.isa = Some(module.version);
        common.needs.features = features::features(module, &fixed_types);
        common.spec_constants = spec_constants(module, |ty| types.element(ty));
        Ok(Self { module, constants, types, fixed_types, common })
    }

    fn entry_point(&self, inst: &Instruction<'_>) -> Result<EntryPoint, Failure> {
        expect_stage(inst, ExecutionModel::GLCompute)?;
        let reach = Reach::new(self.module, inst.word(1))?;
        let axes = sizes::block(self.module, &self.constants, inst)?;
        let mut entry = self.common.clone();
        entry.name = inst.string(2);
        entry.block = Some(axes.map(|axis| axis.size.unwrap_or(1)));
        entry.block_ids = axes.map(|axis| axis.spec_id);
        entry.needs.shared_bytes = sizes::shared_bytes(self.module, &self.fixed_types, &reach);
        let slots::Interface { slots, writes, effects, warnings } = slots::interface(self, &reach)?;
        Ok(EntryPoint { entry, slots, aliases: Vec::new(), writes, effects, warnings })
    }
}

fn spec_constants(module: &Module<'_>, dtype: impl Fn(u32) -> Option<DType>) -> Vec<SpecConstant> {
    let mut by_id = BTreeMap::<u32, SpecConstant>::new();
    for inst in module.globals().iter().filter(|inst| inst.op.is_some_and(Op::is_constant)) {
        let id = module.decoration(inst.word(1), None, Decoration::SpecId);
        // One id may set both a work-group axis, which has no name, and a named constant.
        if let (Some(id), Some(dtype)) = (id, dtype(inst.word(0)))
            && by_id.get(&id).is_none_or(|known| known.name.is_none())
        {
            by_id.insert(id, SpecConstant::new(id, module.name(inst.word(1), None), dtype));
        }
    }
    by_id.into_values().collect()
}
