//! Evaluates a module's constants, given values for its specialization constants.

use std::collections::{HashMap, HashSet};

use spirv::{Decoration, Op};

use super::instruction::Instruction;
use super::module::Module;

/// The most components that a vector in an expression may have.
const MAX_LANES: usize = 16;

/// A scalar, or one component of a vector.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    /// Zero-extended from `width`.
    pub(super) bits: u64,
    width: u32,
    /// The specialization constant that this is an unchanged copy of.
    pub(super) spec_id: Option<u32>,
}

impl Lane {
    fn new(bits: u64, width: u32) -> Self {
        Self { bits: bits & (u64::MAX >> (64 - width)), width, spec_id: None }
    }

    pub(super) fn signed(self) -> i64 {
        (self.bits << (64 - self.width)) as i64 >> (64 - self.width)
    }
}

pub(super) struct Constants<'a> {
    module: &'a Module<'a>,
    /// Scalars and vectors. One whose value is undefined, such as a quotient by zero, is absent.
    values: HashMap<u32, Vec<Lane>>,
    specialized: HashSet<u32>,
}

impl<'a> Constants<'a> {
    /// Constants that `given` leaves out keep their defaults.
    pub(super) fn new(module: &'a Module<'a>, given: &[(u32, u64)]) -> Self {
        let given: HashMap<u32, u64> = given.iter().copied().collect();
        let mut constants = Self { module, values: HashMap::new(), specialized: HashSet::new() };
        for inst in module.globals().iter().filter(|inst| inst.op.is_some_and(Op::is_constant)) {
            let id = inst.word(1);
            let spec_id = module.decoration(id, None, Decoration::SpecId);
            if spec_id.is_some() || inst.ids().iter().any(|id| constants.specialized.contains(id)) {
                constants.specialized.insert(id);
            }
            if let Some(mut lanes) = constants.evaluate(inst) {
                if let (Some(spec_id), [lane]) = (spec_id, &mut lanes[..]) {
                    let bits = given.get(&spec_id).copied().unwrap_or(lane.bits);
                    let bits = if lane.width == 1 { u64::from(bits != 0) } else { bits };
                    *lane = Lane { spec_id: Some(spec_id), ..Lane::new(bits, lane.width) };
                }
                constants.values.insert(id, lanes);
            }
        }
        constants
    }

    pub(super) fn lanes(&self, id: u32) -> Option<&[Lane]> {
        self.values.get(&id).map(Vec::as_slice)
    }

    pub(super) fn scalar(&self, id: u32) -> Option<Lane> {
        self.lanes(id)?.first().copied()
    }

    /// Whether the value of `id` depends on a specialization constant.
    pub(super) fn is_specialized(&self, id: u32) -> bool {
        self.specialized.contains(&id)
    }

    /// The value of `id` as the length of an array, if it is a valid one.
    pub(super) fn length(&self, id: u32) -> Option<u64> {
        let (lane, ty) = (self.scalar(id)?, self.module.type_of(id)?);
        let is_negative = ty.word(2) != 0 && lane.signed() < 0;
        (ty.is(Op::TypeInt) && lane.bits > 0 && !is_negative).then_some(lane.bits)
    }

    /// The width and count of the lanes of a scalar or vector type.
    fn shape(&self, ty: u32) -> Option<(u32, usize)> {
        let (scalar, count) = match self.module.defined_by(ty, Op::TypeVector) {
            Some(vector) => (vector.word(1), vector.word(2) as usize),
            None => (ty, 1),
        };
        let scalar = self.module.definition(scalar)?;
        let width = match scalar.op? {
            Op::TypeBool => 1,
            Op::TypeInt | Op::TypeFloat => scalar.word(1),
            _ => return None,
        };
        ((1..=64).contains(&width) && count <= MAX_LANES).then_some((width, count))
    }

    fn evaluate(&self, inst: &Instruction<'_>) -> Option<Vec<Lane>> {
        let (width, count) = self.shape(inst.word(0))?;
        let splat = |bits| vec![Lane::new(bits, width); count];
        let lanes = match inst.op? {
            Op::ConstantTrue | Op::SpecConstantTrue => splat(1),
            Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull => splat(0),
            Op::Constant | Op::SpecConstant => splat(u64::from(inst.word(2)) | u64::from(inst.word(3)) << 32),
            Op::ConstantComposite | Op::SpecConstantComposite => {
                inst.tail(2).iter().map(|&id| self.scalar(id)).collect::<Option<_>>()?
            }
            Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => {
                vec![self.scalar(inst.word(2))?; count]
            }
            Op::SpecConstantOp => self.operation(Op::from_u32(inst.word(2))?, inst.tail(3), width, count)?,
            _ => return None,
        };
        (lanes.len() == count).then_some(lanes)
    }

