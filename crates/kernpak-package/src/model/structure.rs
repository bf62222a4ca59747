//! Structs that a launch puts together, laid out as a C compiler would.

use serde::{Deserialize, Serialize};

use super::{Binding, Type};
use crate::text::is_default;

/// A struct that is passed by value. Padding is filled with zeros.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Struct {
    /// In the order of declaration.
    pub members: Vec<Member>,
    /// Its alignment, where `alignas` or a vector type makes that stricter than its members'.
    #[serde(skip_serializing_if = "is_default")]
    pub align: Option<u32>,
}

/// One declaration in a struct.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Member {
    Field(Field),
    Struct(Struct),
}

/// A scalar or a pointer in a struct, or an array of those.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Its name in errors.
    pub name: String,
    /// The type of each value.
    #[serde(rename = "type")]
    pub ty: Type,
    /// One value, or one for each element of an array.
    pub values: Vec<Binding>,
}

impl Field {
    /// A field with one `ty` for each of `values`.
    pub fn new(name: impl Into<String>, ty: Type, values: Vec<Binding>) -> Self {
        Self { name: name.into(), ty, values }
    }
}

/// Where a struct's fields lie.
pub(crate) struct StructLayout<'a> {
    /// Each field at any depth, with its offset.
    pub fields: Vec<(&'a Field, u64)>,
    pub bytes: u64,
    align: u64,
}

impl Struct {
    /// A struct of those members.
    pub fn new(members: Vec<Member>) -> Self {
        Self { members, align: None }
    }

    /// Every value in it at any depth, in the order that [`Part::Field`](crate::Part::Field) counts.
    #[doc(hidden)]
    pub fn values(&self) -> Vec<&Binding> {
        let values = self.members.iter().flat_map(|member| match member {
            Member::Field(field) => field.values.iter().collect(),
            Member::Struct(inner) => inner.values(),
        });
        values.collect()
    }

    pub(crate) fn layout(&self) -> Result<StructLayout<'_>, String> {
        let align = self.align.unwrap_or(1);
        if !align.is_power_of_two() || align > 4096 {
            return Err(format!("a struct's `align` is {align}, but must be a power of two up to 4096"));
        }
        if self.members.is_empty() {
            return Err("a struct needs at least one field".into());
        }
        let mut whole = StructLayout { fields: Vec::new(), bytes: 0, align: align.into() };
        for member in &self.members {
            let part = match member {
                Member::Field(field) => field.layout()?,
                Member::Struct(inner) => inner.layout()?,
            };
            let start = whole.bytes.next_multiple_of(part.align);
            whole.fields.extend(part.fields.into_iter().map(|(field, offset)| (field, start + offset)));
            (whole.bytes, whole.align) = (start + part.bytes, whole.align.max(part.align));
        }
        whole.bytes = whole.bytes.next_multiple_of(whole.align);
        Ok(whole)
    }
}

impl Field {
    fn layout(&self) -> Result<StructLayout<'_>, String> {
        let Self { name, ty, values } = self;
        let name = name.escape_debug();
        if !matches!(ty, Type::Scalar(_)) && !matches!(ty, Type::Buffer(buffer) if buffer.shape.is_none()) {
            return Err(format!(
                "the field `{name}` is {ty}, but must be a scalar or a pointer, such as `f32*`"
            ));
        }
        if values.is_empty() {
            return Err(format!("the field `{name}` has no value"));
        }
        let bytes = u64::from(ty.bytes());
        Ok(StructLayout { fields: vec![(self, 0)], bytes: bytes * values.len() as u64, align: bytes })
    }
}
