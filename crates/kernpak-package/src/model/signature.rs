//! Parameters and their types, with the text form that manifests and the file share.

use std::fmt;
use std::str::FromStr;

use super::DType;
use crate::expr::Expr;
use crate::text::{SyntaxError, is_identifier, stored_as_text};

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

    fn keyword(self) -> &'static str {
        match self {
            Self::Unknown => "",
            Self::In => "in ",
            Self::Out => "out ",
            Self::InOut => "inout ",
        }
    }
}

/// What is known of a buffer. The default knows nothing.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct BufferType {
    /// What the kernel does with it.
    pub access: Access,
    /// The type of its elements.
    pub element: Option<DType>,
    /// Its dimensions, outermost first. A lone name that nothing has bound yet takes the
    /// argument's value; any other expression must equal it.
    pub shape: Option<Vec<Expr>>,
    /// Its strides in elements, bound like the shape. Without them the buffer must be dense.
    pub strides: Option<Vec<Expr>>,
}

/// The type of a parameter or of a slot.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Type {
    /// `f32`.
    Scalar(DType),
    /// `in f32[m, n]`, `out f32[m, n] strides[ld, 1]`, `inout f32*` or `void*`.
    Buffer(BufferType),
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
        Self::Buffer(BufferType { access, element, ..BufferType::default() })
    }

    /// The bytes that it takes in an argument block, where a buffer is an address.
    pub fn bytes(&self) -> u32 {
        match self {
            Self::Scalar(dtype) => dtype.bytes(),
            Self::Buffer(_) => 8,
            Self::Struct(bytes) | Self::Integer(bytes) | Self::Unknown(bytes) => *bytes,
        }
    }

    /// All that two descriptions of one slot establish, or `None` if they contradict each other.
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
                if a.element.zip(b.element).is_some_and(|(a, b)| a != b) {
                    return None;
                }
                let access = match (a.access, b.access) {
                    (a, b) if a == b => a,
                    (Access::Unknown, _) | (_, Access::Unknown) => Access::Unknown,
                    _ => Access::InOut,
                };
                Some(Self::Buffer(BufferType { access, element: a.element.or(b.element), ..a.clone() }))
            }
            _ => None,
        }
    }
}

