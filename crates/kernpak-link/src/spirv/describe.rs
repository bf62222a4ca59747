//! Writes a type out for an error message.

use kernpak_image::internals::Named;
use spirv::{Decoration, Op, StorageClass};

use super::inst::Id;
use super::program::Program;

/// Such as `fn(i32, *Function f32x4) -> void`. A large or circular type is cut short.
pub(super) fn describe(program: &Program, ty: Id) -> String {
    Describer { program, budget: 48 }.ty(ty)
}

struct Describer<'a> {
    program: &'a Program,
    /// How many more types may be written.
    budget: usize,
}

impl Describer<'_> {
    fn ty(&mut self, id: Id) -> String {
        let program = self.program;
        let Some(ty) = program.globals.get(&id).filter(|_| self.budget > 0) else { return "...".into() };
        self.budget -= 1;
        let stride = program.decoration(id, Decoration::ArrayStride);
        let stride = stride.map_or(String::new(), |stride| format!(" stride {stride}"));
        match ty.op {
            Op::TypeInt => format!("{}{}", if ty.word(2) == 0 { 'u' } else { 'i' }, ty.word(1)),
            Op::TypeFloat => format!("f{}", ty.word(1)),
            Op::TypeVector | Op::TypeMatrix => format!("{}x{}", self.ty(ty.word(1)), ty.word(2)),
            Op::TypeArray => {
                let length = program.global(ty.word(2), Op::Constant);
                let length = length.map_or("_".into(), |length| length.word(2).to_string());
                format!("{}[{length}{stride}]", self.ty(ty.word(1)))
            }
            Op::TypeRuntimeArray => format!("{}[{}]", self.ty(ty.word(1)), stride.trim()),
            Op::TypePointer => match StorageClass::from_u32(ty.word(1)) {
                Some(class) => format!("*{class:?} {}", self.ty(ty.word(2))),
                None => format!("*{} {}", ty.word(1), self.ty(ty.word(2))),
            },
            Op::TypeStruct => format!("{{{}}}", self.list(id, ty.tail(1))),
            Op::TypeFunction => format!("fn({}) -> {}", self.list(id, ty.tail(2)), self.ty(ty.word(1))),
            op => op.name().trim_start_matches("Type").to_ascii_lowercase(),
        }
    }

    fn list(&mut self, owner: Id, types: &[Id]) -> String {
        let decorations = self.program.decorations(owner);
        let items = (0..).zip(types).take(self.budget + 1).map(|(member, &ty)| {
            let key = [member, Decoration::Offset as u32];
            match decorations
                .iter()
                .find(|inst| inst.op == Op::MemberDecorate && inst.tail(1).starts_with(&key))
            {
                Some(offset) => format!("{} at {}", self.ty(ty), offset.word(3)),
                None => self.ty(ty),
            }
        });
        items.collect::<Vec<_>>().join(", ")
    }
}
