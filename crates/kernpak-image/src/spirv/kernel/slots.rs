//! A slot for each parameter of a kernel.

use kernpak_package::{Access, DType, Place, Slot, Type};
use spirv::{FunctionParameterAttribute, Op, StorageClass};

use super::layout::Layouts;
use super::pointers::Usage;
use crate::opencl;
use crate::spirv::instruction::Instruction;
use crate::spirv::module::{Module, is_pointer};
use crate::spirv::types::dtype;

/// The largest value that is read. Drivers allow a few KiB for all parameters together.
const MAX_BYTES: u64 = 0xffff;

/// One item for each parameter of `kernel`, from the string in which LLVM's translator can keep
/// the source's `list`. Empty if there is none, or if its count is off, as with commas in a template.
pub(super) fn source_list(module: &Module<'_>, list: &str, kernel: &str, count: usize) -> Vec<String> {
    let prefix = format!("{list}.{kernel}.");
    let mut lists = module.all(Op::String).filter(|inst| inst.starts_with(1, &prefix)).filter_map(|inst| {
        Some(
            inst.string(1).strip_prefix(&prefix)?.split_terminator(',').map(String::from).collect::<Vec<_>>(),
        )
    });
    lists.find(|items| items.len() == count).unwrap_or_default()
}

pub(super) struct Parameter<'a> {
    pub(super) module: &'a Module<'a>,
    pub(super) layouts: &'a Layouts,
    pub(super) id: u32,
    pub(super) usage: Usage,
    /// Its type as the source wrote it, or nothing.
    pub(super) source_type: &'a str,
    pub(super) is_const: bool,
}

impl Parameter<'_> {
    /// The error says what the parameter is instead, such as "an image".
    pub(super) fn slot(&self) -> Result<Slot, &'static str> {
        use StorageClass::{
            CrossWorkgroup, DeviceOnlyALTERA, Function, Generic, HostOnlyALTERA, UniformConstant, Workgroup,
        };
        let name = self.module.name(self.id, None);
        let ty = self.module.type_of(self.id).ok_or("of a type that an extension defines")?;
        let ty = match self.module.class_of(self.id) {
            _ if !is_pointer(ty) => self.value(ty)?,
            Some(Workgroup) => return Ok(opencl::local_slot(name)),
            Some(Function) if self.module.has_attribute(self.id, FunctionParameterAttribute::ByVal) => {
                self.aggregate(ty.word(2))?
            }
            Some(UniformConstant) => Type::pointer(Access::In, self.element()),
            Some(CrossWorkgroup | Generic | DeviceOnlyALTERA | HostOnlyALTERA) => {
                Type::pointer(self.access(), self.element())
            }
            _ => return Err("a pointer to memory that a host cannot address"),
        };
        Ok(Slot::new(name, ty, Place::Parameter))
    }

    /// Whether it points to vectors of three, each of which takes the room of four.
    pub(super) fn is_padded(&self) -> bool {
        self.pointee().is_some_and(|ty| ty.is(Op::TypeVector) && ty.word(2) == 3)
    }

    fn pointee(&self) -> Option<&Instruction<'_>> {
        self.module.definition(self.module.type_of(self.id).filter(|ty| ty.is(Op::TypePointer))?.word(2))
    }

    fn value(&self, ty: &Instruction<'_>) -> Result<Type, &'static str> {
        match ty.op {
            Some(Op::TypeInt | Op::TypeFloat) => {
                let dtype = dtype(ty).ok_or("a number of an unusual width or encoding")?;
                let bare = if dtype.is_float() { Type::Scalar(dtype) } else { Type::Integer(dtype.bytes()) };
                let declared = opencl::built_in_type(self.source_type).filter(|(_, lanes)| *lanes == 1);
                Ok(declared.and_then(|(dtype, _)| bare.unify(&Type::Scalar(dtype))).unwrap_or(bare))
            }
            Some(Op::TypeBool) => Ok(Type::Scalar(DType::Bool)),
            Some(Op::TypeVector | Op::TypeStruct | Op::TypeArray) => self.aggregate(ty.word(0)),
            Some(Op::TypeImage | Op::TypeSampledImage) => Err("an image"),
            Some(Op::TypeSampler) => Err("a sampler"),
            Some(Op::TypePipe | Op::TypePipeStorage) => Err("a pipe"),
            Some(Op::TypeQueue) => Err("a device queue"),
            _ => Err("an opaque object"),
        }
    }

    fn aggregate(&self, ty: u32) -> Result<Type, &'static str> {
        match self.layouts.get(ty).filter(|layout| !layout.is_specialized) {
            Some(layout) if (1..=MAX_BYTES).contains(&layout.bytes) => Ok(Type::Struct(layout.bytes as u32)),
            Some(_) => Err("a struct that is empty or takes 64 KiB or more"),
            None => Err("a struct of no fixed size"),
        }
    }

    /// Integers have no sign in this dialect, so only the source's type can name them.
    fn element(&self) -> Option<DType> {
        let declared = self.source_type.strip_suffix('*').unwrap_or_default();
        let built_in = opencl::built_in_type(declared).map(|(dtype, _)| dtype);
        if built_in.is_some() || declared == "void" {
            return built_in;
        }
        let mut ty = self.pointee()?;
        while ty.is(Op::TypeVector) || ty.is(Op::TypeArray) {
            ty = self.module.definition(ty.word(1))?;
        }
        dtype(ty).filter(|_| ty.is(Op::TypeFloat))
    }

    fn access(&self) -> Access {
        let is_declared = self.is_const
            || [FunctionParameterAttribute::NoWrite, FunctionParameterAttribute::NoReadWrite]
                .iter()
                .any(|&attribute| self.module.has_attribute(self.id, attribute));
        match self.usage {
            Usage { written: true, .. } => Access::InOut,
            Usage { maybe_written: true, .. } if !is_declared => Access::Unknown,
            _ => Access::In,
        }
    }
}
