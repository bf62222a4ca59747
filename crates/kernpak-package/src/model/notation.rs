//! The text form of parameters and types, which manifests and the file share.

use std::fmt;
use std::str::FromStr;

use super::{Access, BufferType, DType, ElementType, MAX_RANK, Param, Selector, Type};
use crate::expr::Expr;
use crate::text::{SyntaxError, did_you_mean, is_identifier, quoted, stored_as_text};

const ACCESSES: [(Access, &str); 3] = [(Access::In, "in"), (Access::Out, "out"), (Access::InOut, "inout")];

/// Words that have a meaning where a type's name could stand.
pub(crate) const KEYWORDS: [&str; 9] =
    ["in", "out", "inout", "const", "type", "struct", "integer", "unknown", "void"];

impl BufferType {
    /// The type without its access, as errors show it beside an argument: `f32[n]`.
    #[doc(hidden)]
    pub fn layout_text(&self) -> String {
        let list = |dots: Option<String>, exprs: &[Expr]| {
            dots.into_iter().chain(exprs.iter().map(Expr::to_string)).collect::<Vec<_>>().join(", ")
        };
        let mut text = self.element.as_ref().map_or("void".into(), ElementType::to_string);
        match &self.shape {
            Some(shape) => {
                text += &format!("[{}]", list(self.leading.as_ref().map(|name| format!("...{name}")), shape));
            }
            None => text += "*",
        }
        if self.optional {
            text += "?";
        }
        if let Some(strides) = &self.strides {
            text += &format!(" strides[{}]", list(self.leading.as_ref().map(|_| "...".into()), strides));
        }
        if self.broadcast {
            text += " broadcast";
        }
        text
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(dtype) => dtype.fmt(f),
            Self::Variable(name) => f.pad(name),
            Self::Buffer(buffer) => match ACCESSES.iter().find(|(access, _)| *access == buffer.access) {
                Some((_, keyword)) => write!(f, "{keyword} {}", buffer.layout_text()),
                None => f.write_str(&buffer.layout_text()),
            },
            Self::Selector(Selector::Number(dtype)) => write!(f, "const {dtype}"),
            Self::Selector(Selector::Text(choices)) => {
                f.write_str(&choices.iter().map(|text| format!("'{text}'")).collect::<Vec<_>>().join(" | "))
            }
            Self::Selector(Selector::Type) => f.write_str("type"),
            Self::Struct(bytes) => write!(f, "struct[{bytes}]"),
            Self::Integer(bytes) => write!(f, "integer[{bytes}]"),
            Self::Unknown(bytes) => write!(f, "unknown[{bytes}]"),
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)?;
        self.default.iter().try_for_each(|default| write!(f, " = {default}"))
    }
}

/// A type on its own is a slot's, so it cannot use the names that a kernel declares.
impl FromStr for Type {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut cursor = Cursor { text, at: 0, declared: Some(&[]) };
        match cursor.ty()? {
            Self::Selector(_) => Err(SyntaxError::new(0, "only a parameter can be a selector")),
            ty => cursor.finish(ty),
        }
    }
}

/// Any unknown name is taken for one of the kernel's types, which [`Kernel::validate`](crate::Kernel::validate) checks.
impl FromStr for Param {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        Cursor { text, at: 0, declared: None }.param()
    }
}

impl Param {
    /// Parses a parameter of a kernel that declares `types`, so that an error can point at any other name.
    #[doc(hidden)]
    pub fn parse_with_types(text: &str, types: &[&str]) -> Result<Self, SyntaxError> {
        Cursor { text, at: 0, declared: Some(types) }.param()
    }
}

stored_as_text!(Type, Param);

