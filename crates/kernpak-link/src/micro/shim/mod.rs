//! The source that stands between a microkernel and its host, or its provider.

mod cuda;
mod glsl;
mod opencl;

use std::collections::HashSet;

use kernpak_package::micro::{Argument, Interface, Microkernel, SYMBOL_PREFIX};
use kernpak_package::{Backend, DType, Format};

use crate::{Error, xe};

/// What a provider's source calls its function.
const PROVIDED: &str = "micro";

/// A language that hosts and microkernels are written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Language {
    Cuda,
    Glsl,
    OpenCl,
}

impl Language {
    /// The one for that back end.
    pub fn of(backend: Backend) -> Self {
        match backend {
            Backend::Cuda => Self::Cuda,
            Backend::Vulkan => Self::Glsl,
            _ => Self::OpenCl,
        }
    }

    /// A type that the language lacks is its bits.
    fn type_name(self, dtype: DType) -> &'static str {
        let names = match dtype {
            DType::I8 => ["signed char", "int8_t", "char"],
            DType::I16 => ["short", "int16_t", "short"],
            DType::I32 => ["int"; 3],
            DType::I64 => ["long long", "int64_t", "long"],
            DType::U16 => ["unsigned short", "uint16_t", "ushort"],
            DType::U32 => ["unsigned", "uint", "uint"],
            DType::U64 => ["unsigned long long", "uint64_t", "ulong"],
            DType::F16 => ["__half", "float16_t", "half"],
            DType::BF16 => ["__nv_bfloat16", "uint16_t", "ushort"],
            DType::F32 => ["float"; 3],
            DType::F64 => ["double"; 3],
            _ => ["unsigned char", "uint8_t", "uchar"],
        };
        names[self as usize]
    }
}

/// An interface under a name.
pub(crate) struct Named<'a> {
    pub name: &'a str,
    pub symbol: String,
    pub interface: &'a Interface,
}

impl<'a> Named<'a> {
    fn new(name: &'a str, interface: &'a Interface) -> Result<Self, Error> {
        interface.validate().map_err(Error::micro)?;
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(Error::micro(format_args!(
                "`{}` cannot be the name of a function",
                name.escape_debug()
            )));
        }
        Ok(Self { name, symbol: interface.symbol(), interface })
    }

    /// Each argument's text, with commas between. Those that give none are left out.
    fn list(&self, text: impl Fn(&Argument) -> String) -> String {
        let texts: Vec<_> = self.interface.args.iter().map(text).filter(|text| !text.is_empty()).collect();
        texts.join(", ")
    }

    fn tiles(&self) -> impl Iterator<Item = &Argument> {
        self.interface.args.iter().filter(|argument| argument.tile.is_some())
    }

    /// What the language knows of an argument by: its tile's struct, or its array.
    fn symbol_of(&self, argument: &Argument) -> String {
        format!("{}_{}", self.symbol, argument.name)
    }

    /// The members of a tile's struct.
    fn members(&self, tile: &Argument, language: Language) -> String {
        format!("{{ {} x[{}]; }}", language.type_name(tile.dtype), self.interface.values_of(tile))
    }

    /// Two names may have one interface, whose declarations must not repeat.
    fn once(&self, declarations: &str) -> String {
        format!("#ifndef {0}_declared\n#define {0}_declared\n{declarations}#endif\n", self.symbol)
    }

    fn macros(&self, language: Language) -> Result<String, Error> {
        let Interface { protocol, options, args, settings, subgroup_size: lanes, .. } = self.interface;
        let mut text = format!("\n// {}: {protocol}\n", self.name);
        text.extend(args.iter().map(|argument| format!("//   {argument}\n")));
        let mut define = |key: &str, value: &dyn std::fmt::Display| {
            text += &format!("#define {}_{key} {value}\n", self.name)
        };
        let thread = ["threadIdx.x", "gl_LocalInvocationIndex", "get_local_id(0)"][language as usize];
        let thread =
            if language == Language::OpenCl { format!("(int){thread}") } else { format!("int({thread})") };
        define("subgroup_size", lanes);
        define("subgroup", &format_args!("({thread} >> {})", lanes.ilog2()));
        define("lane", &format_args!("({thread} & {})", lanes - 1));
        protocol.options.iter().for_each(|option| define(option, &u8::from(options.contains(option))));
        settings.iter().for_each(|(name, value)| define(name, &format_args!("({value})")));
        for argument in args {
            let name = &argument.name;
            define(&format!("{name}_element"), &language.type_name(argument.dtype));
            let Some(tile) = &argument.tile else { continue };
            define(&format!("{name}_type"), &self.symbol_of(argument));
            define(&format!("{name}_values"), &self.interface.values_of(argument));
            for (axis, formula) in tile.formulas(*lanes, settings).map_err(Error::micro)?.iter().enumerate() {
                let formula = formula.replace("lane", "(lane)").replace("index", "(index)");
                define(&format!("{name}_size{axis}"), &tile.shape[axis]);
                define(&format!("{name}_block{axis}"), &tile.block[axis]);
                define(&format!("{name}_coordinate{axis}(lane, index)"), &formula);
            }
            if tile.shape.len() == 2 {
                define(&format!("{name}_row"), &format_args!("{}_{name}_coordinate0", self.name));
                define(&format!("{name}_col"), &format_args!("{}_{name}_coordinate1", self.name));
            }
        }
        Ok(text)
    }
}

