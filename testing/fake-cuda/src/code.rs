//! The `CUresult` values that the fake knows by name.

use std::ffi::c_char;

/// A `CUresult`.
pub type Code = i32;

pub(crate) type Answer<T = ()> = Result<T, Code>;

macro_rules! codes {
    ($($name:ident = $value:literal, $meaning:literal;)*) => {
        $(#[doc = $meaning] pub const $name: Code = $value;)*

        /// The name and the meaning, as static C strings.
        pub(crate) fn texts(code: Code) -> Answer<[*const c_char; 2]> {
            let texts = match code {
                $($name => [concat!("CUDA_ERROR_", stringify!($name), "\0"), concat!($meaning, "\0")],)*
                _ => return Err(INVALID_VALUE),
            };
            Ok(texts.map(|text| text.as_ptr().cast()))
        }
    };
}

codes! {
    INVALID_VALUE = 1, "invalid argument";
    OUT_OF_MEMORY = 2, "out of memory";
    NOT_INITIALIZED = 3, "not initialized";
    DEINITIALIZED = 4, "shutting down";
    NO_DEVICE = 100, "no device";
    INVALID_DEVICE = 101, "invalid device";
    INVALID_IMAGE = 200, "invalid image";
    INVALID_CONTEXT = 201, "invalid context";
    NO_BINARY_FOR_GPU = 209, "no code for this device";
    INVALID_PTX = 218, "PTX did not compile";
    UNSUPPORTED_PTX_VERSION = 222, "PTX is too new";
    INVALID_SOURCE = 300, "invalid source";
    INVALID_HANDLE = 400, "invalid handle";
    NOT_FOUND = 500, "not found";
    NOT_READY = 600, "not ready";
    ILLEGAL_ADDRESS = 700, "illegal memory access";
    LAUNCH_OUT_OF_RESOURCES = 701, "too many resources";
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, "too many cooperative blocks";
    NOT_SUPPORTED = 801, "not supported";
    STREAM_CAPTURE_UNSUPPORTED = 900, "not permitted during a capture";
    STREAM_CAPTURE_INVALIDATED = 901, "the capture was invalidated";
    STREAM_CAPTURE_ISOLATION = 905, "depends on work outside the capture";
    CAPTURED_EVENT = 907, "the event was captured";
    INVALID_CLUSTER_SIZE = 912, "invalid cluster size";
    FUNCTION_NOT_LOADED = 913, "the function is not loaded";
    UNKNOWN = 999, "unknown error";
}

pub(crate) fn require(condition: bool, otherwise: Code) -> Answer {
    if condition { Ok(()) } else { Err(otherwise) }
}
