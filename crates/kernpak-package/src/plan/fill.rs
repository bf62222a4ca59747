//! Decides how each slot gets its value, and refuses a binding that disagrees with the binary.

use super::scope::Stage;
use super::{Formula, Input, Scope};
use crate::contract::{ContractError, Part};
use crate::expr::{Expr, Program, Register, Sort};
use crate::model::{Access, Binding, BufferType, DType, Kernel, Place, Slot, TensorMap, Type};
use crate::text::did_you_mean;

const TENSOR_MAP_BYTES: u32 = 128;

/// How a slot gets its value. `param` is a position among the parameters.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum Fill {
    /// The low bytes of a register, as they are.
    Bits(Register),
    /// A buffer: a descriptor, or the address in that register.
    Buffer {
        param: usize,
        address: Register,
    },
    /// An argument's bytes.
    Bytes {
        param: usize,
    },
    /// A value that must fit `dtype`. It is a float exactly when `dtype` is.
    Computed {
        value: Formula,
        dtype: DType,
    },
    Scratch {
        bytes: Formula,
        zeroed: bool,
    },
    TensorMap {
        param: usize,
        tile: Vec<Formula>,
        map: TensorMap,
    },
}

pub(super) struct Binder<'a> {
    pub kernel: &'a Kernel,
    pub scope: &'a Scope,
    pub index: usize,
    pub slot: &'a Slot,
}

type Bound<T = Fill> = Result<T, ContractError>;

