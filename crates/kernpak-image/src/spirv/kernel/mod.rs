//! Reads SPIR-V of the Kernel dialect, which OpenCL C and SYCL compile to and Level Zero takes.

mod layout;
mod pointers;
mod slots;

use std::collections::BTreeSet;

use kernpak_package::{DType, Entry, Target, Type, sort};
use spirv::{Capability, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass};

use self::layout::Layouts;
use self::pointers::Pointers;
use self::slots::{Parameter, source_list};
use super::constants::Constants;
use super::instruction::Instruction;
use super::module::Module;
use super::reach::Reach;
use super::{Failure, sizes, types};
use crate::spirv::names::Named;
use crate::{EntryPoint, Error, Image, opencl};

/// Far more than fit in the few KiB that drivers allow. It bounds the work for one kernel.
const MAX_PARAMETERS: usize = 4096;

pub(super) fn read(bytes: &[u8], module: &Module<'_>) -> Result<Image, Error> {
    let constants = Constants::new(module, &[]);
    let mut whole = Entry::default();
    whole.needs.isa = Some(module.version);
    whole.needs.features = features(module);
    whole.spec_constants = super::spec_constants(module, |ty| constant_type(module.definition(ty)?));
    let reader = Reader { module, layouts: Layouts::new(module, &constants), constants, whole };
    let image = super::image(bytes, module, Target::Spirv64, |entry| reader.entry_point(entry))?;
    let imports = module.imports.iter().filter(|(id, name)| {
        !module.has(**id, Decoration::BuiltIn)
            && !opencl::driver_provides(name)
            && image.exports.binary_search(name).is_err()
    });
    let imports: BTreeSet<_> = sort::tree(imports.map(|(_, name)| name.clone()));
    Ok(Image { imports: imports.into_iter().collect(), whole: reader.whole, ..image })
}

/// Integers have no sign in this dialect. They are called signed, as C's literals are.
fn constant_type(ty: &Instruction<'_>) -> Option<DType> {
    match ty.op? {
        Op::TypeBool => Some(DType::Bool),
        Op::TypeInt => DType::integer(types::dtype(ty)?.bytes(), true),
        Op::TypeFloat => types::dtype(ty),
        _ => None,
    }
}

/// What a device may lack and can report. A driver compiles the whole module, so all kernels share it.
fn features(module: &Module<'_>) -> BTreeSet<String> {
    // LLVM's translator declares only Float16Buffer, which allows no such value, for any use of `half`.
    let is_half = |ty: &Instruction<'_>| ty.is(Op::TypeFloat) && types::dtype(ty) == Some(DType::F16);
    let has_halves =
        module.instructions.iter().filter_map(|inst| module.definition(inst.result_type()?)).any(|ty| {
            is_half(ty) || (ty.is(Op::TypeVector) && module.definition(ty.word(1)).is_some_and(is_half))
        });
    let optional =
        [(Capability::Float16, has_halves), (Capability::Float64, false), (Capability::Int64Atomics, false)];
    let needed =
        optional.into_iter().filter(|&(capability, is_implied)| is_implied || module.declares(capability));
    sort::tree(needed.map(|(capability, _)| capability.name()))
}

struct Reader<'a> {
    module: &'a Module<'a>,
    constants: Constants<'a>,
    layouts: Layouts,
    whole: Entry,
}

impl Reader<'_> {
    fn entry_point(&self, inst: &Instruction<'_>) -> Result<EntryPoint, Failure> {
        super::expect_stage(inst, ExecutionModel::Kernel)?;
        let module = self.module;
        let ids: Vec<_> = module.parameters(inst.word(1)).collect();
        if ids.len() > MAX_PARAMETERS {
            return Err(Failure::Refused(format!(
                "it has {} parameters, more than {MAX_PARAMETERS}",
                ids.len()
            )));
        }
        let reach = Reach::new(module, inst.word(1))?;
        let pointers = Pointers::new(module, &reach);
        let mut kernel = opencl::entry_point(
            self.entry(inst, &reach)?,
            Vec::new(),
            pointers.reaches_out(),
            module.budget,
        )?;
        let [types, qualifiers] = ["kernel_arg_type", "kernel_arg_type_qual"]
            .map(|list| source_list(module, list, &kernel.entry.name, ids.len()));
        for (index, id) in ids.into_iter().enumerate() {
            let parameter = Parameter {
                module,
                layouts: &self.layouts,
                id,
                usage: pointers.usage(id, module.budget)?,
                source_type: types.get(index).map_or("", String::as_str),
                is_const: qualifiers.get(index).is_some_and(|words| words.contains("const")),
            };
            let refuse =
                |what| Failure::Refused(opencl::refusal(index, module.name(id, None).as_deref(), what));
            let slot = parameter.slot().map_err(refuse)?;
            if matches!(slot.ty, Type::Buffer(_)) {
                kernel.writes.extend(parameter.usage.written.then_some(index));
                if parameter.is_padded() {
                    let name = slot.name.as_ref().map_or(index.to_string(), |name| format!("`{name}`"));
                    kernel
                        .warnings
                        .push(format!("the buffer {name} holds vectors of 3, which are padded to 4"));
                }
            }
            kernel.slots.push(slot);
        }
        Ok(kernel)
    }

    fn entry(&self, inst: &Instruction<'_>, reach: &Reach) -> Result<Entry, Error> {
        let mut entry = self.whole.clone();
        entry.name = inst.string(2);
        if let Some(axes) = sizes::declared_block(self.module, &self.constants, inst)? {
            entry.block = Some(axes.map(|axis| axis.size.unwrap_or(1)));
            entry.block_ids = axes.map(|axis| axis.spec_id);
        }
        entry.max_block = self.sizes(inst, ExecutionMode::MaxWorkgroupSizeINTEL)?;
        entry.subgroup_size = self.sizes(inst, ExecutionMode::SubgroupSize)?.map(|[size]| size);
        let locals = self.module.global_variables().filter(|variable| {
            variable.class == Some(StorageClass::Workgroup) && reach.ids.contains(&variable.id)
        });
        entry.needs.shared_bytes = locals.fold(0, |free, variable| {
            self.layouts.place(
                free,
                variable.ty,
                self.module.decoration(variable.id, None, Decoration::Alignment),
            )
        });
        Ok(entry)
    }

    /// The operands of the execution mode `mode`, if `entry` has it.
    fn sizes<const N: usize>(
        &self,
        entry: &Instruction<'_>,
        mode: ExecutionMode,
    ) -> Result<Option<[u32; N]>, Error> {
        let read = |inst: &Instruction<'_>| {
            let sizes = <[u32; N]>::try_from(inst.tail(2)).ok().filter(|sizes| !sizes.contains(&0));
            sizes.ok_or_else(|| {
                inst.error(
                    format_args!("{} {:?}", mode.name(), inst.tail(2)),
                    format_args!("{N} of at least 1"),
                )
            })
        };
        self.module.mode(entry, Op::ExecutionMode, mode).map(read).transpose()
    }
}
