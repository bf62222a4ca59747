//! Device modules: code for one back end, and the information on its functions.

use std::cell::Cell;
use std::collections::BTreeSet;

use crate::error::{Error, Result, quoted};
use crate::stream::{Reader, Writer, check_distinct};
use crate::{Era, Function, SideFile};

const VULKAN_MAGIC: [u8; 4] = 0x0270_0027_u32.to_le_bytes();
const SPIRV_MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();
/// The bit of a shader's flags that says that its scalars are in a uniform buffer.
const USES_UNIFORM_BUFFER: u32 = 1;

/// A CUDA, Vulkan or OpenCL module.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceModule {
    /// Its kernels, in the order of the file.
    pub functions: Vec<Function>,
    /// Their code.
    pub code: Code,
    /// Text for people to read, such as a disassembly. A package keeps it, and TVM's files do not.
    pub source: Option<String>,
}

/// The code of a [`DeviceModule`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// A shader for each function.
    Vulkan(Vec<Shader>),
    /// PTX text.
    Ptx(Vec<u8>),
    /// A cubin or a fatbin. TVM also gives this name to PTX that does not start with a comment.
    Cubin(Vec<u8>),
    /// CUDA C++, which TVM compiles when it loads the module.
    CudaSource(String),
    /// OpenCL C, with a line `// Function: NAME` before each kernel.
    OpenClSource(String),
    /// Kernel SPIR-V for each function.
    OpenClSpirv(Vec<Shader>),
}

/// The SPIR-V of one function.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shader {
    /// The function's name, and its entry point's.
    pub name: String,
    /// The module's words, little-endian.
    pub spirv: Vec<u8>,
    /// Whether its scalars are in a uniform buffer instead of push constants.
    pub uses_uniform_buffer: bool,
}

impl Shader {
    /// One that takes its scalars as push constants.
    pub fn new(name: impl Into<String>, spirv: Vec<u8>) -> Self {
        Self { name: name.into(), spirv, uses_uniform_buffer: false }
    }

    fn read(reader: &mut Reader<'_>, name: &str) -> Result<Self> {
        let (at, flags) = (reader.offset, reader.u32("its flags")?);
        if flags & !USES_UNIFORM_BUFFER != 0 {
            return Err(Error::at(at, format_args!("unknown flags {flags:#x}")));
        }
        let words = reader.count("words", 4)?;
        let spirv = reader.take(words * 4, "its code")?.into();
        Ok(Self { uses_uniform_buffer: flags != 0, ..Self::new(name, spirv) })
    }

    fn read_all(reader: &mut Reader<'_>) -> Result<Vec<Self>> {
        reader.map("shader", |reader, name| {
            // A length before the shader moves its code from byte 12 to byte 20.
            if reader.era() < Era::FRAMES || reader.peek().get(12..16) == Some(&SPIRV_MAGIC) {
                return Self::read(reader, name);
            }
            reader.saw(Era::NEWEST);
            let mut frame = reader.frame("the shader")?;
            let shader = Self::read(&mut frame, name)?;
            frame.finish("the shader").map(|()| shader)
        })
    }

    fn write_all(shaders: &[Self], writer: &mut Writer) {
        writer.list(shaders, |writer, Self { name, spirv, uses_uniform_buffer }| {
            let write = |writer: &mut Writer| {
                writer.raw(u32::from(*uses_uniform_buffer).to_le_bytes());
                writer.count(spirv.len() / 4);
                writer.raw(spirv);
            };
            writer.bytes(name);
            if writer.era >= Era::TIRX { writer.frame(write) } else { write(writer) }
        });
    }
}

impl Code {
    /// Whether a file that begins with `start` is meant to be a loose Vulkan module.
    #[doc(hidden)]
    pub fn is_vulkan_file(start: &[u8]) -> bool {
        start.starts_with(&VULKAN_MAGIC)
    }

    /// Reads a loose Vulkan module. Any other loose module is its code and nothing more.
    pub fn read_vulkan_file(bytes: &[u8]) -> Result<Self> {
        let era = Cell::new(Era::BEFORE_FFI);
        let mut reader = Reader::new(bytes, 0, &era);
        if !Self::is_vulkan_file(reader.take(4, "the magic number")?) {
            return Err(Error::at(0, "this is not the magic number of a TVM Vulkan module"));
        }
        let shaders = Shader::read_all(&mut reader)?;
        reader.finish("the shaders").map(|()| Self::Vulkan(shaders))
    }

    /// The extension by which TVM knows a loose file of it.
    #[doc(hidden)]
    pub fn extension(&self) -> &'static str {
        match self {
            Self::Vulkan(_) => "vulkan",
            Self::Ptx(_) => "ptx",
            Self::Cubin(_) => "cubin",
            Self::CudaSource(_) => "cu",
            Self::OpenClSource(_) => "cl",
            Self::OpenClSpirv(_) => "spv",
        }
    }

    /// `vulkan`, `cuda` or `opencl`: TVM's name for the kind of module, and for its device.
    #[doc(hidden)]
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Vulkan(_) => "vulkan",
            Self::Ptx(_) | Self::Cubin(_) | Self::CudaSource(_) => "cuda",
            Self::OpenClSource(_) | Self::OpenClSpirv(_) => "opencl",
        }
    }
}