impl BufferType {
    /// The type without its access, as errors show it beside an argument: `f32[n]`.
    pub fn layout_text(&self) -> String {
        let list = |exprs: &[Expr]| exprs.iter().map(Expr::to_string).collect::<Vec<_>>().join(", ");
        let element = self.element.map_or("void".into(), |dtype| dtype.to_string());
        match (&self.shape, &self.strides) {
            (None, _) => format!("{element}*"),
            (Some(shape), None) => format!("{element}[{}]", list(shape)),
            (Some(shape), Some(strides)) => format!("{element}[{}] strides[{}]", list(shape), list(strides)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(dtype) => dtype.fmt(f),
            Self::Buffer(buffer) => write!(f, "{}{}", buffer.access.keyword(), buffer.layout_text()),
            Self::Struct(bytes) => write!(f, "struct[{bytes}]"),
            Self::Integer(bytes) => write!(f, "integer[{bytes}]"),
            Self::Unknown(bytes) => write!(f, "unknown[{bytes}]"),
        }
    }
}

impl FromStr for Type {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut cursor = Cursor { text, at: 0 };
        let ty = cursor.ty()?;
        match cursor.rest() {
            "" => Ok(ty),
            rest => Err(cursor.error(format!("unexpected `{rest}` after the type"))),
        }
    }
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.at, message)
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    /// The next word in lower case, and where it starts.
    fn word(&mut self) -> (String, usize) {
        let rest = self.rest();
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        self.at += length;
        (rest[..length].to_ascii_lowercase(), self.at - length)
    }

    fn ty(&mut self) -> Result<Type, SyntaxError> {
        let (mut word, mut start) = self.word();
        let accesses = [Access::In, Access::Out, Access::InOut];
        let access = accesses.into_iter().find(|access| access.keyword().trim_end() == word);
        if access.is_some() {
            (word, start) = self.word();
        }
        let element = match (word.as_str(), access) {
            ("", _) => return Err(self.error("expected a type, such as `f32` or `in f32[n]`")),
            ("struct", None) => return self.width().map(Type::Struct),
            ("integer", None) => return self.width().map(Type::Integer),
            ("unknown", None) => return self.width().map(Type::Unknown),
            ("void", _) => None,
            _ => Some(word.parse::<DType>().map_err(|error| error.shifted(start))?),
        };
        let mut buffer = BufferType { access: access.unwrap_or_default(), element, ..BufferType::default() };
        if self.eat("*") {
            return Ok(Type::Buffer(buffer));
        }
        if !self.rest().starts_with('[') {
            return match (element, access) {
                (Some(dtype), None) => Ok(Type::Scalar(dtype)),
                _ => Err(self.error(format!("a buffer needs a shape, as in `{word}[n]`, or `*` for none"))),
            };
        }
        let shape = self.list()?;
        if self.eat("strides") {
            let strides = self.list()?;
            if strides.len() != shape.len() {
                return Err(self.error(format!("{} strides for {} dimensions", strides.len(), shape.len())));
            }
            buffer.strides = Some(strides);
        }
        buffer.shape = Some(shape);
        Ok(Type::Buffer(buffer))
    }

    fn width(&mut self) -> Result<u32, SyntaxError> {
        let start = self.at;
        let bytes = match self.list()?.as_slice() {
            [bytes] => bytes.as_int().and_then(|bytes| u32::try_from(bytes).ok()),
            _ => None,
        };
        bytes
            .filter(|bytes| (1..=1 << 20).contains(bytes))
            .ok_or_else(|| SyntaxError::new(start, "expected a size of 1 to 1048576 bytes, as in `[24]`"))
    }

    fn list(&mut self) -> Result<Vec<Expr>, SyntaxError> {
        if !self.eat("[") {
            return Err(self.error("expected `[`"));
        }
        let mut items = Vec::new();
        while !self.eat("]") {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.error("expected `,` or `]`"));
            }
            if items.len() == MAX_RANK {
                return Err(self.error(format!("a buffer has at most {MAX_RANK} dimensions")));
            }
            let (expr, length) = Expr::parse_prefix(self.rest()).map_err(|error| error.shifted(self.at))?;
            self.at += length;
            items.push(expr);
        }
        Ok(items)
    }
}

/// One parameter of a kernel's public signature, written `x: in f32[n]`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Param {
    /// Its name in expressions and errors.
    pub name: String,
    /// What it takes.
    pub ty: Type,
}

impl Param {
    /// A parameter called `name`.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}

impl FromStr for Param {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (name, ty) = text
            .split_once(':')
            .ok_or_else(|| SyntaxError::new(0, "expected `name: type`, as in `x: in f32[n]`"))?;
        if !is_identifier(name.trim()) {
            return Err(SyntaxError::new(0, format!("`{}` cannot be a parameter's name", name.trim())));
        }
        Ok(Self::new(name.trim(), ty.parse().map_err(|error: SyntaxError| error.shifted(name.len() + 1))?))
    }
}

stored_as_text!(Type, Param);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_forms_read_back() {
        for text in [
            "a: f32",
            "x: in f32[n]",
            "x: out bf16[m, cdiv(k, 32)] strides[ld, 1]",
            "total: inout u32[]",
            "p: f16*",
            "p: in void*",
            "s: struct[24]",
            "n: integer[4]",
            "n: unknown[8]",
        ] {
            assert_eq!(text.parse::<Param>().unwrap().to_string(), text);
        }
        assert_eq!(" x :IN Float32 [ n ,2 ]".parse::<Param>().unwrap().to_string(), "x: in f32[n, 2]");
    }

    #[test]
    fn errors_point_at_the_fault() {
        for (text, offset, message) in [
            ("x: in f33[n]", 6, "unknown type `f33`; did you mean `f32`?"),
            ("x: in f32", 9, "a buffer needs a shape, as in `f32[n]`, or `*` for none"),
            ("x: f32[n m]", 9, "expected `,` or `]`"),
            ("x: f32[n] strides[1, 2]", 23, "2 strides for 1 dimensions"),
        ] {
            assert_eq!(text.parse::<Param>(), Err(SyntaxError::new(offset, message)));
        }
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
