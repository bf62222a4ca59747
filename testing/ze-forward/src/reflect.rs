//! What Level Zero's calls leave out and a driver reads from the SPIR-V.
//!
//! This shares no code with kernpak's own reader, so that the two cannot agree on a mistake.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;

use spirv::{
    Capability, Decoration, ExecutionMode, FunctionParameterAttribute, LinkageType, Op, StorageClass,
};

#[derive(Clone, Copy)]
pub enum Parameter {
    Pointer,
    Local,
    Value(usize),
    /// An image, a sampler or the like.
    Opaque,
}

#[derive(Clone, Default)]
pub struct Entry {
    pub name: CString,
    pub parameters: Vec<Parameter>,
    pub group: Option<[u32; 3]>,
    pub subgroup: Option<u32>,
}

#[derive(Default)]
pub struct Interface {
    pub entries: Vec<Entry>,
    /// The size of each specialization constant, by id.
    pub constants: HashMap<u32, usize>,
    pub imports: Vec<CString>,
    pub exports: Vec<CString>,
    /// Those exports that are not functions.
    pub variables: Vec<CString>,
}

#[derive(Clone, Copy)]
struct Shape {
    size: usize,
    alignment: usize,
}

#[derive(Default)]
struct Reader {
    interface: Interface,
    is_kernel: bool,
    /// The function of each of `interface.entries`.
    entry_ids: Vec<u32>,
    shapes: HashMap<u32, Shape>,
    /// Storage class and pointee.
    pointers: HashMap<u32, (u32, u32)>,
    integers: HashMap<u32, u32>,
    spec_ids: HashMap<u32, u32>,
    exported: HashMap<u32, CString>,
    packed: HashSet<u32>,
    by_value: HashSet<u32>,
    /// Functions that are named and not yet seen.
    awaited: HashSet<u32>,
    function: Option<u32>,
}

/// Also refuses the modules that make the OpenCL runtime end the process.
pub fn read(bytes: &[u8]) -> Result<Interface, String> {
    let (words, odd) = bytes.as_chunks();
    let words: Vec<u32> = words.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let ([spirv::MAGIC_NUMBER, version, _, _, _, body @ ..], []) = (&words[..], odd) else {
        return Err("the module is not little-endian SPIR-V".into());
    };
    if *version > 0x0001_0400 {
        return Err(format!("the module has SPIR-V version {version:#x}, and the device takes up to 1.4"));
    }
    let (mut reader, mut rest) = (Reader::default(), body);
    while let Some(first) = rest.first() {
        let Some(([_, operands @ ..], after)) = rest.split_at_checked((first >> 16) as usize) else {
            return Err(format!("the instruction at word {} is cut short", words.len() - rest.len()));
        };
        if let Some(op) = Op::from_u32(first & 0xffff) {
            reader.declaration(op, operands);
            reader.type_or_constant(op, operands);
        }
        rest = after;
    }
    if !reader.is_kernel {
        return Err("the module lacks the Kernel capability".into());
    }
    if reader.function.is_some() || !reader.awaited.is_empty() || !reader.exported.is_empty() {
        return Err("the module ends before its functions do".into());
    }
    Ok(reader.interface)
}

fn text(words: &[u32]) -> CString {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0);
    CString::new(bytes.collect::<Vec<_>>()).unwrap_or_default()
}

impl Reader {
    fn entry(&mut self, function: u32) -> Option<&mut Entry> {
        self.interface.entries.get_mut(self.entry_ids.iter().position(|id| *id == function)?)
    }

    fn declaration(&mut self, op: Op, operands: &[u32]) -> Option<()> {
        match (op, operands) {
            (Op::Capability, &[capability]) => self.is_kernel |= capability == Capability::Kernel as u32,
            (Op::EntryPoint, &[_, id, ref name @ ..]) => {
                self.entry_ids.push(id);
                self.awaited.insert(id);
                self.interface.entries.push(Entry { name: text(name), ..Entry::default() });
            }
            (Op::ExecutionMode, &[id, mode, ref values @ ..]) => match ExecutionMode::from_u32(mode)? {
                ExecutionMode::LocalSize => self.entry(id)?.group = values.try_into().ok(),
                ExecutionMode::SubgroupSize => self.entry(id)?.subgroup = values.first().copied(),
                _ => {}
            },
            (Op::Decorate, &[id, decoration, ref values @ ..]) => {
                self.decorate(id, Decoration::from_u32(decoration)?, values)
            }
            (Op::GroupDecorate, &[group, ref targets @ ..]) => {
                for set in [&mut self.by_value, &mut self.packed] {
                    if set.contains(&group) {
                        set.extend(targets);
                    }
                }
            }
            (Op::Function, &[_, id, ..]) => {
                self.awaited.remove(&id);
                self.exported.remove(&id);
                self.function = Some(id);
            }
            (Op::FunctionParameter, &[ty, id]) => {
                let parameter = self.parameter(ty, id);
                self.entry(self.function?)?.parameters.push(parameter);
            }
            (Op::Variable, &[_, id, ..]) => self.interface.variables.push(self.exported.remove(&id)?),
            (Op::FunctionEnd, _) => self.function = None,
            _ => {}
        }
        Some(())
    }

