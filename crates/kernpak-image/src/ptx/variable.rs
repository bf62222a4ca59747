//! Declarations of PTX variables and parameters.

use std::ops::Range;

use kernpak_package::{Access, DType, Type};

use super::tokens::{Tokens, is_name};
use crate::Error;

/// What stands between a state space and a name, as in `.align 8 .v2 .f32`.
#[derive(Default)]
struct Element<'a> {
    /// The type without its dot, such as `f32`.
    ty: &'a str,
    /// Zero for the opaque types, such as `.texref`.
    bytes: u64,
    lanes: Option<u64>,
    is_pointer: bool,
}

impl<'a> Element<'a> {
    fn parse(tokens: &mut Tokens<'a>) -> Result<Self, Error> {
        let mut element = Self::default();
        while tokens.peek()?.starts_with('.') {
            match &tokens.next()?[1..] {
                "align" => drop(tokens.integer::<u64>()?),
                "attribute" => skip_parentheses(tokens)?,
                "ptr" => element.is_pointer = true,
                // A host cannot supply an address in these spaces.
                "shared" | "local" | "const" => element.is_pointer = false,
                "v2" => element.lanes = Some(2),
                "v4" => element.lanes = Some(4),
                "v8" => element.lanes = Some(8),
                word => match type_bytes(word) {
                    Some(bytes) => (element.ty, element.bytes) = (word, bytes),
                    None if word.bytes().any(|byte| byte.is_ascii_uppercase()) => {
                        return Err(tokens.unexpected(&format!(".{word}"), "lower case, as PTX requires"));
                    }
                    None => {}
                },
            }
        }
        if element.ty.is_empty() {
            let token = tokens.next()?;
            return Err(tokens.unexpected(token, "a type such as `.u32`"));
        }
        Ok(element)
    }

    /// Reads a name and its dimensions.
    fn declarator(&self, tokens: &mut Tokens<'a>) -> Result<Variable<'a>, Error> {
        let name = tokens.parse("a name", |token| is_name(token).then_some(token))?;
        let mut count = self.lanes;
        while tokens.eat("[")? {
            let length = if tokens.peek()? == "]" { 0 } else { tokens.integer()? };
            tokens.expect("]")?;
            count = Some(count.unwrap_or(1).saturating_mul(length));
        }
        Ok(Variable {
            name,
            bytes: self.bytes.saturating_mul(count.unwrap_or(1)),
            is_aggregate: count.is_some(),
            ty: self.ty,
            initializer: None,
            value_span: tokens.span().end..tokens.span().end,
        })
    }
}

fn type_bytes(word: &str) -> Option<u64> {
    match word {
        "b8" | "u8" | "s8" | "pred" => Some(1),
        "b16" | "u16" | "s16" | "f16" | "bf16" => Some(2),
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => Some(4),
        "b64" | "u64" | "s64" | "f64" => Some(8),
        "b128" => Some(16),
        "texref" | "samplerref" | "surfref" => Some(0),
        _ => None,
    }
}

/// Skips a parenthesized list, if one comes next.
pub(super) fn skip_parentheses(tokens: &mut Tokens<'_>) -> Result<(), Error> {
    let mut depth = usize::from(tokens.eat("(")?);
    while depth > 0 {
        match tokens.before("`)`")? {
            "(" => depth += 1,
            ")" => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

pub(super) struct Variable<'a> {
    pub(super) name: &'a str,
    /// Zero for an array of unstated length.
    pub(super) bytes: u64,
    pub(super) is_aggregate: bool,
    /// The element type without its dot.
    pub(super) ty: &'a str,
    /// The names in its initializer, if it has one.
    pub(super) initializer: Option<Vec<&'a str>>,
    /// The text between the declarator and the `,` or `;`, which is blank if no value is given.
    pub(super) value_span: Range<usize>,
}

/// Reads what follows a state space, through the `;`.
pub(super) fn variables<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Variable<'a>>, Error> {
    let element = Element::parse(tokens)?;
    let (mut variables, mut last) = (Vec::new(), element.declarator(tokens)?);
    let mut depth = 0_usize;
    loop {
        let token = tokens.before("`;`")?;
        last.value_span.end = tokens.span().start;
        match token {
            ";" => break,
            "," if depth == 0 => variables.push(std::mem::replace(&mut last, element.declarator(tokens)?)),
            "{" | "(" => depth += 1,
            "}" | ")" => depth = depth.saturating_sub(1),
            token => last.initializer.get_or_insert_default().extend(is_name(token).then_some(token)),
        }
    }
    variables.push(last);
    Ok(variables)
}

/// Reads a kernel parameter. It has no type if it is a texture, sampler or surface.
pub(super) fn parameter<'a>(tokens: &mut Tokens<'a>) -> Result<(&'a str, Option<Type>), Error> {
    tokens.expect(".param")?;
    let element = Element::parse(tokens)?;
    let Variable { name, bytes, is_aggregate, .. } = element.declarator(tokens)?;
    if element.bytes == 0 {
        return Ok((name, None));
    }
    let Ok(bytes @ 1..=0xffff) = u32::try_from(bytes) else {
        return Err(
            tokens.error(format_args!("`{name}` of {bytes} bytes"), "a parameter of 1 to 65535 bytes")
        );
    };
    let ty = match element.ty {
        _ if is_aggregate || bytes > 8 => Type::Struct(bytes),
        _ if element.is_pointer && bytes == 8 => Type::pointer(Access::Unknown, None),
        "f16" => Type::Scalar(DType::F16),
        "f32" => Type::Scalar(DType::F32),
        "f64" => Type::Scalar(DType::F64),
        ty if ty.starts_with(['u', 's']) => Type::Integer(bytes),
        _ => Type::Unknown(bytes),
    };
    Ok((name, Some(ty)))
}
