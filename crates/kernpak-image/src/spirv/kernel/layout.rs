//! The sizes of types under the rules of OpenCL C.

use std::collections::HashMap;

use spirv::{Decoration, Op};

use crate::spirv::constants::Constants;
use crate::spirv::instruction::Instruction;
use crate::spirv::module::{Module, is_pointer};

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// With the padding at its end, and without the arrays that specialization constants size.
    pub(super) bytes: u64,
    align: u64,
    /// Whether it has such an array.
    pub(super) is_specialized: bool,
}

impl Layout {
    /// Scalars and vectors are aligned to their size, which is a power of two.
    fn natural(bytes: u64) -> Option<Self> {
        let bytes = bytes.checked_next_power_of_two()?;
        Some(Self { bytes, align: bytes, is_specialized: false })
    }
}

/// Types that are opaque, or too large to count, have no layout.
pub(super) struct Layouts(HashMap<u32, Layout>);

impl Layouts {
    pub(super) fn new(module: &Module<'_>, constants: &Constants<'_>) -> Self {
        // Pointers come first, since a struct may hold one that is declared after it.
        let pointers = module.globals().iter().filter(|inst| is_pointer(inst));
        let mut layouts =
            Self(pointers.filter_map(|inst| Some((inst.word(0), Layout::natural(8)?))).collect());
        for inst in module.globals() {
            if let Some(layout) = layouts.lay_out(module, constants, inst) {
                layouts.0.insert(inst.word(0), layout);
            }
        }
        layouts
    }

    pub(super) fn get(&self, ty: u32) -> Option<Layout> {
        self.0.get(&ty).copied()
    }

    /// Where a variable of type `ty` ends, if it is placed at or after `free`.
    pub(super) fn place(&self, free: u64, ty: u32, align: Option<u32>) -> u64 {
        self.get(ty).map_or(free, |layout| {
            let start = free.checked_next_multiple_of(align.map_or(layout.align, u64::from).max(1));
            start.unwrap_or(u64::MAX).saturating_add(layout.bytes)
        })
    }

    fn lay_out(
        &self,
        module: &Module<'_>,
        constants: &Constants<'_>,
        inst: &Instruction<'_>,
    ) -> Option<Layout> {
        let (first, second) = (inst.word(1), inst.word(2));
        match inst.op? {
            Op::TypeBool => Layout::natural(1),
            Op::TypeInt | Op::TypeFloat => Layout::natural(first.div_ceil(8).into()),
            Op::TypeVector => Layout::natural(self.get(first)?.bytes.checked_mul(second.into())?),
            Op::TypeArray if constants.is_specialized(second) => {
                Some(Layout { bytes: 0, is_specialized: true, ..self.get(first)? })
            }
            Op::TypeArray => {
                let element = self.get(first)?;
                Some(Layout { bytes: element.bytes.checked_mul(constants.scalar(second)?.bits)?, ..element })
            }
            Op::TypeStruct => {
                let is_packed = module.has(inst.word(0), Decoration::CPacked);
                let mut whole = Layout { bytes: 0, align: 1, is_specialized: false };
                for &member in inst.tail(1) {
                    let member = self.get(member)?;
                    let align = if is_packed { 1 } else { member.align };
                    whole.bytes = whole.bytes.checked_next_multiple_of(align)?.checked_add(member.bytes)?;
                    whole.align = whole.align.max(align);
                    whole.is_specialized |= member.is_specialized;
                }
                Some(Layout { bytes: whole.bytes.checked_next_multiple_of(whole.align)?, ..whole })
            }
            _ => None,
        }
    }
}
