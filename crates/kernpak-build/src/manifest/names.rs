//! The names that a contract defines, for the rules that pair them with a slot's or a matrix's.

use std::collections::BTreeMap;

use kernpak_package::{DType, Expr, Kernel, Selector, Type, TypeDef};

use super::document::Located;
use super::matrix::{Setting, Value};
use crate::{Error, triton};

#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub kernel: &'a Kernel,
    /// The variant's own `let`.
    pub lets: &'a BTreeMap<String, Expr>,
}

impl<'a> Names<'a> {
    /// Whether `name` is a parameter, a symbol or a `let`.
    pub fn has(self, name: &str) -> bool {
        self.param(name).is_some() || self.is_let(name) || self.is_in_a_shape(name)
    }

    /// What keeps a build to the calls that have its value, if the signature has the name too.
    pub fn guard<'m>(
        self,
        Setting { name, value, .. }: &Setting<'m>,
    ) -> Result<Option<Located<'m, Expr>>, Error> {
        let (name, at) = (name.value, value.at.fixed());
        let is_variable = matches!(self.kernel.types.get(name), Some(TypeDef::OneOf(_)));
        let operand = match (self.param(name), value.value) {
            (Some(Type::Selector(Selector::Text(_))), text) => {
                format!("'{}'", text.to_string().trim_matches('\''))
            }
            // Macros are usually set to 0 and 1.
            (
                Some(Type::Scalar(DType::Bool) | Type::Selector(Selector::Number(DType::Bool))),
                Value::Integer(bit @ (0 | 1)),
            ) => (bit == 1).to_string(),
            // An argument is rounded to its type, so 0.1 must be as well.
            (Some(Type::Scalar(ty) | Type::Selector(Selector::Number(ty))), value) if ty.is_float() => {
                format!("{ty}({value})")
            }
            (Some(Type::Variable(ty)), Value::Float(value)) => format!("{ty}({value:?})"),
            (Some(Type::Scalar(_) | Type::Variable(_) | Type::Selector(_)), value) => operand(value),
            (None, value) if is_variable || self.is_in_a_shape(name) && !self.is_let(name) => operand(value),
            _ => return Ok(None),
        };
        let guard = format!("{name} == {operand}").parse().map_err(|error| {
            at.error(format_args!("the signature has `{name}`, so this must be a value of it: {error}"))
        })?;
        Ok(Some(Located { value: guard, at }))
    }

    fn param(self, name: &str) -> Option<&'a Type> {
        self.kernel.params.iter().find(|param| param.name == name).map(|param| &param.ty)
    }

    fn is_let(self, name: &str) -> bool {
        self.kernel.lets.contains_key(name) || self.lets.contains_key(name)
    }

    fn is_in_a_shape(self, name: &str) -> bool {
        self.kernel.params.iter().any(|param| {
            let Type::Buffer(buffer) = &param.ty else { return false };
            buffer.shape.iter().chain(&buffer.strides).flatten().any(|size| size.as_name() == Some(name))
        })
    }
}

fn operand(value: Value<'_>) -> String {
    match value {
        Value::Text(text) => text.parse().map_or(text.into(), |expr| triton::operand(&expr)),
        other => other.to_string(),
    }
}