    fn operation(&self, op: Op, operands: &[u32], width: u32, count: usize) -> Option<Vec<Lane>> {
        // A scalar stands for every lane, as the condition of a selection may.
        let lane = |id, index| self.lanes(id)?.get(index).copied().or_else(|| self.scalar(id));
        match (op, operands) {
            (Op::CompositeExtract, [composite, indices @ ..]) => self.extract(*composite, indices),
            (Op::CompositeInsert, &[object, vector, index]) => {
                let mut lanes = self.lanes(vector)?.to_vec();
                *lanes.get_mut(index as usize)? = self.scalar(object)?;
                Some(lanes)
            }
            (Op::VectorShuffle, [a, b, picks @ ..]) => {
                let both = [self.lanes(*a)?, self.lanes(*b)?].concat();
                picks.iter().map(|&pick| both.get(pick as usize).copied()).collect()
            }
            // Only the side taken needs a value.
            (Op::Select, &[condition, yes, no]) => (0..count)
                .map(|i| {
                    Some(Lane::new(
                        lane(if lane(condition, i)?.bits != 0 { yes } else { no }, i)?.bits,
                        width,
                    ))
                })
                .collect(),
            (_, &[a] | &[a, _]) => (0..count)
                .map(|i| Some(Lane::new(arithmetic(op, lane(a, i)?, lane(*operands.last()?, i)?)?, width)))
                .collect(),
            _ => None,
        }
    }

    fn extract(&self, mut id: u32, mut indices: &[u32]) -> Option<Vec<Lane>> {
        loop {
            match (self.lanes(id), indices) {
                (Some(lanes), []) => return Some(lanes.to_vec()),
                (Some(lanes), &[index]) => return Some(vec![*lanes.get(index as usize)?]),
                (None, [index, rest @ ..]) => {
                    let composite = self.module.definition(id)?;
                    let is_listed =
                        matches!(composite.op?, Op::ConstantComposite | Op::SpecConstantComposite);
                    (id, indices) = (*composite.tail(2).get(*index as usize).filter(|_| is_listed)?, rest);
                }
                _ => return None,
            }
        }
    }
}

/// The bits of `a op b`, before they are cut to the result's width. Unary operations ignore `b`.
fn arithmetic(op: Op, a: Lane, b: Lane) -> Option<u64> {
    let (x, y, sx, sy) = (a.bits, b.bits, a.signed(), b.signed());
    let shift = (y < a.width.into()).then_some(y);
    Some(match op {
        Op::UConvert | Op::Bitcast => x,
        Op::SConvert => sx as u64,
        Op::SNegate => x.wrapping_neg(),
        Op::Not | Op::LogicalNot => !x,
        Op::IAdd => x.wrapping_add(y),
        Op::ISub => x.wrapping_sub(y),
        Op::IMul => x.wrapping_mul(y),
        Op::UDiv => x.checked_div(y)?,
        Op::UMod => x.checked_rem(y)?,
        Op::SDiv => sx.checked_div(sy)? as u64,
        Op::SRem => sx.checked_rem(sy)? as u64,
        Op::SMod => match sx.checked_rem(sy)? {
            rest if rest != 0 && (rest < 0) != (sy < 0) => (rest + sy) as u64,
            rest => rest as u64,
        },
        Op::ShiftLeftLogical => x << shift?,
        Op::ShiftRightLogical => x >> shift?,
        Op::ShiftRightArithmetic => (sx >> shift?) as u64,
        Op::BitwiseAnd | Op::LogicalAnd => x & y,
        Op::BitwiseOr | Op::LogicalOr => x | y,
        Op::BitwiseXor => x ^ y,
        Op::IEqual | Op::LogicalEqual => (x == y).into(),
        Op::INotEqual | Op::LogicalNotEqual => (x != y).into(),
        Op::ULessThan => (x < y).into(),
        Op::ULessThanEqual => (x <= y).into(),
        Op::UGreaterThan => (x > y).into(),
        Op::UGreaterThanEqual => (x >= y).into(),
        Op::SLessThan => (sx < sy).into(),
        Op::SLessThanEqual => (sx <= sy).into(),
        Op::SGreaterThan => (sx > sy).into(),
        Op::SGreaterThanEqual => (sx >= sy).into(),
        _ => return None,
    })
}
