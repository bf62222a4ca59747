//! Decides how each slot gets its value, and refuses a binding that disagrees with the binary.

use super::names::{Context, Stage};
use super::{Element, Formula, Input, Wanted};
use crate::contract::{ContractError, Part};
use crate::expr::{Expr, Register, Sort, Value};
use crate::model::{Access, Binding, BufferType, DType, Kernel, Place, Slot, Struct, TensorMap, Type};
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

/// A value, and the bytes of a slot that it goes in: all of them, or a field's.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Filling {
    pub slot: usize,
    pub offset: usize,
    pub bytes: usize,
    pub fill: Fill,
}

#[derive(Clone, Copy)]
pub(super) struct Binder<'a> {
    pub kernel: &'a Kernel,
    pub scope: Context<'a>,
    pub index: usize,
    /// The slot, or a stand-in for one value of the struct that goes in it.
    pub slot: &'a Slot,
    /// For such a value, its position among them.
    pub field: Option<usize>,
}

type Bound<T = Fill> = Result<T, ContractError>;

impl Binder<'_> {
    pub fn add(&self, binding: &Binding, fills: &mut Vec<Filling>) -> Bound<()> {
        match binding {
            Binding::Struct(fields) => self.add_fields(fields, fills),
            _ => self.filling(binding, 0).map(|filling| fills.push(filling)),
        }
    }

    fn filling(&self, binding: &Binding, offset: usize) -> Bound<Filling> {
        Ok(Filling {
            slot: self.index,
            offset,
            bytes: self.slot.ty.bytes() as usize,
            fill: self.bind(binding)?,
        })
    }

    fn add_fields(&self, fields: &Struct, fills: &mut Vec<Filling>) -> Bound<()> {
        let layout = fields.layout().map_err(|problem| self.error(problem))?;
        let (Type::Struct(bytes) | Type::Unknown(bytes)) = self.slot.ty else {
            return Err(self.mismatch("this is a struct"));
        };
        if layout.bytes != u64::from(bytes) {
            let offsets = layout
                .fields
                .iter()
                .map(|(field, offset)| format!("{} at {offset}", field.name.escape_debug()));
            let offsets = offsets.collect::<Vec<_>>().join(", ");
            return Err(self.mismatch(format!("this struct has {} bytes ({offsets})", layout.bytes)));
        }
        let first = fills.len();
        for (field, offset) in layout.fields {
            for (element, value) in field.values.iter().enumerate() {
                let suffix = if field.values.len() > 1 { format!("[{element}]") } else { String::new() };
                let name = format!("{}{suffix}", field.name.escape_debug());
                let slot = Slot::new(Some(name), field.ty.clone(), self.slot.place);
                let binder = Binder { slot: &slot, field: Some(fills.len() - first), ..*self };
                fills.push(binder.filling(value, offset as usize + element * field.ty.bytes() as usize)?);
            }
        }
        Ok(())
    }

    fn bind(&self, binding: &Binding) -> Bound {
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
            Binding::Struct(_) => Err(self.mismatch("this is a struct")),
        }
    }

    fn part(&self) -> Part {
        self.field.map_or(Part::Arg(self.index), |field| Part::Field(self.index, field))
    }

    /// As in "slot 2 (`n`)".
    fn place(&self) -> String {
        match (&self.slot.name, self.field) {
            (Some(name), Some(_)) => format!("the field `{name}`"),
            (Some(name), None) => format!("the binary's slot {} (`{name}`)", self.index),
            (None, _) => format!("the binary's slot {}", self.index),
        }
    }

    fn error(&self, message: String) -> ContractError {
        ContractError::new(self.part(), message)
    }

    fn mismatch(&self, found: impl std::fmt::Display) -> ContractError {
        self.mismatch_with_hint(found, "")
    }

    fn mismatch_with_hint(&self, found: impl std::fmt::Display, hint: &str) -> ContractError {
        let wanted = match &self.slot.ty {
            Type::Unknown(bytes) => format!("{bytes} bytes"),
            Type::Integer(8) => "a 64-bit integer or an address".into(),
            Type::Integer(bytes) => format!("a {}-bit integer", u64::from(*bytes) * 8),
            Type::Buffer(buffer) => {
                buffer.dtype().map_or("a buffer".into(), |dtype| format!("a buffer of {dtype}"))
            }
            ty => ty.to_string(),
        };
        self.error(format!("{found}, but {} takes {wanted}{hint}", self.place()))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.scope.scope.param(name)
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
        let input = self.scope.scope.inputs[param];
        let ty = &match input {
            Input::Scalar { dtype, .. } => Some(Type::Scalar(dtype)),
            Input::Generic { variable, .. } => {
                self.scope.element(variable).and_then(Element::dtype).map(Type::Scalar)
            }
            _ => None,
        }
        .unwrap_or_else(|| self.kernel.params[param].ty.clone());
        // A size of local memory is held to a limit, so it is never just copied.
        let agrees = !matches!(self.slot.place, Place::Storage { .. } | Place::Local)
            && ty.unify(&self.slot.ty).is_some();
        match input {
            Input::Buffer(_) => self.buffer(param, false),
            Input::Scalar { value, .. } | Input::Generic { value, .. } if agrees => {
                Ok(Fill::Bits(value.plus(1)))
            }
            Input::Scalar { .. } | Input::Generic { .. } | Input::Text { .. } | Input::Type { .. } => {
                self.computed(expr)
            }
            Input::Word { bits, .. } if agrees => Ok(Fill::Bits(bits)),
            Input::Bytes { .. } if agrees => Ok(Fill::Bytes { param }),
            _ => Err(self.mismatch(format!("`{expr}` is {ty}"))),
        }
    }

    /// The type that a buffer's elements have in this case.
    fn element(&self, wanted: Wanted) -> Option<Element> {
        match wanted {
            Wanted::Any => None,
            Wanted::One(element) => Some(element),
            Wanted::Variable(variable) => self.scope.element(variable),
        }
    }

    /// A guard that leaves only the types that go in a buffer of `slot`, if a call can have one.
    fn guard_for(&self, wanted: Wanted, slot: DType) -> Option<String> {
        let Wanted::Variable(variable) = wanted else { return None };
        let variable = &self.scope.scope.types.variables[usize::from(variable)];
        let dtypes = variable.choices.iter().filter_map(|choice| choice.dtype());
        let suited = dtypes.filter(|dtype| dtype.travels_as(slot));
        suited.map(|dtype| format!("{} == {dtype}", variable.name)).reduce(|a, b| format!("{a} || {b}"))
    }

    fn buffer(&self, param: usize, raw: bool) -> Bound {
        let (name, ty) = (&self.kernel.params[param].name, &self.kernel.params[param].ty);
        let (Type::Buffer(buffer), Input::Buffer(input)) = (ty, self.scope.scope.inputs[param]) else {
            return Err(self.error(format!("`{name}` is not a buffer")));
        };
        let found = format!("`{name}` is {}", buffer.layout_text());
        if !(self.takes_address() || raw && self.slot.ty.bytes() == 8) {
            return Err(self.mismatch(found));
        }
        if let Type::Buffer(slot) = &self.slot.ty {
            // An opaque type has nothing for the code's view of it to contradict.
            if let Some((ours, theirs)) =
                self.element(input.element).and_then(Element::dtype).zip(slot.dtype())
                && !raw
                && !ours.travels_as(theirs)
            {
                let guard = self.guard_for(input.element, theirs);
                let guard = guard.map(|guard| format!("guard it with `{guard}`, or ")).unwrap_or_default();
                let hint =
                    format!("; {guard}if the code means to reinterpret it, bind `{{ raw = \"{name}\" }}`");
                return Err(self.mismatch_with_hint(found, &hint));
            }
            if buffer.access == Access::In && matches!(slot.access, Access::Out | Access::InOut) {
                let place = if self.field.is_some() { self.place() } else { format!("slot {}", self.index) };
                return Err(self.error(format!("`{name}` is `in`, but the code writes to {place}")));
            }
        }
        Ok(Fill::Buffer { param, address: input.registers.address })
    }

    /// Integers narrow to their slot, checked at each launch. Any other change of type could as
    /// well be two bindings in the wrong order, so it needs a cast.
    fn computed(&self, expr: &Expr) -> Bound {
        let (mut value, Value { sort, dtype: declared, .. }) =
            self.scope.compile(expr, Stage::Geometry, None, self.part())?;
        if matches!(sort, Sort::Type | Sort::Text) {
            return Err(
                self.mismatch_with_hint(format!("`{expr}` is {sort}"), "; compare it to get a number")
            );
        }
        let is_float = sort == Sort::Float;
        let dtype = match (&self.slot.ty, declared) {
            (Type::Scalar(slot), _) if slot.is_float() && sort == Sort::Int && expr.names().is_empty() => {
                value = self.scope.formula(expr, Stage::Geometry, Sort::Float, self.part())?;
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
        match value.program.as_constant().map(|constant| Fill::encode(constant, dtype)) {
            Some(None) => {
                Err(self.error(format!("`{expr}` does not fit {}, which takes {dtype}", self.place())))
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
        let is_opaque = |element: Element| element.as_opaque().is_some();
        let has_opaque_elements = match self.scope.scope.inputs[param] {
            Input::Buffer(input) => self.element(input.element).is_some_and(is_opaque),
            _ => false,
        };
        let problem = if has_opaque_elements || buffer.broadcast {
            format!("a tensor map cannot describe `{}`, which is {}", map.buffer, buffer.layout_text())
        } else if !(1..=5).contains(&rank) || buffer.leading.is_some() {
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