impl DeviceModule {
    /// A module with no source text.
    pub fn new(functions: Vec<Function>, code: Code) -> Self {
        Self { functions, code, source: None }
    }

    /// The same, with text for people to read.
    #[must_use]
    pub fn with_source(self, text: impl Into<String>) -> Self {
        Self { source: Some(text.into()), ..self }
    }

    /// A loose module and its side file, for a release up to 0.23. TVM goes by the file's
    /// [extension](Code::extension).
    pub fn to_files(&self, era: Era) -> Result<(Vec<u8>, String)> {
        let side_file = SideFile::new(self.functions.clone()).to_text(era)?;
        self.check(era)?;
        let mut writer = Writer::new(era);
        match &self.code {
            Code::Vulkan(shaders) => {
                writer.raw(VULKAN_MAGIC);
                Shader::write_all(shaders, &mut writer);
            }
            Code::Ptx(bytes) | Code::Cubin(bytes) => writer.raw(bytes),
            Code::CudaSource(text) | Code::OpenClSource(text) => writer.raw(text),
            Code::OpenClSpirv(_) => return Err(Error::new("TVM has no loose file for OpenCL SPIR-V")),
        }
        Ok((writer.out, side_file))
    }

    /// Fails unless each function has a shader and each shader a function, where the code is shaders.
    #[doc(hidden)]
    pub fn check_shaders(&self) -> Result<()> {
        let (Code::Vulkan(shaders) | Code::OpenClSpirv(shaders)) = &self.code else { return Ok(()) };
        check_distinct("shader", shaders.iter().map(|shader| &shader.name))?;
        let functions: BTreeSet<_> = self.functions.iter().map(|function| &function.name).collect();
        let names: BTreeSet<_> = shaders.iter().map(|shader| &shader.name).collect();
        let problem = if let Some(name) = functions.difference(&names).next() {
            format!("the function {} has no shader", quoted(name))
        } else if let Some(name) = names.difference(&functions).next() {
            format!("the shader {} has no function information", quoted(name))
        } else if let Some(shader) = shaders.iter().find(|shader| shader.spirv.len() % 4 != 0) {
            format!("the shader {} is not a whole number of words", quoted(&shader.name))
        } else {
            return Ok(());
        };
        Err(Error::new(problem))
    }

    fn check(&self, era: Era) -> Result<()> {
        Function::check_all(&self.functions, era)?;
        self.check_shaders()
    }

    /// The payload of a module whose kind is `vulkan`, `cuda` or `opencl`.
    pub(crate) fn read(reader: &mut Reader<'_>, kind: &str) -> Result<Self> {
        let at = reader.offset;
        // OpenCL SPIR-V has no format, so a count and a name's length come first, which is no text.
        let is_spirv = kind == "opencl" && reader.peek().get(8..10).is_some_and(|pair| pair[1] < b' ');
        let format = if is_spirv { String::new() } else { reader.text("its format")? };
        let functions = Function::read_all(reader)?;
        let code = match (kind, format.as_str()) {
            _ if is_spirv => Code::OpenClSpirv(Shader::read_all(reader)?),
            ("vulkan", "vulkan") => Code::Vulkan(Shader::read_all(reader)?),
            ("cuda", "ptx") => Code::Ptx(reader.bytes("its code")?.into()),
            ("cuda", "cubin" | "fatbin") => Code::Cubin(reader.bytes("its code")?.into()),
            ("cuda", "cuda" | "cu") => Code::CudaSource(reader.text("its source")?),
            ("opencl", "cl") => Code::OpenClSource(reader.text("its source")?),
            _ => return Err(Error::at(at, format_args!("unknown format {}", quoted(&format)))),
        };
        let module = Self::new(functions, code);
        module.check_shaders().map(|()| module)
    }

    pub(crate) fn write(&self, writer: &mut Writer) -> Result<()> {
        self.check(writer.era)?;
        match &self.code {
            Code::OpenClSpirv(_) => {}
            Code::CudaSource(_) if writer.era < Era::TIRX => {
                return Err(Error::new(format_args!("TVM {} cannot load CUDA source", writer.era)));
            }
            Code::CudaSource(_) => writer.bytes("cuda"),
            code => writer.bytes(code.extension()),
        }
        Function::write_all(&self.functions, writer);
        match &self.code {
            Code::Vulkan(shaders) | Code::OpenClSpirv(shaders) => Shader::write_all(shaders, writer),
            Code::Ptx(bytes) | Code::Cubin(bytes) => writer.bytes(bytes),
            Code::CudaSource(text) | Code::OpenClSource(text) => writer.bytes(text),
        }
        Ok(())
    }
}
