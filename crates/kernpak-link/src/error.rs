//! Why code could not be linked or specialized.

use kernpak_package::DType;

/// Why code could not be linked or specialized. A module is named by its index among the inputs.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The list of modules is empty.
    #[error("there is no module to link")]
    NoModules,
    /// An input is not SPIR-V, or is damaged.
    #[error("in module {module}: {error}")]
    Unreadable { module: usize, error: kernpak_image::Error },
    /// An instruction breaks SPIR-V's rules, or has ids that cannot be told from its literals.
    #[error("cannot link {instruction} at byte {offset} of module {module}: {reason}")]
    Instruction { module: usize, offset: usize, instruction: String, reason: String },
    /// Code that can run uses imports that no module exports. The names are sorted.
    #[error("unresolved {}: no module exports {}", plural(symbols), quoted(symbols))]
    Unresolved { symbols: Vec<String> },
    /// Two modules export one name.
    #[error("`{symbol}` is defined twice, in modules {} and {}", modules[0], modules[1])]
    Duplicate { symbol: String, modules: [usize; 2] },
    /// An import's type is not its export's. `modules` holds the importer, then the exporter.
    #[error("module {} imports `{symbol}` as {imported}, but module {} exports it as {exported}", modules[0], modules[1])]
    Signature { symbol: String, modules: [usize; 2], imported: String, exported: String },
    /// Two modules disagree on something of which a linked module has one: its memory model, an
    /// entry point, a descriptor binding, a specialization constant.
    #[error("modules {} and {} clash: {reason}", modules[0], modules[1])]
    Clash { modules: [usize; 2], reason: String },
    /// What the modules make together is not valid, as when they call each other in a circle.
    #[error("the linked module is not valid: {reason}")]
    Invalid { reason: String },
    /// The PTX could not be read.
    #[error(transparent)]
    Ptx(kernpak_image::Error),
    /// A value has more bits than its constant.
    #[error("constant {id} (`{name}`) is {dtype}, which cannot hold the bits {value:#x}")]
    Value { id: u32, name: String, dtype: DType, value: u64 },
    /// A microkernel is not as it is declared, or does not suit its host.
    #[error("{reason}")]
    #[non_exhaustive]
    Micro { reason: String },
}

impl Error {
    pub(crate) fn micro(reason: impl ToString) -> Self {
        Self::Micro { reason: reason.to_string() }
    }
}

fn plural(symbols: &[String]) -> &'static str {
    if symbols.len() == 1 { "symbol" } else { "symbols" }
}

fn quoted(symbols: &[String]) -> String {
    symbols.iter().map(|symbol| format!("`{symbol}`")).collect::<Vec<_>>().join(", ")
}