impl Binder<'_> {
    pub fn bind(&self, binding: &Binding) -> Bound {
        match binding {
            Binding::Value(expr) => match expr.as_name().and_then(|name| self.position(name)) {
                Some(param) => self.parameter(param, expr),
                None => self.computed(expr),
            },
            Binding::Raw(name) => self.buffer(self.named_buffer(name)?.0, true),
            Binding::Null if self.takes_address() && !matches!(self.slot.place, Place::Storage { .. }) => {
                Ok(Fill::Computed { value: Formula::constant(0), dtype: DType::U64 })
            }
            Binding::Null => Err(self.mismatch("`null` is an address")),
            Binding::Scratch(scratch) if self.takes_address() => {
                let bytes = self.scope.formula(&scratch.bytes, Stage::Geometry, Sort::Int, self.part())?;
                Ok(Fill::Scratch { bytes, zeroed: scratch.zeroed })
            }
            Binding::Scratch(_) => Err(self.mismatch("scratch is a buffer")),
            Binding::TensorMap(map) => self.tensor_map(map),
        }
    }

    fn part(&self) -> Part {
        Part::Arg(self.index)
    }

    fn error(&self, message: String) -> ContractError {
        ContractError::new(self.part(), message)
    }

    fn mismatch(&self, found: impl std::fmt::Display) -> ContractError {
        self.mismatch_with_hint(found, "")
    }

    fn mismatch_with_hint(&self, found: impl std::fmt::Display, hint: &str) -> ContractError {
        let name = self.slot.name.as_ref().map(|name| format!(" (`{name}`)")).unwrap_or_default();
        let wanted = match &self.slot.ty {
            Type::Unknown(bytes) => format!("{bytes} bytes"),
            Type::Integer(8) => "a 64-bit integer or an address".into(),
            Type::Integer(bytes) => format!("a {}-bit integer", u64::from(*bytes) * 8),
            Type::Buffer(buffer) => {
                buffer.element.map_or("a buffer".into(), |dtype| format!("a buffer of {dtype}"))
            }
            ty => ty.to_string(),
        };
        self.error(format!("{found}, but the binary's slot {}{name} takes {wanted}{hint}", self.index))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.kernel.params.iter().position(|param| param.name == name)
    }

    fn named_buffer(&self, name: &str) -> Bound<(usize, &BufferType)> {
        match self.position(name).map(|param| (param, &self.kernel.params[param].ty)) {
            Some((param, Type::Buffer(buffer))) => Ok((param, buffer)),
            _ => {
                let hint = did_you_mean(name, self.kernel.params.iter().map(|param| &param.name));
                Err(self.error(format!("`{name}` is not a buffer parameter{hint}")))
            }
        }
    }

    /// A shader with no pointer types takes an address as a `uint64_t`.
    fn takes_address(&self) -> bool {
        match self.slot.ty {
            Type::Buffer(_) | Type::Integer(8) | Type::Unknown(8) => true,
            Type::Scalar(DType::U64) => self.slot.place != Place::Parameter,
            _ => false,
        }
    }

    fn parameter(&self, param: usize, expr: &Expr) -> Bound {
        let ty = &self.kernel.params[param].ty;
        let agrees = !matches!(self.slot.place, Place::Storage { .. }) && ty.unify(&self.slot.ty).is_some();
        match self.scope.inputs[param] {
            Input::Buffer { .. } => self.buffer(param, false),
            Input::Scalar { value, .. } if agrees => Ok(Fill::Bits(value.plus(1))),
            Input::Scalar { .. } => self.computed(expr),
            Input::Word { bits, .. } if agrees => Ok(Fill::Bits(bits)),
            Input::Bytes { .. } if agrees => Ok(Fill::Bytes { param }),
            _ => Err(self.mismatch(format!("`{expr}` is {ty}"))),
        }
    }

    fn buffer(&self, param: usize, raw: bool) -> Bound {
        let (name, ty) = (&self.kernel.params[param].name, &self.kernel.params[param].ty);
        let (Type::Buffer(buffer), Input::Buffer { address, .. }) = (ty, self.scope.inputs[param]) else {
            return Err(self.error(format!("`{name}` is not a buffer")));
        };
        let found = format!("`{name}` is {}", buffer.layout_text());
        if !(self.takes_address() || raw && self.slot.ty.bytes() == 8) {
            return Err(self.mismatch(found));
        }
        if let Type::Buffer(slot) = &self.slot.ty {
            if !raw && buffer.element.zip(slot.element).is_some_and(|(ours, theirs)| ours != theirs) {
                let hint = format!("; if the code means to reinterpret it, bind `{{ raw = \"{name}\" }}`");
                return Err(self.mismatch_with_hint(found, &hint));
            }
            if buffer.access == Access::In && matches!(slot.access, Access::Out | Access::InOut) {
                return Err(
                    self.error(format!("`{name}` is `in`, but the code writes to slot {}", self.index))
                );
            }
        }
        Ok(Fill::Buffer { param, address })
    }

    /// Integers narrow to their slot, checked at each launch. Any other change of type could as
    /// well be two bindings in the wrong order, so it needs a cast.
    fn computed(&self, expr: &Expr) -> Bound {
        let mut typed = self.scope.compile(expr, Stage::Geometry, None, self.part())?;
        let (sort, declared) = (typed.sort, typed.dtype);
        let is_float = sort == Sort::Float;
        let dtype = match (&self.slot.ty, declared) {
            (Type::Scalar(slot), _) if slot.is_float() && sort == Sort::Int && expr.names().is_empty() => {
                typed = self.scope.compile(expr, Stage::Geometry, Some(Sort::Float), self.part())?;
                Some(*slot)
            }
            (Type::Scalar(slot), _) if slot.is_float() => {
                Some(*slot).filter(|slot| is_float && declared.is_none_or(|declared| declared == *slot))
            }
            (Type::Scalar(_) | Type::Integer(_), _) if is_float => None,
            (Type::Scalar(slot), _) => Some(*slot),
            (Type::Buffer(_), _) => None,
            (slot, Some(declared)) if declared.bytes() == slot.bytes() => Some(declared),
            (Type::Struct(_), _) => None,
            (slot, None) if is_float => {
                [DType::F32, DType::F64].into_iter().find(|dtype| dtype.bytes() == slot.bytes())
            }
            // With no sign to go by, only what both signs hold alike is safe.
            (slot, None) => DType::integer(slot.bytes(), true),
            (slot, Some(declared))
                if is_float || declared == DType::Bool || declared.bytes() < slot.bytes() =>
            {
                None
            }
            (slot, Some(declared)) => DType::integer(slot.bytes(), declared.is_signed()),
        };
        let Some(dtype) = dtype else {
            let hint = match self.slot.ty {
                Type::Scalar(slot) if slot.is_float() => format!("; to convert it, write `{slot}({expr})`"),
                _ => String::new(),
            };
            let found = declared.map_or(sort.to_string(), |dtype| dtype.to_string());
            return Err(self.mismatch_with_hint(format!("`{expr}` is {found}"), &hint));
        };
        let value = Formula { program: typed.program, source: expr.clone() };
        match value.program.as_constant().map(|constant| Fill::encode(constant, dtype)) {
            Some(None) => {
                Err(self.error(format!("`{expr}` does not fit slot {}, which takes {dtype}", self.index)))
            }
            _ => Ok(Fill::Computed { value, dtype }),
        }
    }

    fn tensor_map(&self, map: &TensorMap) -> Bound {
        let by_value =
            matches!(self.slot.ty, Type::Struct(TENSOR_MAP_BYTES) | Type::Unknown(TENSOR_MAP_BYTES));
        if !by_value || self.slot.place != Place::Parameter {
            return Err(
                self.mismatch(format!("a tensor map is a CUDA parameter of {TENSOR_MAP_BYTES} bytes"))
            );
        }
        let (param, buffer) = self.named_buffer(&map.buffer)?;
        let rank = buffer.shape.as_ref().map_or(0, Vec::len);
        let problem = if !(1..=5).contains(&rank) {
            format!(
                "a tensor map needs a shape of 1 to 5 dimensions, but `{}` is {}",
                map.buffer,
                buffer.layout_text()
            )
        } else if map.tile.len() != rank {
            format!("the tile has {} dimensions, but `{}` has {rank}", map.tile.len(), map.buffer)
        } else if ![0, 32, 64, 128].contains(&map.swizzle) {
            format!("swizzle is {}, but must be 0, 32, 64 or 128", map.swizzle)
        } else if ![0, 64, 128, 256].contains(&map.l2_promotion) {
            format!("l2_promotion is {}, but must be 0, 64, 128 or 256", map.l2_promotion)
        } else {
            let tile =
                map.tile.iter().map(|expr| self.scope.formula(expr, Stage::Geometry, Sort::Int, self.part()));
            return Ok(Fill::TensorMap { param, tile: tile.collect::<Bound<_>>()?, map: map.clone() });
        };
        Err(self.error(problem))
    }
}

impl Fill {
    /// The bits of a [`Program`]'s result as a `dtype`, if it fits.
    #[inline]
    pub fn encode(value: i64, dtype: DType) -> Option<u64> {
        use crate::model::Number;
        if dtype.is_float() { Number::Float(f64::from_bits(value as u64)) } else { Number::Int(value) }
            .encode(dtype)
    }
}

impl Formula {
    /// A formula that gives `value`.
    pub fn constant(value: u32) -> Self {
        Self { program: Program::constant(value.into()), source: value.into() }
    }
}
