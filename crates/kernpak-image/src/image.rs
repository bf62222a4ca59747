//! What the readers return.

use kernpak_package::{Effects, Entry, Format, Slot, Target};

/// The images that one run of a compiler made from one source.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Compilation {
    /// In the order of the file.
    pub images: Vec<Image>,
    /// The members that cannot be used, each described in words.
    pub skipped: Vec<String>,
}

/// One piece of device code, as a driver takes it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Image {
    /// A bare file unchanged, or a fatbin's member uncompressed and without padding. LTO-IR
    /// stays as it is stored, in a fatbin of its own.
    pub bytes: Vec<u8>,
    /// Its kind.
    pub format: Format,
    /// What it was built for.
    pub target: Target,
    /// The entry points that can run, in the order of the file. LTO-IR is opaque, so it shows none,
    /// and no imports or exports either.
    pub entries: Vec<EntryPoint>,
    /// The entry points that cannot.
    pub refused: Vec<Refused>,
    /// Symbols that a link must supply before it can load, sorted. Those that the driver provides,
    /// such as `vprintf`, are left out.
    pub imports: Vec<String>,
    /// The symbols that it defines for other images to import, sorted. Kernels are left out.
    pub exports: Vec<String>,
    /// What the image as a whole needs, and all its specialization constants. It has no name.
    pub whole: Entry,
    /// Whether it is a cubin or LTO-IR that was compiled for a link, and so cannot load without one,
    /// even if it imports nothing.
    pub relocatable: bool,
}

impl Image {
    pub(crate) fn new(bytes: &[u8], format: Format, target: Target, entries: Vec<EntryPoint>) -> Self {
        let (refused, imports, exports, whole) = Default::default();
        Self {
            bytes: bytes.into(),
            format,
            target,
            entries,
            refused,
            imports,
            exports,
            whole,
            relocatable: false,
        }
    }
}

/// A kernel in an image.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct EntryPoint {
    /// Its symbol, needs and fixed geometry.
    pub entry: Entry,
    /// Its inputs. For Vulkan: storage buffers by set and binding, then the members of uniform
    /// blocks, then push constants by offset.
    pub slots: Vec<Slot>,
    /// The demangled forms of a C++ name, fullest first.
    pub aliases: Vec<String>,
    /// The indices of the buffer slots that SPIR-V code provably stores to.
    pub writes: Vec<usize>,
    /// [`Effects::Any`] if the image shows that it may touch memory beyond its slots: a writable
    /// device global, or an address loaded from memory. A cubin shows only whether it has such
    /// globals, and not which kernels use them.
    pub effects: Effects,
    /// What is legal but most often a mistake, each as a clause: a buffer whose elements are padded.
    pub warnings: Vec<String>,
}

/// An entry point that cannot run as a compute kernel over buffers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused {
    /// Its symbol.
    pub name: String,
    /// Why, as a clause such as "it is a Fragment shader, not a compute shader".
    pub reason: String,
}

/// A checked SPIR-V module, and the sizes that specialization gives one of its entry points.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Specialized {
    /// The module in native byte order. The constants are not patched in.
    pub words: Vec<u32>,
    /// The work-group size.
    pub block: [u32; 3],
    /// The size of the work-group variables that the entry point uses.
    pub shared_bytes: u64,
}