    fn decorate(&mut self, id: u32, decoration: Decoration, values: &[u32]) {
        match (decoration, values) {
            (Decoration::SpecId, &[spec_id]) => _ = self.spec_ids.insert(id, spec_id),
            (Decoration::CPacked, _) => _ = self.packed.insert(id),
            (Decoration::FuncParamAttr, &[what]) if what == FunctionParameterAttribute::ByVal as u32 => {
                self.by_value.insert(id);
            }
            (Decoration::LinkageAttributes, &[ref name @ .., linkage]) => {
                let name = text(name);
                let spelled = name.to_string_lossy();
                if linkage != LinkageType::Import as u32 {
                    self.exported.insert(id, name.clone());
                    self.interface.exports.push(name);
                } else if !spelled.contains("__spirv_") && !spelled.starts_with("llvm.") {
                    // The compiler supplies the others.
                    self.interface.imports.push(name);
                }
            }
            _ => {}
        }
    }

    fn type_or_constant(&mut self, op: Op, operands: &[u32]) -> Option<()> {
        let natural = |size| Shape { size, alignment: usize::max(size, 1) };
        let (id, shape) = match (op, operands) {
            (Op::TypeBool, &[id]) => (id, natural(1)),
            (Op::TypeInt | Op::TypeFloat, &[id, bits, ..]) => (id, natural(bits as usize / 8)),
            (Op::TypeVector, &[id, element, count]) => (
                id,
                natural(self.shapes.get(&element)?.size.checked_mul((count as usize).next_power_of_two())?),
            ),
            (Op::TypeArray, &[id, element, length]) => {
                let element = self.shapes.get(&element)?;
                (
                    id,
                    Shape {
                        size: element.size.checked_mul(*self.integers.get(&length)? as usize)?,
                        ..*element
                    },
                )
            }
            (Op::TypeStruct, &[id, ref members @ ..]) => {
                (id, self.structure(members, self.packed.contains(&id))?)
            }
            (Op::TypeForwardPointer, &[id, _]) => (id, natural(8)),
            (Op::TypePointer, &[id, class, pointee]) => {
                self.pointers.insert(id, (class, pointee));
                (id, natural(8))
            }
            (Op::Constant, &[_, id, low, ..]) => return self.integers.insert(id, low).map(drop),
            (Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse, &[ty, id, ..]) => {
                let size = self.shapes.get(&ty)?.size;
                return self.interface.constants.insert(*self.spec_ids.get(&id)?, size).map(drop);
            }
            _ => return None,
        };
        self.shapes.insert(id, shape).map(drop)
    }

    fn structure(&self, members: &[u32], packed: bool) -> Option<Shape> {
        let (mut size, mut alignment) = (0_usize, 1);
        for member in members {
            let member = self.shapes.get(member)?;
            let wanted = if packed { 1 } else { member.alignment };
            size = size.checked_next_multiple_of(wanted)?.checked_add(member.size)?;
            alignment = wanted.max(alignment);
        }
        Some(Shape { size: size.checked_next_multiple_of(alignment)?, alignment })
    }

    fn parameter(&self, ty: u32, id: u32) -> Parameter {
        let value = |ty| self.shapes.get(ty).map_or(Parameter::Opaque, |shape| Parameter::Value(shape.size));
        match self.pointers.get(&ty) {
            None => value(&ty),
            Some((_, pointee)) if self.by_value.contains(&id) => value(pointee),
            Some((class, _)) if *class == StorageClass::Workgroup as u32 => Parameter::Local,
            Some(_) => Parameter::Pointer,
        }
    }
}
