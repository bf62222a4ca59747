//! What a mangled C++ name says of a kernel: readable names and parameter types.

use std::{fmt, thread};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use kernpak_package::{Access, DType, Type};

use crate::Error;
use crate::budget::Budget;

/// The most stack that a level of the demangler's recursion takes, in an unoptimized build.
const STACK_PER_LEVEL: usize = 64 << 10;
/// Deep enough for most names, and safe on the caller's stack.
const SHALLOW: u32 = 20;
/// For the names that template libraries make. It needs a thread with a stack to match.
const DEEP: u32 = 256;
/// Substitutions let a short symbol stand for a text of exponential length.
const MAX_TEXT: usize = 1 << 17;

/// C++ types that hold one number.
const SCALARS: [(DType, &[&str]); 15] = [
    (DType::Bool, &["bool"]),
    (DType::I8, &["char", "signed char"]),
    (DType::I16, &["short"]),
    (DType::I32, &["int"]),
    (DType::I64, &["long", "long long"]),
    (DType::U8, &["unsigned char", "char8_t"]),
    (DType::U16, &["unsigned short", "char16_t"]),
    (DType::U32, &["unsigned int", "char32_t"]),
    (DType::U64, &["unsigned long", "unsigned long long"]),
    (DType::F16, &["__half", "_Float16", "c10::Half", "cutlass::half_t"]),
    (DType::BF16, &["__nv_bfloat16", "c10::BFloat16", "cutlass::bfloat16_t"]),
    (DType::F32, &["float"]),
    (DType::F64, &["double"]),
    (DType::F8E4M3, &["__nv_fp8_e4m3", "c10::Float8_e4m3fn", "cutlass::float_e4m3_t"]),
    (DType::F8E5M2, &["__nv_fp8_e5m2", "c10::Float8_e5m2", "cutlass::float_e5m2_t"]),
];

/// A function's name and parameter list, demangled.
pub(crate) struct Demangled {
    name: String,
    /// Without the parentheses.
    params: String,
    /// Whether `params` can be trusted type by type.
    exact: bool,
}

impl Demangled {
    /// `None` unless `symbol` is the Itanium name of a function.
    pub(crate) fn new(symbol: &str, budget: &Budget) -> Result<Option<Self>, Error> {
        let (symbol, mut written) = (without_file_prefix(symbol).unwrap_or(symbol), 0);
        if !symbol.starts_with("_Z") {
            return Ok(None);
        }
        let found = Self::parse(symbol, SHALLOW, &mut written).or_else(|| {
            let builder = thread::Builder::new().stack_size(2 * DEEP as usize * STACK_PER_LEVEL);
            thread::scope(|scope| {
                builder.spawn_scoped(scope, || Self::parse(symbol, DEEP, &mut written)).ok()?.join().ok()?
            })
        });
        budget.work(written / 8).map(|()| found)
    }

    fn parse(symbol: &str, depth: u32, written: &mut usize) -> Option<Self> {
        let limits = ParseOptions::default().recursion_limit(depth);
        let parsed = Symbol::new_with_options(symbol, &limits).ok()?;
        let mut render = |options: DemangleOptions| {
            let mut text = Bounded(String::new());
            let options = options.no_return_type().recursion_limit(depth);
            let outcome = parsed.structured_demangle(&mut text, &options);
            *written += text.0.len();
            outcome.ok().map(|()| text.0)
        };
        let name = render(DemangleOptions::new().no_params())?;
        let full = render(DemangleOptions::new())?;
        let params = full.strip_prefix(&name)?.strip_prefix('(')?.strip_suffix(')')?.to_owned();
        Some(Self { name, params, exact: !expands_a_pattern(symbol) })
    }

    /// Every way to write the name, fullest first.
    pub(crate) fn aliases(&self) -> Vec<String> {
        let base = split_outside_brackets(&self.name, "::").pop().unwrap_or_default();
        let scope = &self.name[..self.name.len() - base.len()];
        let plain = base.split('<').next().unwrap_or_default();
        let full =
            if self.exact { format!("{}({})", self.name, self.params().join(", ")) } else { String::new() };
        let mut aliases = Vec::new();
        for alias in [full, self.name.clone(), format!("{scope}{plain}"), base.into(), plain.into()] {
            if !alias.is_empty() && !aliases.contains(&alias) {
                aliases.push(alias);
            }
        }
        aliases
    }

