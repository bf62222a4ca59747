//! Reads a kernel's arguments from Triton's IR.

use kernpak_package::{Access, DType, MAX_RANK, Type};

pub(super) const TENSOR_MAP_BYTES: u32 = 128;
/// As many as a variant can have slots.
const MOST_ARGUMENTS: usize = 4096;

/// An argument that survived specialization.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Argument {
    pub name: Option<String>,
    pub ty: Type,
    /// What the code assumes to divide its value, or its address in bytes.
    pub divisor: Option<u32>,
    /// Set for a tensor descriptor.
    pub block: Option<Block>,
}

/// What a tensor descriptor moves at once.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Block {
    pub element: DType,
    pub rank: usize,
}

/// The arguments of the public function in `text`.
pub(super) fn arguments(text: &str) -> Result<Vec<Argument>, String> {
    let function = text.lines().find_map(|line| {
        let rest = line.trim_start().strip_prefix("tt.func")?.trim_start();
        rest.strip_prefix("public").unwrap_or(rest).trim_start().strip_prefix('@')
    });
    let list = function.and_then(|function| function.split_once('(')).ok_or("it has no public `tt.func`")?.1;
    let items = split(list).ok_or("the argument list of its `tt.func` does not end")?;
    if items.len() > MOST_ARGUMENTS {
        return Err(format!("its `tt.func` has more than {MOST_ARGUMENTS} arguments"));
    }
    items.into_iter().map(argument).collect()
}

/// The items before the parenthesis that closes the list, or the first that are too many.
fn split(list: &str) -> Option<Vec<&str>> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    let mut chars = list.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '"' => loop {
                match chars.next()?.1 {
                    '\\' => _ = chars.next(),
                    '"' => break,
                    _ => {}
                }
            },
            '(' | '<' | '{' | '[' => depth += 1,
            ',' | ')' if depth == 0 => {
                items.extend(Some(list[start..at].trim()).filter(|item| !item.is_empty()));
                start = at + 1;
                if c == ')' || items.len() > MOST_ARGUMENTS {
                    return Some(items);
                }
            }
            ')' | '>' | '}' | ']' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// `%x: !tt.ptr<f32> {tt.divisibility = 16 : i32} loc("x")`.
fn argument(text: &str) -> Result<Argument, String> {
    let parts = text.strip_prefix('%').and_then(|text| text.split_once(':'));
    let (name, rest) =
        parts.ok_or_else(|| format!("found `{text}`, wanted an argument such as `%n: i32`"))?;
    let rest = rest.split_once(" loc(").map_or(rest, |(rest, _)| rest);
    let (ty, attributes) = rest.split_once('{').unwrap_or((rest, ""));
    let ty = ty.trim();
    let unknown = || format!("argument `{name}` has the unknown type `{ty}`");
    let block = ty.strip_prefix("!tt.tensordesc<").map(|tile| block(tile).ok_or_else(unknown)).transpose()?;
    if block.is_some_and(|block| block.rank > MAX_RANK) {
        return Err(format!("the tensor descriptor `{name}` has more than {MAX_RANK} dimensions"));
    }
    let ty = match ty.strip_prefix("!tt.ptr<") {
        // Older releases pass a tensor map as a pointer with this mark.
        Some(_) if attributes.contains("tt.nv_tma_desc") => return Err(unknown()),
        Some(pointee) => Type::pointer(Access::Unknown, pointee.split([',', '>']).next().and_then(dtype)),
        None if block.is_some() => Type::Struct(TENSOR_MAP_BYTES),
        None => Type::Scalar(dtype(ty).ok_or_else(unknown)?),
    };
    let divisor = attributes.split_once("tt.divisibility").map(|(_, value)| {
        let digits = value.trim_start_matches([' ', '=']).split(|c: char| !c.is_ascii_digit()).next();
        let divisor = digits.and_then(|digits| digits.parse().ok()).filter(|divisor| *divisor > 0);
        divisor.ok_or_else(|| format!("the divisibility of argument `{name}` is not a positive number"))
    });
    // Older releases number the arguments instead of naming them.
    let is_number = name.strip_prefix("arg").unwrap_or(name).parse::<u32>().is_ok();
    Ok(Argument { name: (!is_number).then(|| name.into()), ty, divisor: divisor.transpose()?, block })
}

/// `16x32xf16>`, which older releases put in `tensor<`.
fn block(text: &str) -> Option<Block> {
    let (sizes, element) = text.trim_start_matches("tensor<").split([',', '>']).next()?.rsplit_once('x')?;
    Some(Block { element: dtype(element)?, rank: sizes.split('x').count() })
}

fn dtype(name: &str) -> Option<DType> {
    match name {
        "i1" => Some(DType::Bool),
        // MLIR's `f8E4M3` has infinities, and is not `f8E4M3FN`.
        "f8E4M3" => None,
        _ => name.replacen("ui", "u", 1).replacen("si", "i", 1).parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(list: &str) -> Result<Vec<String>, String> {
        let text = format!("module {{\n  tt.func private @f(%a: i8)\n  tt.func public @k({list}) {{\n");
        let show =
            |Argument { name, ty, divisor, .. }| format!("{} {ty} {divisor:?}", name.unwrap_or("-".into()));
        Ok(arguments(&text)?.into_iter().map(show).collect())
    }

    #[test]
    fn types_names_and_divisors_are_read() {
        let list = r#"%m: !tt.ptr<i1> loc("m"("/a,(b\".py":1:0)), %arg1: !tt.ptr<bf16, 1> {tt.divisibility = 8 : i32}, %q: !tt.ptr<f8E4M3FN>, %z: !tt.ptr<f8E5M2FNUZ>, %on: i1, %n: i64 {tt.divisibility = 16 : i32} loc(#loc3), %u: ui16, %s: f64"#;
        let wanted = [
            "m bool* None",
            "- bf16* Some(8)",
            "q f8e4m3* None",
            "z void* None",
            "on bool None",
            "n i64 Some(16)",
            "u u16 None",
            "s f64 None",
        ];
        assert_eq!(read(list).unwrap(), wanted);
        assert_eq!(read("").unwrap(), [""; 0]);
    }

    #[test]
    fn what_cannot_be_passed_is_named() {
        assert_eq!(
            read("%t: tensor<4xf32>").unwrap_err(),
            "argument `t` has the unknown type `tensor<4xf32>`"
        );
        assert_eq!(read("%x: i32 loc(").unwrap_err(), "the argument list of its `tt.func` does not end");
        assert_eq!(arguments("module {}").unwrap_err(), "it has no public `tt.func`");
    }
}