struct Cursor<'a> {
    text: &'a str,
    at: usize,
    /// The kernel's types, if they are known.
    declared: Option<&'a [&'a str]>,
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

    fn peek_word(&mut self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len())]
    }

    fn word(&mut self) -> &'a str {
        let word = self.peek_word();
        self.at += word.len();
        word
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.peek_word().eq_ignore_ascii_case(keyword) && !self.word().is_empty()
    }

    fn finish<T>(&mut self, parsed: T) -> Result<T, SyntaxError> {
        match self.rest() {
            "" => Ok(parsed),
            rest => Err(self.error(format!("unexpected `{rest}` after the type"))),
        }
    }

    fn param(&mut self) -> Result<Param, SyntaxError> {
        let Some((name, _)) = self.text.split_once(':') else {
            return Err(self.error("expected `name: type`, as in `x: in f32[n]`"));
        };
        if !is_identifier(name.trim()) {
            return Err(self.error(format!("`{}` cannot be a parameter's name", name.trim())));
        }
        self.at = name.len() + 1;
        let mut param = Param::new(name.trim(), self.ty()?);
        if !self.eat("=") {
            return self.finish(param);
        }
        let default = self.rest().parse().map_err(|error: SyntaxError| error.shifted(self.at))?;
        param.default = Some(default);
        Ok(param)
    }

    fn ty(&mut self) -> Result<Type, SyntaxError> {
        if self.rest().starts_with(['\'', '"']) {
            return self.choices();
        } else if self.keyword("type") {
            return Ok(Type::Selector(Selector::Type));
        } else if self.keyword("const") {
            return self.number_selector();
        }
        let sized = [
            ("struct", Type::Struct as fn(u32) -> Type),
            ("integer", Type::Integer),
            ("unknown", Type::Unknown),
        ];
        if let Some((_, make)) = sized.into_iter().find(|(keyword, _)| self.keyword(keyword)) {
            return self.width().map(make);
        }
        let access =
            ACCESSES.into_iter().find(|(_, keyword)| self.keyword(keyword)).map(|(access, _)| access);
        let word = self.peek_word();
        let element = if self.keyword("void") { None } else { Some(self.element()?) };
        if self.rest().starts_with(['*', '[']) {
            return self.buffer(BufferType {
                access: access.unwrap_or_default(),
                element,
                ..Default::default()
            });
        }
        match (element, access) {
            (Some(_), None) if self.rest().starts_with('?') => {
                Err(self.error(format!("only a buffer can be absent; give a default, as in `{word} = 0`")))
            }
            (Some(ElementType::Plain(dtype)), None) => Ok(Type::Scalar(dtype)),
            (Some(ElementType::Named(name)), None) => Ok(Type::Variable(name)),
            _ => Err(self.error(format!("a buffer needs a shape, as in `{word}[n]`, or `*` for none"))),
        }
    }

    fn number_selector(&mut self) -> Result<Type, SyntaxError> {
        let dtype = self.element()?.dtype().filter(|_| !self.rest().starts_with(['*', '[']));
        dtype.map(|dtype| Type::Selector(Selector::Number(dtype))).ok_or_else(|| {
            self.error("`const` makes a selector, as in `const i32`; a buffer that is only read is `in`")
        })
    }

    fn element(&mut self) -> Result<ElementType, SyntaxError> {
        let word = self.word();
        let start = self.at - word.len();
        match (word.parse::<DType>(), self.declared) {
            _ if word.is_empty() => Err(self.error("expected a type, such as `f32` or `in f32[n]`")),
            (Ok(dtype), _) => Ok(dtype.into()),
            (_, declared) if is_identifier(word) && declared.is_none_or(|names| names.contains(&word)) => {
                Ok(ElementType::Named(word.into()))
            }
            (Err(_), declared) => {
                Err(SyntaxError::new(start, unknown_type(word, declared.unwrap_or_default())))
            }
        }
    }

    fn choices(&mut self) -> Result<Type, SyntaxError> {
        let mut choices = Vec::new();
        while choices.is_empty() || self.eat("|") {
            let text = quoted(self.rest()).map_err(|error| error.shifted(self.at))?;
            self.at += text.len() + 2;
            choices.push(text.into());
        }
        Ok(Type::Selector(Selector::Text(choices)))
    }

    fn buffer(&mut self, mut buffer: BufferType) -> Result<Type, SyntaxError> {
        if self.eat("*") {
            buffer.optional = self.eat("?");
            return Ok(Type::Buffer(buffer));
        }
        let (leading, shape) = self.list()?;
        buffer.optional = self.eat("?");
        if self.keyword("strides") {
            let (dots, strides) = self.list()?;
            if dots.is_some() != leading.is_some() {
                return Err(self.error("the shape and the strides must both start with `...`, or neither"));
            }
            if strides.len() != shape.len() {
                return Err(self.error(format!("{} strides for {} dimensions", strides.len(), shape.len())));
            }
            buffer.strides = Some(strides);
        }
        buffer.broadcast = self.keyword("broadcast");
        buffer.optional = buffer.optional || self.eat("?");
        (buffer.leading, buffer.shape) = (leading.map(Into::into), Some(shape));
        Ok(Type::Buffer(buffer))
    }

    fn width(&mut self) -> Result<u32, SyntaxError> {
        let start = self.at;
        let bytes = match self.list()? {
            (None, sizes) if sizes.len() == 1 => {
                sizes[0].as_int().and_then(|bytes| u32::try_from(bytes).ok())
            }
            _ => None,
        };
        bytes
            .filter(|bytes| (1..=1 << 20).contains(bytes))
            .ok_or_else(|| SyntaxError::new(start, "expected a size of 1 to 1048576 bytes, as in `[24]`"))
    }

    /// The name after a leading `...`, and the expressions.
    fn list(&mut self) -> Result<(Option<&'a str>, Vec<Expr>), SyntaxError> {
        if !self.eat("[") {
            return Err(self.error("expected `[`"));
        }
        let leading = self.eat("...").then(|| self.word());
        let mut items = Vec::new();
        while !self.eat("]") {
            if (leading.is_some() || !items.is_empty()) && !self.eat(",") {
                return Err(self.error("expected `,` or `]`"));
            }
            if self.rest().starts_with("...") {
                return Err(self.error("`...` can only come first"));
            }
            if items.len() == MAX_RANK {
                return Err(self.error(format!("a buffer has at most {MAX_RANK} dimensions")));
            }
            let (expr, length) = Expr::parse_prefix(self.rest()).map_err(|error| error.shifted(self.at))?;
            self.at += length;
            items.push(expr);
        }
        Ok((leading, items))
    }
}

