//! Parameters and their types.

use std::collections::HashSet;

use super::{DType, ElementType, Slot};
use crate::expr::Expr;
use crate::text::to_identifier;

/// The most dimensions that a buffer can have.
pub const MAX_RANK: usize = 8;

/// What a kernel does with a buffer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Nothing establishes it, so it is ordered like a write.
    #[default]
    Unknown,
    /// Only reads.
    In,
    /// Only writes.
    Out,
    /// Reads and writes.
    InOut,
}

impl Access {
    /// Whether the kernel may write.
    pub fn may_write(self) -> bool {
        self != Self::In
    }
}

/// What is known of a buffer. The default knows nothing.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct BufferType {
    /// What the kernel does with it.
    pub access: Access,
    /// The type of its elements.
    pub element: Option<ElementType>,
    /// The name after the `...` that its shape starts with, which may be empty. That stands for any
    /// number of dimensions, the same in each buffer that gives the same name.
    pub leading: Option<String>,
    /// Its dimensions, outermost first. A lone name that nothing has bound yet takes the
    /// argument's value; any other expression must equal it.
    pub shape: Option<Vec<Expr>>,
    /// Its strides in elements, bound like the shape. Without them the buffer must be dense.
    pub strides: Option<Vec<Expr>>,
    /// Whether it takes any view that NumPy would stretch to the shape. Stretched axes get a stride of 0.
    pub broadcast: bool,
    /// Whether a call may pass none.
    pub optional: bool,
}

impl BufferType {
    /// The type of its elements, unless that is unknown or one that a kernel declares.
    pub fn dtype(&self) -> Option<DType> {
        self.element.as_ref()?.dtype()
    }
}

/// A parameter that is there to choose a variant. It goes in no slot unless a binding names it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Selector {
    /// `const i32`, `const bool` or `const f32`.
    Number(DType),
    /// `'relu' | 'gelu'`.
    Text(Vec<String>),
    /// `type`: it sets the type variable that it is named after.
    Type,
}

/// The type of a parameter or of a slot.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Type {
    /// `f32`.
    Scalar(DType),
    /// `T`: a scalar of the type that this variable has in the call.
    Variable(String),
    /// `in T[..., n]?`, `out f32[m, n] strides[ld, 1]`, `inout f32*` or `void*`.
    Buffer(BufferType),
    /// `const bool`, `'relu' | 'gelu'` or `type`.
    Selector(Selector),
    /// `struct[24]`: that many bytes, passed by value.
    Struct(u32),
    /// `integer[4]`: that many bytes that are not a float. Eight may be an address.
    Integer(u32),
    /// `unknown[4]`: the binary gives only this width in bytes.
    Unknown(u32),
}

impl Type {
    /// A buffer of unknown extent.
    pub fn pointer(access: Access, element: Option<DType>) -> Self {
        Self::Buffer(BufferType { access, element: element.map(Into::into), ..BufferType::default() })
    }

    /// The bytes that it takes in an argument block, where a buffer is an address. A variable or a
    /// selector, which no slot can be, takes none.
    pub fn bytes(&self) -> u32 {
        match self {
            Self::Scalar(dtype) => dtype.bytes(),
            Self::Buffer(_) => 8,
            Self::Variable(_) | Self::Selector(_) => 0,
            Self::Struct(bytes) | Self::Integer(bytes) | Self::Unknown(bytes) => *bytes,
        }
    }

    /// All that two descriptions of one slot establish, or `None` if they contradict each other.
    #[doc(hidden)]
    pub fn unify(&self, other: &Self) -> Option<Self> {
        let is_integral = |ty: &Self| match ty {
            Self::Scalar(dtype) => !dtype.is_float(),
            ty => matches!(ty, Self::Buffer(_)),
        };
        match (self, other) {
            _ if self == other => Some(self.clone()),
            _ if self.bytes() != other.bytes() => None,
            (Self::Unknown(_), known) | (known, Self::Unknown(_)) => Some(known.clone()),
            (Self::Integer(_), known) | (known, Self::Integer(_)) => {
                is_integral(known).then(|| known.clone())
            }
            (Self::Buffer(a), Self::Buffer(b)) if a.shape == b.shape && a.strides == b.strides => {
                if a.element.as_ref().zip(b.element.as_ref()).is_some_and(|(a, b)| a != b) {
                    return None;
                }
                let access = match (a.access, b.access) {
                    (a, b) if a == b => a,
                    (Access::Unknown, _) | (_, Access::Unknown) => Access::Unknown,
                    _ => Access::InOut,
                };
                let element = a.element.clone().or_else(|| b.element.clone());
                Some(Self::Buffer(BufferType { access, element, ..a.clone() }))
            }
            _ => None,
        }
    }
}

/// One parameter of a kernel's public signature, written `x: in f32[n]` or `eps: f32 = 1e-6`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Param {
    /// Its name in expressions and errors.
    pub name: String,
    /// What it takes.
    pub ty: Type,
    /// The value of a scalar or a selector that a call leaves out.
    pub default: Option<Expr>,
}

impl Param {
    /// A parameter called `name`.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, default: None }
    }

    /// A parameter for each slot, under a name of its own that expressions can use.
    #[doc(hidden)]
    pub fn for_slots(slots: &[Slot]) -> Vec<Self> {
        let mut taken = HashSet::new();
        let param = |(index, slot): (usize, &Slot)| {
            let stem = slot.name.as_deref().and_then(to_identifier).unwrap_or_else(|| format!("arg{index}"));
            let mut names =
                std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
            Self::new(names.find(|name| taken.insert(name.clone())).unwrap_or_default(), slot.ty.clone())
        };
        slots.iter().enumerate().map(param).collect()
    }

    /// Whether a call may leave it out.
    pub fn is_optional(&self) -> bool {
        self.default.is_some() || matches!(self.ty, Type::Buffer(BufferType { optional: true, .. }))
    }

    /// Whether it is an `out` buffer with a type and a shape, which every call needs.
    pub fn is_output(&self) -> bool {
        matches!(
            self.ty,
            Type::Buffer(BufferType {
                access: Access::Out,
                element: Some(_),
                shape: Some(_),
                optional: false,
                ..
            })
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slot_names_become_unique_identifiers() {
        let names =
            [Some("size.x"), Some("size_x"), None, Some("dims[2]"), Some("true"), Some("0"), Some("é")];
        let slots =
            names.map(|name| Slot::new(name.map(Into::into), Type::Unknown(4), crate::Place::Parameter));
        let names: Vec<_> = Param::for_slots(&slots).into_iter().map(|param| param.name).collect();
        assert_eq!(names, ["size_x", "size_x_2", "arg2", "dims_2", "_true", "_0", "arg6"]);
    }

    #[test]
    fn unifying_keeps_what_either_side_knows() {
        let unify =
            |a: &str, b: &str| a.parse::<Type>().unwrap().unify(&b.parse().unwrap()).map(|ty| ty.to_string());
        assert_eq!(unify("unknown[4]", "f32").as_deref(), Some("f32"));
        assert_eq!(unify("integer[8]", "in f32*").as_deref(), Some("in f32*"));
        assert_eq!(unify("in void*", "out f32*").as_deref(), Some("inout f32*"));
        assert_eq!(unify("integer[4]", "f32"), None);
        assert_eq!(unify("unknown[8]", "f32"), None);
    }
}