const BANNER: &str = "// Written by kernpak. A host that includes this must be fused before it can run.\n";

/// What a host includes to call each microkernel by the name that is paired with it: the tile types, the place
/// of each element, the settings and the call.
pub fn shim(microkernels: &[(&str, &Microkernel)], language: Language) -> Result<String, Error> {
    let (mut macros, mut declarations) = (String::from(BANNER), String::new());
    for (position, (name, microkernel)) in microkernels.iter().enumerate() {
        if microkernels[..position].iter().any(|(earlier, _)| earlier == name) {
            return Err(Error::micro(format_args!("two microkernels are called `{name}`")));
        }
        if microkernel.code.iter().any(|code| Language::of(code.target.backend()) != language) {
            let (name, backend) = (&microkernel.name, microkernel.code[0].target.backend());
            return Err(Error::micro(format_args!(
                "`{name}` is for {backend}, whose hosts are not written in that language"
            )));
        }
        let named = Named::new(name, &microkernel.interface)?;
        // One microkernel's settings may size another's arrays, so all the macros come first.
        macros += &named.macros(language)?;
        declarations += "\n";
        declarations += &match language {
            Language::Cuda => cuda::host(&named),
            Language::Glsl => glsl::host(&named, microkernel),
            Language::OpenCl if microkernel.code.iter().any(|code| code.format == Format::Xe) => {
                opencl::host(&named, microkernel, Some(&xe::shim(&named, microkernel)?))
            }
            Language::OpenCl => opencl::host(&named, microkernel, None),
        };
    }
    let functions = microkernels.iter().map(|(name, _)| *name).filter(|_| language != Language::Glsl);
    without_clashes(macros + &declarations, functions.collect())
}

/// Names are joined with `_`, so a setting `c_size0` would meet a tile `c`. A compiler only warns of that.
fn without_clashes(shim: String, functions: Vec<&str>) -> Result<String, Error> {
    let macros = shim.lines().filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
    let mut seen = HashSet::new();
    match macros.chain(functions).find(|name| !name.starts_with(SYMBOL_PREFIX) && !seen.insert(*name)) {
        Some(name) => Err(Error::micro(format_args!(
            "the shim would give `{name}` two meanings; rename a setting, an option, an argument or the call"
        ))),
        None => Ok(shim),
    }
}

/// What a microkernel's own source includes. It has the same names as a host's shim under the name `micro`, and
/// exports that function, which the source then defines with `micro_function { ... }`.
pub fn provider_shim(interface: &Interface, language: Language) -> Result<String, Error> {
    let named = Named::new(PROVIDED, interface)?;
    let declarations = match language {
        Language::Cuda => cuda::provider(&named),
        Language::Glsl => glsl::provider(&named),
        Language::OpenCl => opencl::provider(&named),
    };
    without_clashes(
        format!("// Written by kernpak.\n{}\n{declarations}", named.macros(language)?),
        Vec::new(),
    )
}
