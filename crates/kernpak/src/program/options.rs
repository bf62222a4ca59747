//! What goes into a build besides code, and what comes out besides a binary.

use std::fmt;

/// Settings for a driver's compiler. A back end refuses a typed one that it has no way to honour.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuildOptions {
    /// The most registers for each thread (CUDA), or a register file to fit: 128 or 256 (Level Zero).
    pub max_registers: Option<u32>,
    /// From 0, for none, to 3.
    pub optimization: Option<u8>,
    /// Whether to keep line and debug information.
    pub debug_info: bool,
    /// Flags in the back end's own words, separated by spaces.
    pub raw: String,
}

impl BuildOptions {
    /// The driver's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`max_registers`](field@Self::max_registers).
    #[must_use]
    pub fn max_registers(self, registers: u32) -> Self {
        Self { max_registers: Some(registers), ..self }
    }

    /// Sets [`optimization`](field@Self::optimization).
    #[must_use]
    pub fn optimization(self, level: u8) -> Self {
        Self { optimization: Some(level), ..self }
    }

    /// Sets [`debug_info`](field@Self::debug_info).
    #[must_use]
    pub fn debug_info(self) -> Self {
        Self { debug_info: true, ..self }
    }

    /// Adds to [`raw`](field@Self::raw).
    #[must_use]
    pub fn raw(self, flags: &str) -> Self {
        Self { raw: format!("{} {flags}", self.raw).trim().into(), ..self }
    }

    /// These and `later`, whose typed settings win and whose flags come last.
    pub(crate) fn and(&self, later: &Self) -> Self {
        let typed = Self {
            max_registers: later.max_registers.or(self.max_registers),
            optimization: later.optimization.or(self.optimization),
            debug_info: self.debug_info || later.debug_info,
            raw: self.raw.clone(),
        };
        typed.raw(&later.raw)
    }

    pub(super) fn problem(&self) -> Option<String> {
        match self {
            Self { optimization: Some(level @ 4..), .. } => {
                Some(format!("the optimization level is 0 to 3, not {level}"))
            }
            Self { max_registers: Some(0), .. } => Some("a thread needs more than 0 registers".into()),
            Self { raw, .. } => raw.contains('\0').then(|| "the flags hold a NUL".into()),
        }
    }
}

/// What a driver said in a program's last step on one device. It displays as the errors, then the rest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Log {
    /// Why the step failed.
    pub errors: String,
    /// Statistics and warnings. A driver that keeps one log has it here if the step succeeded.
    pub info: String,
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}\n{}", self.errors.trim(), self.info.trim()).trim())
    }
}

/// How far a program has come on one device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// PTX, LTO-IR or SPIR-V, which can be built or compiled.
    Il,
    /// A device's own code, which can be built.
    Native,
    /// Compiled, or put together from other programs. It can be linked.
    Object,
    /// It has kernels.
    Executable,
    /// Its last step failed, and left it as it was. It can take any step that it could before.
    Invalid,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Il => "IL",
            Self::Native => "a native binary",
            Self::Object => "an object",
            Self::Executable => "executable",
            Self::Invalid => "invalid",
        })
    }
}

/// The outcome of a program's last step on one device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum BuildStatus {
    NotStarted,
    Succeeded,
    Failed,
}
