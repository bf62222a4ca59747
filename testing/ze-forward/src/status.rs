//! `ze_result_t`.

use std::fmt::Display;
use std::num::NonZeroU32;

use crate::settings::SETTINGS;

/// Any result but success.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(NonZeroU32);

/// `Result<()>` has the ABI of `ze_result_t`, with `Ok` as zero, so entry points return it as it is.
pub type Result<T = ()> = std::result::Result<T, Code>;

macro_rules! codes {
    ($($name:ident = $value:literal,)*) => {
        $(pub const $name: Code = Code(NonZeroU32::new($value).unwrap());)*
        pub const NAMES: &[(&str, u32)] = &[$((stringify!($name), $value)),*];
    };
}

codes! {
    NOT_READY = 1,
    DEVICE_LOST = 0x7000_0001,
    OUT_OF_HOST_MEMORY = 0x7000_0002,
    OUT_OF_DEVICE_MEMORY = 0x7000_0003,
    MODULE_BUILD_FAILURE = 0x7000_0004,
    MODULE_LINK_FAILURE = 0x7000_0005,
    UNINITIALIZED = 0x7800_0001,
    UNSUPPORTED_VERSION = 0x7800_0002,
    UNSUPPORTED_FEATURE = 0x7800_0003,
    INVALID_ARGUMENT = 0x7800_0004,
    INVALID_NULL_HANDLE = 0x7800_0005,
    HANDLE_OBJECT_IN_USE = 0x7800_0006,
    INVALID_NULL_POINTER = 0x7800_0007,
    INVALID_SIZE = 0x7800_0008,
    UNSUPPORTED_SIZE = 0x7800_0009,
    UNSUPPORTED_ALIGNMENT = 0x7800_000a,
    INVALID_SYNCHRONIZATION_OBJECT = 0x7800_000b,
    INVALID_ENUMERATION = 0x7800_000c,
    INVALID_NATIVE_BINARY = 0x7800_000f,
    INVALID_KERNEL_NAME = 0x7800_0011,
    INVALID_GROUP_SIZE_DIMENSION = 0x7800_0013,
    INVALID_GLOBAL_WIDTH_DIMENSION = 0x7800_0014,
    INVALID_KERNEL_ARGUMENT_INDEX = 0x7800_0015,
    INVALID_KERNEL_ARGUMENT_SIZE = 0x7800_0016,
    INVALID_MODULE_UNLINKED = 0x7800_0018,
    INVALID_COMMAND_LIST_TYPE = 0x7800_0019,
    OVERLAPPING_REGIONS = 0x7800_001a,
}

impl Code {
    /// The code itself, after printing `why` if explanations were asked for.
    #[cold]
    pub fn because(self, why: impl Display) -> Self {
        if SETTINGS.explain {
            let name = NAMES.iter().find(|(_, value)| *value == self.0.get()).map_or("", |(name, _)| name);
            eprintln!("ze-forward: {name}: {why}");
        }
        self
    }
}

/// Returns `code` from the calling function unless `condition` holds.
macro_rules! require {
    ($condition:expr, $code:ident, $($why:tt)*) => {
        if !$condition {
            return Err($crate::status::$code.because(format_args!($($why)*)));
        }
    };
}
pub(crate) use require;
