//! Shims in GLSL.
//!
//! A global pointer is a device address. GLSL has no pointer to shared memory, so a local one is a position in an
//! array that the shim declares, and that fusing makes the same on both sides.

use kernpak_package::micro::{Argument, Direction, Form, Microkernel};

use super::{Language, Named};

const EXTENSIONS: [&str; 5] = [
    "GL_EXT_buffer_reference",
    "GL_EXT_shader_16bit_storage",
    "GL_EXT_shader_8bit_storage",
    "GL_EXT_shader_explicit_arithmetic_types",
    "GL_EXT_spirv_intrinsics",
];

fn element(argument: &Argument) -> &'static str {
    Language::Glsl.type_name(argument.dtype)
}

impl Named<'_> {
    fn glsl_type(&self, argument: &Argument) -> String {
        match argument.form {
            Form::Global => "uint64_t".into(),
            Form::Local => "int".into(),
            Form::Tile => self.symbol_of(argument),
            _ => element(argument).into(),
        }
    }

    fn glsl_signature(&self, name: &str) -> String {
        let params = self.list(|argument| {
            let direction = if argument.form == Form::Tile { argument.direction } else { Direction::In };
            format!("{direction} {} {}", self.glsl_type(argument), argument.name)
        });
        format!("void {name}({params})")
    }

    /// All up to the function that has the marker, with `rest` after that in its body. `length` sizes each array.
    fn glsl_declarations(&self, length: impl Fn(&Argument) -> String, before: &str, rest: &str) -> String {
        let (name, symbol) = (self.name, &self.symbol);
        let mut text: String =
            EXTENSIONS.iter().map(|extension| format!("#extension {extension} : require\n")).collect();
        let mut types = String::new();
        for argument in &self.interface.args {
            let (own, element) = (self.symbol_of(argument), element(argument));
            match argument.form {
                Form::Tile => types += &format!("struct {own} {};\n", self.members(argument, Language::Glsl)),
                Form::Global => {
                    let access = if argument.direction == Direction::In { "readonly " } else { "" };
                    let layout = format!(
                        "buffer_reference, std430, buffer_reference_align = {}",
                        argument.dtype.bytes()
                    );
                    types += &format!("layout({layout}) {access}buffer {own} {{ {element} x[]; }};\n");
                    text += &format!("#define {name}_{}_pointer {own}\n", argument.name);
                }
                Form::Local => {
                    types += &format!("shared {element} {own}[{}];\n", length(argument));
                    text += &format!("#define {name}_{}_memory {own}\n", argument.name);
                }
                _ => {}
            }
        }
        let locals = |text: &dyn Fn(&Argument) -> String| {
            self.list(|argument| if argument.form == Form::Local { text(argument) } else { String::new() })
        };
        let params =
            locals(&|argument| format!("spirv_by_reference {} {}", element(argument), argument.name));
        let arrays = locals(&|argument| format!("{}[0]", self.symbol_of(argument)));
        types += &format!(
            "spirv_instruction(set = \"{symbol}\", id = 1) void {symbol}_marker_({params});\n{before}"
        );
        types += &format!("{} {{\n  {symbol}_marker_({arrays});\n{rest}}}\n", self.glsl_signature(symbol));
        text + &self.once(&types)
    }
}

pub(super) fn host(named: &Named<'_>, microkernel: &Microkernel) -> String {
    let (name, mut text) = (named.name, String::new());
    // Modules link only within one memory model.
    if microkernel.code.iter().any(|code| code.entry.needs.features.contains("VulkanMemoryModel")) {
        text += "#extension GL_KHR_memory_scope_semantics : require\n#pragma use_vulkan_memory_model\n";
    }
    let length = |argument: &Argument| format!("{name}_{}_length", argument.name);
    for argument in named.interface.args.iter().filter(|argument| argument.form == Form::Local) {
        let (length, bytes) =
            (length(argument), named.interface.settings.get(&format!("{}_size", argument.name)));
        let otherwise = match bytes.and_then(|bytes| u64::try_from(*bytes).ok()) {
            Some(bytes) => {
                format!("#define {length} {}", bytes.div_ceil(argument.dtype.bytes().into()).max(1))
            }
            None => format!(
                "#error define {length} before the shim, as the number of elements in its shared array"
            ),
        };
        text += &format!("#ifndef {length}\n{otherwise}\n#endif\n");
    }
    text + &named.glsl_declarations(length, "", "") + &format!("#define {name} {}\n", named.symbol)
}

pub(super) fn provider(named: &Named<'_>) -> String {
    let (name, args) = (named.name, named.list(|argument| argument.name.clone()));
    let prototype = format!("#define {name}_function {}\n{name}_function;\n", named.glsl_signature(name));
    let declarations = named.glsl_declarations(|_| "1".into(), &prototype, &format!("  {name}({args});\n"));
    let variable = |argument: &Argument| format!("  {} {};\n", named.glsl_type(argument), argument.name);
    let variables: String = named.interface.args.iter().map(variable).collect();
    // It is a constant of this module, and would not follow the host's.
    let size = "#define gl_WorkGroupSize a_microkernel_cannot_know_gl_WorkGroupSize_so_make_it_a_setting\n";
    format!(
        "{size}{declarations}// It never runs, but a compiler drops what it does not call.\nvoid main() {{\n{variables}  {}({args});\n}}\n",
        named.symbol
    )
}
