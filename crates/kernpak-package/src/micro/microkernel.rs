//! A microkernel as a package stores it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Interface, MicroError, fault};
use crate::contract::is_printable;
use crate::text::{SyntaxError, is_default, stored_as_text};
use crate::{Code, Format};

/// An interface, and code that has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Microkernel {
    /// Unique in its package.
    pub name: String,
    /// Who made it, in any form that they like.
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<String>,
    /// What a host sees.
    pub interface: Interface,
    /// The images of one compilation. Each entry names the function, and has a subgroup size if the code needs
    /// the device's subgroups to be the interface's.
    pub code: Vec<Code>,
    /// For machine code, where it has each argument, by name.
    #[serde(skip_serializing_if = "is_default")]
    pub locations: BTreeMap<String, Vec<Registers>>,
    /// For machine code, the registers that it overwrites.
    #[serde(skip_serializing_if = "is_default")]
    pub clobbers: Vec<Registers>,
    /// What it asks of its host and device, beyond the targets and needs of its code.
    #[serde(skip_serializing_if = "is_default")]
    pub requirements: Requirements,
}

/// What a microkernel asks of its host and device.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Requirements {
    /// The very Intel GPU that it is for.
    #[serde(skip_serializing_if = "is_default")]
    pub gmdid: Option<Gmdid>,
    /// The smallest register file: whole registers for Xe, and 32-bit ones in each lane for the rest.
    #[serde(skip_serializing_if = "is_default")]
    pub registers: u32,
    /// How many barriers it uses. With any, the whole work-group must make each call together.
    #[serde(skip_serializing_if = "is_default")]
    pub barriers: u32,
    /// Whether it uses tensor cores, cooperative matrices or a systolic array.
    #[serde(skip_serializing_if = "is_default")]
    pub systolic: bool,
}

/// A run of bytes in the register file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Registers {
    pub offset: u32,
    pub bytes: u32,
}

impl Registers {
    /// The offset after it.
    #[doc(hidden)]
    pub fn end(self) -> u64 {
        u64::from(self.offset) + u64::from(self.bytes)
    }

    /// Whether the two share a byte.
    #[doc(hidden)]
    pub fn overlaps(self, other: Self) -> bool {
        u64::from(self.offset.max(other.offset)) < self.end().min(other.end())
    }
}

/// The version of an Intel GPU's graphics engine, written `12.55.8`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Gmdid {
    pub architecture: u16,
    pub release: u8,
    pub revision: u8,
}

impl Gmdid {
    /// From the word that the hardware and a zebin's notes have.
    pub fn from_bits(bits: u32) -> Self {
        Self { architecture: (bits >> 22) as u16, release: (bits >> 14) as u8, revision: bits as u8 & 0x3f }
    }
}

impl fmt::Display for Gmdid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.architecture, self.release, self.revision)
    }
}

impl FromStr for Gmdid {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut parts = text.trim().splitn(3, '.');
        let mut read = || {
            let (architecture, release) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(Self { architecture, release, revision: parts.next().unwrap_or("0").parse().ok()? })
        };
        read().ok_or_else(|| SyntaxError::new(0, format!("`{text}` is not a GMDID such as 12.55.8")))
    }
}

stored_as_text!(Gmdid);

impl Microkernel {
    /// One with no code yet.
    pub fn new(name: impl Into<String>, interface: Interface) -> Self {
        Self { name: name.into(), interface, ..Self::default() }
    }

    /// Names its content, in 32 hexadecimal digits: its interface, code and registers, but not its name or provider.
    pub fn id(&self) -> String {
        let mut text = self.interface.symbol();
        text.extend(
            self.code.iter().map(|code| format!("\n{} {} {}", code.image, code.target, code.entry.name)),
        );
        for (name, runs) in
            self.locations.iter().map(|(name, runs)| (&**name, runs)).chain([("", &self.clobbers)])
        {
            text.extend(runs.iter().map(|run| format!("\n{name} {} {}", run.offset, run.bytes)));
        }
        format!("{:.32}", blake3::hash(text.as_bytes()).to_hex())
    }

    /// Checks all that can be told without its code's bytes.
    pub fn validate(&self) -> Result<(), MicroError> {
        let about = |problem: &dyn fmt::Display| {
            fault(format!("microkernel `{}`: {problem}", self.name.escape_debug()))
        };
        let mut texts =
            self.code.iter().map(|code| &code.entry.name).chain([&self.name]).chain(&self.provider);
        if !texts.all(|text| is_printable(text)) {
            return Err(about(&"its name, its provider and its entry must be printable text"));
        }
        self.interface.validate().map_err(|error| about(&error))?;
        let first = self.code.first().ok_or_else(|| about(&"it has no code"))?;
        for Code { format, target, .. } in &self.code {
            if format.is_native() && *format != Format::Xe || !format.suits(*target) {
                return Err(about(&format_args!(
                    "a {target} {format} cannot be fused; give PTX, LTO-IR, SPIR-V or Xe instructions"
                )));
            }
            if target.backend() != first.target.backend() || self.code.len() > 1 && *format == Format::Xe {
                return Err(about(
                    &"its images must be for one back end, and Xe instructions must stand alone",
                ));
            }
        }
        self.check_locations(first.format == Format::Xe).map_err(|problem| about(&problem))
    }

    fn check_locations(&self, is_machine_code: bool) -> Result<(), String> {
        let args = &self.interface.args;
        let has_registers = !self.locations.is_empty() || !self.clobbers.is_empty();
        if has_registers && !is_machine_code {
            return Err("only machine code has register locations and clobbers".into());
        }
        if let Some(name) =
            self.locations.keys().find(|name| args.iter().all(|argument| argument.name != **name))
        {
            return Err(format!("it has a location for `{name}`, but no such argument"));
        }
        let mut runs: Vec<_> =
            self.locations.iter().flat_map(|(name, runs)| runs.iter().map(move |run| (*run, name))).collect();
        runs.sort();
        match runs.windows(2).find(|pair| pair[0].0.overlaps(pair[1].0)) {
            Some([(_, first), (run, second)]) => {
                Err(format!("the registers of `{first}` and `{second}` clash at byte {}", run.offset))
            }
            _ => Ok(()),
        }
    }
}
