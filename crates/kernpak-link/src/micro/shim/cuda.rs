//! Shims in CUDA C++.
//!
//! Every value crosses as a scalar of 32 or 64 bits, since the compiler would read a struct through local memory.
//! Pointers cross as addresses within their own spaces, so that the loads on the other side are not generic.

use kernpak_package::DType;
use kernpak_package::micro::{Argument, Direction, Form};

use super::{Language, Named};

const INLINE: &str = "static __device__ __forceinline__ void";

fn element(argument: &Argument) -> &'static str {
    Language::Cuda.type_name(argument.dtype)
}

fn pointer(argument: &Argument) -> String {
    format!("{}{} *", if argument.direction == Direction::In { "const " } else { "" }, element(argument))
}

/// The type in which a value crosses.
fn carrier(argument: &Argument) -> &'static str {
    match (argument.form, argument.dtype) {
        (Form::Global, _) => "unsigned long long",
        (Form::Local, _) => "unsigned",
        (_, DType::I8 | DType::I16) => "int",
        (_, dtype) if dtype.bytes() < 4 => "unsigned",
        _ => element(argument),
    }
}

fn pack(argument: &Argument, value: &str) -> String {
    match (argument.form, argument.dtype) {
        (Form::Global, _) => format!("__cvta_generic_to_global({value})"),
        (Form::Local, _) => format!("(unsigned)__cvta_generic_to_shared({value})"),
        (_, DType::F16) => format!("__half_as_ushort({value})"),
        (_, DType::BF16) => format!("__bfloat16_as_ushort({value})"),
        _ => value.into(),
    }
}

fn unpack(argument: &Argument, value: &str) -> String {
    match (argument.form, argument.dtype) {
        (Form::Global, _) => format!("({})__cvta_global_to_generic({value})", pointer(argument)),
        (Form::Local, _) => format!("({})__cvta_shared_to_generic({value})", pointer(argument)),
        (_, DType::F16) => format!("__ushort_as_half((unsigned short){value})"),
        (_, DType::BF16) => format!("__ushort_as_bfloat16((unsigned short){value})"),
        _ => format!("({}){value}", element(argument)),
    }
}

impl Named<'_> {
    /// `text` of each value of the argument that goes in, given its names in the source and on the way.
    fn inputs(&self, argument: &Argument, text: impl Fn(&str, &str) -> String) -> String {
        let name = &argument.name;
        let values = 0..self.interface.values_of(argument);
        let texts: Vec<_> = match (argument.form, argument.direction) {
            (Form::Tile, Direction::Out) => Vec::new(),
            (Form::Tile, _) => {
                values.map(|at| text(&format!("{name}.x[{at}]"), &format!("{name}_{at}_"))).collect()
            }
            _ => vec![text(name, &format!("{name}_"))],
        };
        texts.join(", ")
    }

    /// A line for each value that comes out, given its tile and its names in the source and on the way.
    fn outputs(&self, line: impl Fn(&Argument, &str, &str) -> String) -> String {
        let tiles = self.tiles().filter(|tile| tile.direction != Direction::In);
        let values = tiles.flat_map(|tile| (0..self.interface.values_of(tile)).map(move |at| (tile, at)));
        values
            .map(|(tile, at)| line(tile, &format!("{}.x[{at}]", tile.name), &format!("{}_{at}_", tile.name)))
            .collect()
    }

    fn cuda_signature(&self) -> String {
        let params = self.list(|argument| match (argument.form, argument.direction) {
            (Form::Scalar, _) => format!("{} {}", element(argument), argument.name),
            (Form::Tile, Direction::In) => format!("const {} &{}", self.symbol_of(argument), argument.name),
            (Form::Tile, _) => format!("{} &{}", self.symbol_of(argument), argument.name),
            _ => format!("{}{}", pointer(argument), argument.name),
        });
        format!("{INLINE} {}({params})", self.name)
    }

    /// The types, then the exported function's heading, and the type of its result if it has one.
    fn cuda_declarations(&self) -> (String, String, Option<String>) {
        let has = |dtype| self.interface.args.iter().any(|argument| argument.dtype == dtype);
        let headers = [(DType::F16, "#include <cuda_fp16.h>\n"), (DType::BF16, "#include <cuda_bf16.h>\n")];
        let mut types: String =
            headers.iter().filter(|(dtype, _)| has(*dtype)).map(|(_, line)| *line).collect();
        types.extend(self.tiles().map(|tile| {
            format!("struct {} {};\n", self.symbol_of(tile), self.members(tile, Language::Cuda))
        }));
        let members = self.outputs(|tile, _, member| format!(" {} {member};", carrier(tile)));
        let result = (!members.is_empty()).then(|| format!("{}_result_", self.symbol));
        types.extend(result.as_ref().map(|result| format!("struct {result} {{{members} }};\n")));
        let params =
            self.list(|argument| self.inputs(argument, |_, name| format!("{} {name}", carrier(argument))));
        let heading = format!(
            "extern \"C\" __device__ {} {}({params})",
            result.as_deref().unwrap_or("void"),
            self.symbol
        );
        (self.once(&types), heading, result)
    }
}

pub(super) fn host(named: &Named<'_>) -> String {
    let (types, heading, result) = named.cuda_declarations();
    let args = named.list(|argument| named.inputs(argument, |value, _| pack(argument, value)));
    let taken = result.map(|result| format!("const {result} result_ = ")).unwrap_or_default();
    let outputs = named.outputs(|tile, value, member| {
        format!("  {value} = {};\n", unpack(tile, &format!("result_.{member}")))
    });
    format!(
        "{types}{heading};\n{} {{\n  {taken}{}({args});\n{outputs}}}\n",
        named.cuda_signature(),
        named.symbol
    )
}

pub(super) fn provider(named: &Named<'_>) -> String {
    let (types, heading, result) = named.cuda_declarations();
    let tile = |tile: &Argument| {
        format!(
            "  {} {} = {{{{{}}}}};\n",
            named.symbol_of(tile),
            tile.name,
            named.inputs(tile, |_, name| unpack(tile, name))
        )
    };
    let mut body: String = named.tiles().map(tile).collect();
    let args = named.list(|argument| match argument.form {
        Form::Tile => argument.name.clone(),
        _ => named.inputs(argument, |_, name| unpack(argument, name)),
    });
    body += &format!("  {}({args});\n", named.name);
    if let Some(result) = result {
        let outputs =
            named.outputs(|tile, value, member| format!("  result_.{member} = {};\n", pack(tile, value)));
        body += &format!("  {result} result_;\n{outputs}  return result_;\n");
    }
    let (name, signature) = (named.name, named.cuda_signature());
    format!("{types}#define {name}_function {signature}\n{name}_function;\n{heading} {{\n{body}}}\n")
}
