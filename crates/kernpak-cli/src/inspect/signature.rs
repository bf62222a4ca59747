//! The part of the report that is about parameters and their types.

use kernpak_package::{Access, BufferType, Expr, Kernel, Param, Selector, Type, TypeDef};
use serde::Serialize;

use crate::text::{declared_type, strings};

#[derive(Serialize)]
pub struct TypeRow {
    name: String,
    kind: &'static str,
    choices: Option<Vec<String>>,
    bytes: Option<u32>,
    align: Option<u32>,
    #[serde(skip)]
    pub text: String,
}

#[derive(Serialize)]
pub struct ParamRow {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    kind: &'static str,
    dtype: Option<String>,
    /// The kernel's own type that stands in the place of a `dtype`.
    declared_type: Option<String>,
    optional: bool,
    default: Option<String>,
    selector: Option<&'static str>,
    choices: Option<Vec<String>>,
    access: Option<&'static str>,
    shape: Option<Vec<String>>,
    strides: Option<Vec<String>>,
    open_rank: Option<bool>,
    broadcast: Option<bool>,
    /// The size of what is passed by value.
    bytes: Option<u32>,
}

impl TypeRow {
    pub fn new(name: &str, definition: &TypeDef) -> Self {
        let (kind, block) = match definition {
            TypeDef::OneOf(_) => ("variable", None),
            TypeDef::Opaque(block) => ("opaque", Some(block)),
            _ => ("unknown", None),
        };
        Self {
            name: name.into(),
            kind,
            choices: choices(definition),
            bytes: block.map(|block| block.bytes),
            align: block.map(|block| block.align),
            text: declared_type(name, definition),
        }
    }
}

fn choices(definition: &TypeDef) -> Option<Vec<String>> {
    if let TypeDef::OneOf(choices) = definition { Some(strings(choices)) } else { None }
}

impl ParamRow {
    pub fn new(param: &Param, kernel: &Kernel) -> Self {
        let (kind, dtype, buffer) = match &param.ty {
            Type::Scalar(dtype) => ("scalar", Some(*dtype), None),
            Type::Variable(_) => ("scalar", None, None),
            Type::Buffer(buffer) => ("buffer", buffer.dtype(), Some(buffer)),
            Type::Selector(Selector::Number(dtype)) => ("selector", Some(*dtype), None),
            Type::Selector(_) => ("selector", None, None),
            Type::Struct(_) => ("struct", None, None),
            Type::Integer(_) => ("integer", None, None),
            _ => ("unknown", None, None),
        };
        let declared_type = match &param.ty {
            Type::Variable(name) => Some(name.clone()),
            _ => buffer
                .and_then(|buffer| Some(buffer.element.as_ref()?.to_string()))
                .filter(|_| dtype.is_none()),
        };
        let (selector, choices) = match &param.ty {
            Type::Selector(Selector::Number(_)) => (Some("number"), None),
            Type::Selector(Selector::Text(choices)) => (Some("string"), Some(choices.clone())),
            Type::Selector(Selector::Type) => (Some("type"), kernel.types.get(&param.name).and_then(choices)),
            _ => (None, None),
        };
        let (shape, strides) = buffer.map(axes).unwrap_or_default();
        Self {
            name: param.name.clone(),
            ty: param.ty.to_string(),
            kind,
            dtype: dtype.map(|dtype| dtype.to_string()),
            declared_type,
            optional: param.is_optional(),
            default: param.default.as_ref().map(Expr::to_string),
            selector,
            choices,
            access: buffer.and_then(|buffer| match buffer.access {
                Access::In => Some("in"),
                Access::Out => Some("out"),
                Access::InOut => Some("inout"),
                _ => None,
            }),
            open_rank: buffer.filter(|_| shape.is_some()).map(|buffer| buffer.leading.is_some()),
            shape,
            strides,
            broadcast: buffer.map(|buffer| buffer.broadcast),
            bytes: Some(param.ty.bytes()).filter(|bytes| buffer.is_none() && *bytes > 0),
        }
    }
}

/// The shape and the strides. An open rank keeps its `...`, so that neither passes for a whole list.
fn axes(buffer: &BufferType) -> (Option<Vec<String>>, Option<Vec<String>>) {
    let list = |name: Option<&str>, exprs: &Vec<Expr>| {
        name.map(|name| format!("...{name}")).into_iter().chain(strings(exprs)).collect()
    };
    let leading = buffer.leading.as_deref();
    (
        buffer.shape.as_ref().map(|shape| list(leading, shape)),
        buffer.strides.as_ref().map(|strides| list(leading.and(Some("")), strides)),
    )
}
