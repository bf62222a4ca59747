//! Shims in OpenCL C. A tile is passed by its address.

use kernpak_package::DType;
use kernpak_package::micro::{Direction, Form, Microkernel};

use super::{Language, Named};

const INLINE: &str = "static inline __attribute__((always_inline))";

impl Named<'_> {
    fn opencl_signature(&self, name: &str) -> String {
        let params = self.list(|argument| {
            let (name, element) = (&argument.name, Language::OpenCl.type_name(argument.dtype));
            let constant = if argument.direction == Direction::In { "const " } else { "" };
            match argument.form {
                Form::Scalar => format!("{element} {name}"),
                Form::Tile => format!("private {constant}{} *{name}", self.symbol_of(argument)),
                space => format!("{space} {constant}{element} *{name}"),
            }
        });
        format!("void {name}({})", if params.is_empty() { "void" } else { &params })
    }

    fn opencl_types(&self) -> String {
        let has_half = self.interface.args.iter().any(|argument| argument.dtype == DType::F16);
        let mut text =
            String::from(if has_half { "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" } else { "" });
        let tiles = self.tiles();
        text.extend(tiles.map(|tile| {
            format!("typedef struct {} {};\n", self.members(tile, Language::OpenCl), self.symbol_of(tile))
        }));
        self.once(&text)
    }
}

/// `body` stands in for the call to an import.
pub(super) fn host(named: &Named<'_>, microkernel: &Microkernel, body: Option<&str>) -> String {
    let (name, symbol) = (named.name, &named.symbol);
    let size = microkernel.code.iter().find_map(|code| code.entry.subgroup_size);
    let attributes =
        size.map(|size| format!(" __attribute__((intel_reqd_sub_group_size({size})))")).unwrap_or_default();
    let call = format!("  {symbol}({});\n", named.list(|argument| argument.name.clone()));
    let import = if body.is_none() { named.opencl_signature(symbol) + ";\n" } else { String::new() };
    let (types, signature, body) =
        (named.opencl_types(), named.opencl_signature(name), body.unwrap_or(&call));
    format!("#define {name}_attributes{attributes}\n{types}{import}{INLINE} {signature} {{\n{body}}}\n")
}

pub(super) fn provider(named: &Named<'_>) -> String {
    let (name, args) = (named.name, named.list(|argument| argument.name.clone()));
    let (types, own, exported) =
        (named.opencl_types(), named.opencl_signature(name), named.opencl_signature(&named.symbol));
    format!(
        "{types}#define {name}_function {INLINE} {own}\n{name}_function;\n{exported} {{\n  {name}({args});\n}}\n"
    )
}
