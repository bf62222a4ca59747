//! What every interposed call has in common.

use libloading::Library;

use crate::ledger;

/// One of the two APIs.
pub(crate) struct Api {
    pub loader: std::sync::LazyLock<Library>,
    pub device_lost: i32,
    /// Waits for all work, without passing through the interposer.
    pub drain: fn(),
}

impl Api {
    pub fn open(name: &str) -> Library {
        // SAFETY: it is the system's loader.
        unsafe { Library::new(name) }.unwrap_or_else(|error| panic!("cannot open {name}: {error}"))
    }

    /// # Safety
    /// The loader's function of that name can be called as an `F`.
    pub unsafe fn real<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller's promise, and the library stays open.
        *unsafe { self.loader.get(name) }.unwrap_or_else(|error| panic!("the loader lacks {name}: {error}"))
    }

    /// The code that this call is to fail with.
    pub fn fault(&self, call: &str) -> Option<i32> {
        let (code, is_first) = ledger::lock().admit(call)?;
        if is_first && code == self.device_lost {
            (self.drain)();
        }
        Some(code)
    }
}

/// Calls the loader's own function with words for arguments.
macro_rules! real {
    ($name:ident($($argument:expr),*)) => {
        API.real::<unsafe extern "C" fn($($crate::forward::real!(@word $argument)),*) -> i32>(stringify!($name))(
            $($argument),*
        )
    };
    (@word $argument:expr) => { usize };
}

/// Defines calls that can fail. `=> kind(place, parent)` says where one writes an object that it has made.
macro_rules! fallible {
    ($($name:ident($($argument:ident),*) $(=> $($kind:ident($place:ident, $parent:tt)),+)?;)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: usize),*) -> i32 {
                if let Some(code) = API.fault(stringify!($name)) {
                    return code;
                }
                // SAFETY: these are the caller's arguments for this very call.
                let code = unsafe { $crate::forward::real!($name($($argument),*)) };
                $($(
                    // A build that fails still makes its log, in a place that kernpak has cleared.
                    if $place != 0 && (code == 0 || stringify!($kind) == "log") {
                        // SAFETY: the call has had it as its place for a handle.
                        $crate::ledger::lock().add(stringify!($kind), unsafe { *($place as *const usize) }, $parent);
                    }
                )+)?
                code
            }
        )*

        #[allow(dead_code)]
        const FALLIBLE: &[(&str, *const ())] = &[$((stringify!($name), $name as _)),*];
    };
}

pub(crate) use {fallible, real};