/// What to say of a name that is neither a plain type nor one of `declared`.
pub(crate) fn unknown_type(name: &str, declared: &[&str]) -> String {
    let plain = name.parse::<DType>().err().map(|error| error.message).unwrap_or_default();
    match did_you_mean(name, declared) {
        near if !near.is_empty() => format!("unknown type `{name}`{near}"),
        _ if plain.contains(';') => plain,
        _ => format!("{plain}; to declare it, give the kernel `types = {{ {name} = [\"f16\", \"f32\"] }}`"),
    }
}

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
            "p: in void*?",
            "s: struct[24]",
            "n: integer[4]",
            "n: unknown[8]",
            "w: in T[cols]?",
            "x: in q4[...batch, k / 32]? strides[..., 1]",
            "x: in T[...] broadcast",
            "alpha: T = 1 / sqrt(d)",
            "causal: const bool = false",
            "act: '' | 'relu: leaky' = ''",
            "T: type = f32",
        ] {
            assert_eq!(text.parse::<Param>().unwrap().to_string(), text);
        }
        for (loose, tidy) in [
            (" x :IN Float32 [ n ,2 ]", "x: in f32[n, 2]"),
            ("x: in T[n] broadcast ?", "x: in T[n]? broadcast"),
            ("act: \"a\"|\"b\"", "act: 'a' | 'b'"),
        ] {
            assert_eq!(loose.parse::<Param>().unwrap().to_string(), tidy);
        }
    }

    #[test]
    fn errors_point_at_the_fault() {
        for (text, offset, message) in [
            ("x: in f33[n]", 6, "unknown type `f33`; did you mean `f32`?"),
            ("x: in elem[n]", 6, "unknown type `elem`; did you mean `Elem`?"),
            (
                "x: U",
                3,
                "unknown type `U`; to declare it, give the kernel `types = { U = [\"f16\", \"f32\"] }`",
            ),
            ("x: in f32", 9, "a buffer needs a shape, as in `f32[n]`, or `*` for none"),
            ("x: f32[n m]", 9, "expected `,` or `]`"),
            ("x: f32[n] strides[1, 2]", 23, "2 strides for 1 dimensions"),
            ("x: f32[n, ...]", 10, "`...` can only come first"),
            (
                "x: f32[..., n] strides[1]",
                25,
                "the shape and the strides must both start with `...`, or neither",
            ),
            ("x: f32?", 6, "only a buffer can be absent; give a default, as in `f32 = 0`"),
            ("x: f32 = 1 +", 12, "expected a number, a name or `(`, found the end"),
            ("x: 'a' | 'b", 9, "this string has no closing quote"),
            (
                "x: const f32*",
                12,
                "`const` makes a selector, as in `const i32`; a buffer that is only read is `in`",
            ),
        ] {
            assert_eq!(Param::parse_with_types(text, &["Elem"]), Err(SyntaxError::new(offset, message)));
        }
    }
}
