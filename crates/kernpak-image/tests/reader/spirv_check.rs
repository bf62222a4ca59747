//! Each rule of the structural check, broken once in a valid module.

use ::spirv::Op;
use kernpak_image::{Error, read, specialize};

use crate::spirv::module;
use crate::{assert_contains, image, only};

/// A module as its header and then its instructions, each an opcode and operands.
struct Module(Vec<Vec<u32>>);

impl Module {
    fn new(name: &str) -> Self {
        let words: Vec<_> = module(name).as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let (mut parts, mut rest) = (vec![words[..5].to_vec()], &words[5..]);
        while let Some(first) = rest.first() {
            let (inst, tail) = rest.split_at(*first as usize >> 16);
            parts.push([&[first & 0xffff], &inst[1..]].concat());
            rest = tail;
        }
        Self(parts)
    }

    fn position(&self, op: Op) -> usize {
        self.0.iter().position(|inst| inst[0] == op as u32).unwrap()
    }

    fn first(&mut self, op: Op) -> &mut Vec<u32> {
        let at = self.position(op);
        &mut self.0[at]
    }

    fn last(&mut self, op: Op) -> &mut Vec<u32> {
        self.0.iter_mut().rfind(|inst| inst[0] == op as u32).unwrap()
    }

    fn remove(&mut self, op: Op) {
        self.0.remove(self.position(op));
    }

    fn insert_after(&mut self, op: Op, inst: Vec<u32>) {
        self.0.insert(self.position(op) + 1, inst);
    }

    fn repeat(&mut self, op: Op) {
        let inst = self.first(op).clone();
        self.insert_after(op, inst);
    }

    fn bytes(mut self) -> Vec<u8> {
        self.0[1..].iter_mut().for_each(|inst| inst[0] |= (inst.len() as u32) << 16);
        self.0.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }
}

#[track_caller]
fn assert_refused(name: &str, message: &str, damage: impl FnOnce(&mut Module)) {
    let mut module = Module::new(name);
    damage(&mut module);
    let bytes = module.bytes();
    let error = read(&bytes).map(drop).unwrap_err();
    assert_contains(&error.to_string(), message);
    assert_eq!(specialize(&bytes, "main", &[]), Err(error));
}

#[test]
fn the_header_and_modes_are_checked() {
    assert_refused("blocks", "found version 1.7, wanted 1.0 to 1.6", |m| m.0[0][1] = 0x1_0700);
    assert_refused("blocks", "at byte 12: found an id bound of 0", |m| m.0[0][3] = 0);
    assert_refused("blocks", "wanted an id from 1 to below 9", |m| m.0[0][3] = 9);
    assert_refused("blocks", "0 OpMemoryModel", |m| m.remove(Op::MemoryModel));
    assert_refused("blocks", "2 OpMemoryModel", |m| m.repeat(Op::MemoryModel));
    assert_refused("blocks", "`main` again", |m| m.repeat(Op::EntryPoint));
    assert_refused("blocks", "Kernel (OpenCL) dialect", |m| m.first(Op::Capability)[1] = 6);
    assert_refused("unusual", "`main` with no work-group size", |m| m.remove(Op::ExecutionModeId));
}

#[test]
fn operands_are_checked() {
    assert_refused("blocks", "OpLoad of 3 words", |m| m.first(Op::Load).truncate(3));
    assert_refused("blocks", "OpReturn of 2 words", |m| m.first(Op::Return).push(0));
    assert_refused("blocks", "OpEntryPoint of 4 words", |m| m.first(Op::EntryPoint).truncate(4));
    assert_refused("blocks", "opcode 9999", |m| m.insert_after(Op::Label, vec![9999]));
    assert_refused("blocks", "wanted one definition of each id", |m| m.repeat(Op::TypeVoid));
    assert_refused("blocks", "OpFMul using %9999, which nothing defines", |m| m.first(Op::FMul)[4] = 9999);
    assert_refused("blocks", "wanted a type", |m| m.first(Op::FMul)[1] = m.first(Op::Constant)[2]);
    assert_refused("blocks", "wanted a pointer", |m| m.first(Op::Store)[1] = m.first(Op::Constant)[2]);
    assert_refused("blocks", "an earlier declaration", |m| {
        m.first(Op::TypeStruct)[2] = m.first(Op::TypeStruct)[1]
    });
    assert_refused("blocks", "OpTypeInt of 0 bits", |m| m.first(Op::TypeInt)[2] = 0);
}

#[test]
fn functions_and_blocks_are_checked() {
    assert_refused("blocks", "OpFunction inside a function", |m| m.remove(Op::FunctionEnd));
    assert_refused("blocks", "OpFunctionEnd inside a block", |m| m.remove(Op::Return));
    assert_refused("blocks", "outside a block", |m| m.remove(Op::Label));
    assert_refused("blocks", "OpReturn outside a function", |m| {
        m.insert_after(Op::TypeVoid, vec![Op::Return as u32])
    });
    assert_refused("blocks", "an id of this function", |m| m.last(Op::Load)[3] = m.first(Op::AccessChain)[2]);
    assert_refused("blocks", "a function that takes", |m| m.first(Op::FunctionCall).push(1));
    assert_refused("blocks", "a function with a body", |m| {
        m.first(Op::EntryPoint)[2] = m.first(Op::TypeVoid)[1]
    });
    assert_refused("unusual", "a block of this function", |m| m.first(Op::Branch)[1] = m.first(Op::Load)[2]);
    assert_refused("import", "OpFunction with no body", |m| m.remove(Op::Decorate));
    assert_refused("import", "the recursive function", |m| {
        m.first(Op::FunctionCall)[3] = m.last(Op::Function)[2]
    });
}

#[test]
fn a_newer_capability_may_bring_newer_instructions() {
    let mut module = Module::new("blocks");
    module.insert_after(Op::Capability, vec![Op::Capability as u32, 1234]);
    let pointer = module.last(Op::AccessChain)[2];
    module.insert_after(Op::FMul, vec![9999, pointer]);
    let main = only(image(&module.bytes()).entries);
    assert_eq!(Vec::from_iter(main.entry.needs.features), ["Capability1234"]);
}

#[test]
fn types_nested_without_end_do_not_overflow_the_stack() {
    assert_refused("unusual", "nested 256 deep", |m| {
        let (at, first) = (m.position(Op::TypeStruct), m.0[0][3]);
        let inner = |id| if id == first { m.0[at][1] } else { id - 1 };
        let nest: Vec<_> =
            (first..first + 5000).map(|id| vec![Op::TypeStruct as u32, id, inner(id), inner(id)]).collect();
        m.0.splice(at + 1..at + 1, nest);
        m.0[0][3] += 5000;
    });
}

#[test]
fn only_spirv_can_be_specialized() {
    assert!(matches!(specialize(b".version 8.0", "main", &[]), Err(Error::Malformed { offset: 0, .. })));
}
