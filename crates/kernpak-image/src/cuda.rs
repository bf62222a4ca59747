//! What PTX and cubins share: the symbols that need no care, and how a kernel is put together.

use kernpak_package::{Effects, Entry, Place, Slot, Type};

use crate::budget::Budget;
use crate::mangled::Demangled;
use crate::{EntryPoint, Error};

/// Whether the driver resolves this undefined symbol when it loads an image.
pub(crate) fn driver_provides(symbol: &str) -> bool {
    const CALLS: [&str; 6] = ["vprintf", "vfprintf", "malloc", "free", "__assertfail", "__profile"];
    const PREFIXES: [&str; 5] = [".nv.", "__cuda_syscall", "__nv_reservedSMEM", "__UDT", "__UFT"];
    CALLS.contains(&symbol) || PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
}

/// Whether this global is one that nothing writes: a string, an initializer, a table of the math
/// library, or a tag object from NVIDIA's headers. They live in writable memory all the same.
pub(crate) fn is_literal(symbol: &str) -> bool {
    const PREFIXES: [&str; 9] = [
        "$str",
        "_$_str",
        "__unnamed_",
        "__const_$",
        "__cudart_",
        "assertMessage_",
        "assertFile_",
        "assertFunc_",
        "printfFormat_",
    ];
    let is_tag =
        symbol.contains("_INTERNAL_") && ["4cuda3std", "6thrust"].iter().any(|scope| symbol.contains(scope));
    is_tag || PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
}

/// A kernel with the parameters that its binary gives, and whatever its mangled name adds.
pub(crate) fn entry_point(
    entry: Entry,
    mut params: Vec<Type>,
    mut reaches_out: bool,
    budget: &Budget,
) -> Result<EntryPoint, Error> {
    let mut aliases = Vec::new();
    if let Some(name) = Demangled::new(&entry.name, budget)? {
        params = name.refine(&params).unwrap_or(params);
        reaches_out |= name.takes_pointer_table();
        aliases = name.aliases();
    }
    budget.keep(EntryPoint {
        entry,
        warnings: Vec::new(),
        slots: params.into_iter().map(|ty| Slot::new(None, ty, Place::Parameter)).collect(),
        aliases,
        writes: Vec::new(),
        effects: if reaches_out { Effects::Any } else { Effects::Arguments },
    })
}