    /// The types of the slots, or `None` if the name disagrees with the binary's count or widths.
    pub(crate) fn refine(&self, binary: &[Type]) -> Option<Vec<Type>> {
        let params = self.params();
        if !self.exact || params.len() != binary.len() {
            return None;
        }
        let refined = params
            .iter()
            .zip(binary)
            .map(|(param, slot)| Some(param_type(param, slot)).filter(|ty| ty.bytes() == slot.bytes()));
        refined.collect()
    }

    /// Whether some parameter points to pointers.
    pub(crate) fn takes_pointer_table(&self) -> bool {
        self.params().into_iter().filter_map(pointee).any(|inner| pointee(inner).is_some())
    }

    fn params(&self) -> Vec<&str> {
        // An empty parameter pack leaves an empty item.
        split_outside_brackets(&self.params, ",")
            .into_iter()
            .map(str::trim)
            .filter(|p| !p.is_empty())
            .collect()
    }
}

/// Whether `symbol` may expand a pack through a pattern, as in `T*...`. The demangler applies the
/// pattern to the last type alone, so the others would be misread.
fn expands_a_pattern(symbol: &str) -> bool {
    let is_pattern = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit() || "PROKVrNS".contains(c));
    // `J` opens a pack of template arguments, and `Dp` an expansion.
    symbol.split_once('J').is_some_and(|(_, rest)| rest.split("Dp").skip(1).any(is_pattern))
}

/// The name behind the prefix that keeps a `static` kernel apart in relocatable code.
fn without_file_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
}

fn param_type(param: &str, binary: &Type) -> Type {
    if let Some(inner) = pointee(param) {
        let (element, constant) = unqualified(inner);
        let access = if constant { Access::In } else { Access::Unknown };
        return Type::pointer(access, scalar(element).or_else(|| vector_lane(element)));
    }
    let (name, _) = unqualified(param);
    // Classes and enums are mangled alike, but an enum is no template and has an integer's size.
    let is_class = name.ends_with(['>', '}']) || vector_lane(name).is_some();
    match (scalar(name), binary) {
        (Some(dtype), _) => Type::Scalar(dtype),
        (None, &Type::Unknown(bytes)) if is_class || ![1, 2, 4, 8].contains(&bytes) => Type::Struct(bytes),
        (None, _) => binary.clone(),
    }
}

/// What a pointer or reference points to. For a pointer to an array, that is its element.
fn pointee(ty: &str) -> Option<&str> {
    let (ty, _) = unqualified(ty);
    if ty.ends_with(']') {
        return ty.rsplit_once("(*)").map(|(element, _)| element);
    }
    ty.strip_suffix("&&").or_else(|| ty.strip_suffix(['*', '&']))
}

/// The type without its outermost qualifiers, and whether `const` was among them.
fn unqualified(ty: &str) -> (&str, bool) {
    let (mut ty, mut constant) = (ty.trim_end(), false);
    while let Some((rest, word @ ("const" | "volatile" | "restrict"))) = ty.rsplit_once(' ') {
        (ty, constant) = (rest, constant || word == "const");
    }
    (ty, constant)
}

fn scalar(name: &str) -> Option<DType> {
    SCALARS.iter().find(|(_, names)| names.contains(&name)).map(|(dtype, _)| *dtype)
}

/// The lane type of one of CUDA's vector types, such as `float4` or `__half2`.
fn vector_lane(name: &str) -> Option<DType> {
    if let Some(format) = name.strip_prefix("__nv_fp8x2").or_else(|| name.strip_prefix("__nv_fp8x4")) {
        return scalar(&format!("__nv_fp8{format}"));
    }
    let name = name.strip_suffix("_16a").or_else(|| name.strip_suffix("_32a")).unwrap_or(name);
    let lane = name.strip_suffix(['1', '2', '3', '4'])?.replace("longlong", "long");
    match lane.strip_prefix('u') {
        Some(signed) => scalar(&format!("unsigned {signed}")),
        None => scalar(&lane),
    }
}

fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, c) in text.char_indices() {
        match c {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_TEXT { Err(fmt::Error) } else { Ok(()) }
    }
}
