//! What Kernel-dialect SPIR-V and zebins share: OpenCL C's names of types, and the driver's own symbols.

use kernpak_package::{DType, Effects, Entry, Place, Slot, Type};

use crate::budget::Budget;
use crate::mangled::Demangled;
use crate::{EntryPoint, Error};

/// The type of the lanes, and their number, if `name` is a built-in scalar or vector such as `uint4`.
pub(crate) fn built_in_type(name: &str) -> Option<(DType, u32)> {
    let scalar = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let lanes = match &name[scalar.len()..] {
        "" => 1,
        lanes @ ("2" | "3" | "4" | "8" | "16") => lanes.parse().ok()?,
        _ => return None,
    };
    let dtype = match scalar {
        "char" | "signed char" => DType::I8,
        "uchar" | "unsigned char" => DType::U8,
        "short" => DType::I16,
        "ushort" | "unsigned short" => DType::U16,
        "int" => DType::I32,
        "uint" | "unsigned int" => DType::U32,
        "long" => DType::I64,
        "ulong" | "unsigned long" => DType::U64,
        "half" => DType::F16,
        "float" => DType::F32,
        "double" => DType::F64,
        _ => return None,
    };
    Some((dtype, lanes))
}

/// Whether the driver's compiler resolves this undefined symbol from its own library.
pub fn driver_provides(symbol: &str) -> bool {
    const RESERVED: [&str; 5] = ["__spirv_", "__builtin_IB_", "__builtin_spirv_", "llvm.", "__SubDeviceID"];
    // OpenCL C functions that a translator has no instruction for. All are overloaded, so mangled.
    const OVERLOADED: [&str; 5] = ["intel_", "sub_group_", "work_group_", "atomic_", "atom_"];
    let starts = |name: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    match symbol
        .strip_prefix("_Z")
        .map(|rest| rest.trim_start_matches(|letter: char| letter.is_ascii_digit()))
    {
        Some(name) => starts(name, &RESERVED) || starts(name, &OVERLOADED),
        None => symbol == "printf" || starts(symbol, &RESERVED),
    }
}

/// The slot of a pointer to work-group memory.
pub(crate) fn local_slot(name: Option<String>) -> Slot {
    Slot::new(name, Type::Scalar(DType::U32), Place::Local)
}

/// Why a kernel is refused whose parameter `index` is `what`, such as "an image".
pub(crate) fn refusal(index: usize, name: Option<&str>, what: &str) -> String {
    let name = name.map_or(index.to_string(), |name| format!("`{name}`"));
    format!("its parameter {name} is {what}")
}

/// A kernel that is not known to write through any slot.
pub(crate) fn entry_point(
    entry: Entry,
    slots: Vec<Slot>,
    reaches_out: bool,
    budget: &Budget,
) -> Result<EntryPoint, Error> {
    let aliases = Demangled::new(&entry.name, budget)?.map_or(Vec::new(), |name| name.aliases());
    let effects = if reaches_out { Effects::Any } else { Effects::Arguments };
    Ok(EntryPoint { entry, slots, aliases, writes: Vec::new(), effects, warnings: Vec::new() })
}
