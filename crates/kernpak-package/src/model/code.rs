//! What device code says of itself: its entry point, slots and needs.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{DType, Target, Type, Version};
use crate::text::is_default;

/// Names an image by the BLAKE3 hash of its uncompressed bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(pub(crate) [u8; 32]);

impl ImageId {
    /// The id of `image`.
    pub fn of(image: &[u8]) -> Self {
        Self(blake3::hash(image).into())
    }
}

impl fmt::Display for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ImageId({self:.12})")
    }
}

impl Serialize for ImageId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for ImageId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = ciborium::Value::deserialize(deserializer)?.into_bytes().ok();
        let hash = bytes.and_then(|bytes| bytes.try_into().ok());
        hash.map(Self).ok_or_else(|| serde::de::Error::custom("a hash is 32 bytes"))
    }
}

/// The kind of an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// NVIDIA machine code.
    Cubin,
    /// NVIDIA's virtual instruction set, which the driver compiles.
    Ptx,
    /// SPIR-V; the target says which dialect.
    Spirv,
    /// NVIDIA's intermediate code for link-time optimization, in a fatbin of its own. It needs nvJitLink.
    LtoIr,
    /// Intel machine code.
    Zebin,
    /// Intel's instructions with no container, which only a microkernel can be.
    Xe,
}

impl Format {
    /// The usual file extension.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
            Self::Spirv => "spv",
            Self::LtoIr => "ltoir",
            Self::Zebin => "zebin",
            Self::Xe => "xe",
        }
    }

    /// Whether it is a device's own code, which needs no compiling.
    pub fn is_native(self) -> bool {
        matches!(self, Self::Cubin | Self::Zebin | Self::Xe)
    }

    /// Whether code for `target` can be of this kind.
    pub(crate) fn suits(self, target: Target) -> bool {
        match target {
            Target::Cuda(_) => matches!(self, Self::Cubin | Self::Ptx | Self::LtoIr),
            Target::Vulkan(_) | Target::Spirv64 => self == Self::Spirv,
            Target::Intel(_) => matches!(self, Self::Zebin | Self::Xe),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Spirv { "spirv" } else { self.extension() })
    }
}

/// An entry point in one image.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Code {
    /// The image that holds it.
    pub image: ImageId,
    /// The kind of that image.
    pub format: Format,
    /// What that image was built for.
    pub target: Target,
    /// What the image says of the entry point.
    pub entry: Entry,
}

impl Code {
    /// `entry` within `image`.
    pub fn new(image: ImageId, format: Format, target: Target, entry: Entry) -> Self {
        Self { image, format, target, entry }
    }
}

/// What an image fixes about one of its entry points.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Entry {
    /// The symbol that the driver knows it by.
    pub name: String,
    /// What it asks of a device.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Needs,
    /// The work-group size that it was compiled for.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Option<[u32; 3]>,
    /// For each axis, the specialization constant that can change `block`.
    #[serde(skip_serializing_if = "is_default")]
    pub block_ids: [Option<u32>; 3],
    /// The most threads that a work-group may have.
    #[serde(skip_serializing_if = "is_default")]
    pub max_threads: Option<u32>,
    /// The most that it may have on each axis.
    #[serde(skip_serializing_if = "is_default")]
    pub max_block: Option<[u32; 3]>,
    /// The subgroup size that it needs.
    #[serde(skip_serializing_if = "is_default")]
    pub subgroup_size: Option<u32>,
    /// The cluster size, in work-groups, that it was compiled for.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<[u32; 3]>,
    /// Its specialization constants, by id.
    #[serde(skip_serializing_if = "is_default")]
    pub spec_constants: Vec<SpecConstant>,
}

impl Entry {
    /// An entry point that fixes and needs nothing.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Whether a work-group of that size is within its maximums, and if not, why.
    pub(crate) fn allows(&self, block: [u32; 3]) -> Result<(), String> {
        let threads = crate::plan::volume(block);
        match (self.max_block, self.max_threads) {
            (Some(most), _) if (0..3).any(|axis| block[axis] > most[axis]) => {
                Err(format!("block is {block:?}, but the code allows at most {most:?}"))
            }
            (_, Some(most)) if threads > most.into() => {
                Err(format!("block has {threads} threads, but the code allows at most {most}"))
            }
            _ => Ok(()),
        }
    }
}

/// What code asks of a device, beyond its target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Needs {
    /// The oldest CUDA driver that loads it.
    #[serde(skip_serializing_if = "is_default")]
    pub driver: Option<Version>,
    /// Its PTX or SPIR-V version.
    #[serde(skip_serializing_if = "is_default")]
    pub isa: Option<Version>,
    /// Static shared memory, leaving out arrays that a specialization constant sizes.
    #[serde(skip_serializing_if = "is_default")]
    pub shared_bytes: u64,
    /// SPIR-V capabilities (`Float16`) and extensions (`SPV_KHR_8bit_storage`), and the Vulkan
    /// features that the code relies on without declaring one (`scalarBlockLayout`).
    #[serde(skip_serializing_if = "is_default")]
    pub features: BTreeSet<String>,
}

/// A value that is folded into code when a pipeline is built.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpecConstant {
    /// Its `SpecId`.
    pub id: u32,
    /// Its name, if the image kept one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Its type.
    #[serde(rename = "type")]
    pub dtype: DType,
}

impl SpecConstant {
    /// The constant `id`.
    pub fn new(id: u32, name: Option<String>, dtype: DType) -> Self {
        Self { id, name, dtype }
    }

    /// Its name, or else its id in decimal.
    #[doc(hidden)]
    pub fn key(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.id.to_string())
    }

    /// Whether `key` is its name, or its id in decimal.
    #[doc(hidden)]
    pub fn is_called(&self, key: &str) -> bool {
        self.name.as_deref() == Some(key) || key.parse() == Ok(self.id)
    }
}

/// Where an entry point takes a value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Place {
    /// The next kernel parameter.
    #[default]
    Parameter,
    /// The next kernel parameter, which points to work-group memory. Its slot takes the size in bytes, as a `u32`.
    Local,
    /// A storage buffer descriptor, whose fixed members take `min_bytes`.
    Storage { set: u32, binding: u32, min_bytes: u64 },
    /// A member of a uniform block.
    Uniform { set: u32, binding: u32, offset: u32 },
    /// A push constant.
    Push { offset: u32 },
}

/// One input of an entry point, as the binary describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slot {
    /// Its name, if the binary kept one. Members read `size.x` or `dims[2]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// What it takes. A buffer outside a descriptor is passed as its address.
    #[serde(rename = "type")]
    pub ty: Type,
    /// Where it goes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: Place,
}

impl Slot {
    /// A slot that takes a `ty` at `place`.
    pub fn new(name: Option<String>, ty: Type, place: Place) -> Self {
        Self { name, ty, place }
    }
}
