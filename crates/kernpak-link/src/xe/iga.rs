//! Intel's assembler and decoder, `libiga64`, loaded at run time.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use super::instruction::Instruction;
use super::product::Product;

const VARIABLE: &str = "KERNPAK_IGA";
const NAMES: &[&str] =
    if cfg!(windows) { &["iga64.dll"] } else { &["libiga64.so.2", "libiga64.so.1", "libiga64.so"] };
const UNSUPPORTED_PLATFORM: i32 = 10;
/// Keeps every offset within the `i32` that the library takes.
const MOST_BYTES: usize = 1 << 28;

type Handle = *mut c_void;

/// `iga_context_options_t`.
#[repr(C)]
struct ContextOptions {
    size: usize,
    platform: u32,
}

/// `iga_assemble_options_t`: its size, no warnings or options, and 16 tokens.
const ASSEMBLE_OPTIONS: [u32; 8] = [32, 0, 0, 0, 0, 0, 16, 0];

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Api {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            fn resolve(library: Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: the types are those of `iga.h` and `kv.h`, and `_library` keeps the code mapped.
                    $($name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| concat!("it has no `", stringify!($name), "`"))?,)*
                    _library: library,
                })
            }
        }
    };
}

api! {
    iga_context_create(*const ContextOptions, *mut Handle) -> i32;
    iga_context_release(Handle) -> i32;
    iga_context_assemble(Handle, *const [u32; 8], *const c_char, *mut *const u8, *mut u32) -> i32;
    iga_context_get_errors(Handle, *mut *const c_void, *mut u32) -> i32;
    iga_diagnostic_get_message(*const c_void, *mut *const c_char) -> i32;
    iga_diagnostic_get_text_line(*const c_void, *mut u32) -> i32;
    kv_create(u32, *const u8, usize, *mut i32, *mut u8, usize, u32) -> Handle;
    kv_delete(Handle);
    kv_get_inst_size(Handle, i32) -> i32;
    kv_get_inst_syntax(Handle, i32, *mut u8, usize, u32, *const c_void, *const c_void) -> usize;
}

fn load() -> Result<Api, String> {
    let named = std::env::var_os(VARIABLE).filter(|name| !name.is_empty());
    // SAFETY: it is Intel's library, or one that the user put in its place. Its initializers only fill tables.
    let open = |name: &std::ffi::OsStr| unsafe { Library::new(name) };
    match named {
        Some(name) => open(&name).map_err(|error| error.to_string()).and_then(Api::resolve).map_err(|why| {
            format!("cannot use {}, which {VARIABLE} names as libiga64: {why}", name.display())
        }),
        None => {
            let library = NAMES.iter().find_map(|name| open(name.as_ref()).ok()).ok_or_else(|| {
                format!(
                    "found no libiga64, which Xe instructions need; install it (`apt install libigc1`, or \
                     `libigc2`), or name it in {VARIABLE}"
                )
            })?;
            Api::resolve(library).map_err(|why| format!("cannot use libiga64: {why}"))
        }
    }
}

/// The library does not promise to be safe among threads, so they take turns.
fn with_api<T>(work: impl FnOnce(&Api) -> Result<T, String>) -> Result<T, String> {
    static API: Mutex<Option<Api>> = Mutex::new(None);
    let mut api = API.lock().unwrap_or_else(PoisonError::into_inner);
    match &*api {
        Some(api) => work(api),
        None => work(api.insert(load()?)),
    }
}

fn too_old(product: Product) -> String {
    format!("this libiga64 does not know {}; name a later one in {VARIABLE}", product.target)
}

fn text_in(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn assemble(text: &str, product: Product) -> Result<Vec<u8>, String> {
    let text = CString::new(text).map_err(|_| "the assembly text has a NUL in it")?;
    with_api(|api| {
        let options = ContextOptions { size: size_of::<ContextOptions>(), platform: product.platform };
        let (mut context, mut bytes, mut length) = (ptr::null_mut(), ptr::null(), 0);
        // SAFETY: both pointers are to locals of the right types.
        if unsafe { (api.iga_context_create)(&options, &mut context) } != 0 {
            return Err(too_old(product));
        }
        // SAFETY: the context is live, the options state their own size, and `text` ends in a NUL.
        let status = unsafe {
            (api.iga_context_assemble)(context, &ASSEMBLE_OPTIONS, text.as_ptr(), &mut bytes, &mut length)
        };
        let result = match status {
            0 if bytes.is_null() => Ok(Vec::new()),
            // SAFETY: on success the context owns `length` bytes there, until it is released.
            0 => Ok(unsafe { std::slice::from_raw_parts(bytes, length as usize) }.to_vec()),
            UNSUPPORTED_PLATFORM => Err(too_old(product)),
            // SAFETY: the context is live.
            _ => Err(unsafe { first_error(api, context) }
                .unwrap_or_else(|| format!("libiga64 failed to assemble it, with status {status}"))),
        };
        // SAFETY: it is released once, and `result` borrows nothing from it.
        unsafe { (api.iga_context_release)(context) };
        result
    })
}

/// # Safety
/// `context` is live.
unsafe fn first_error(api: &Api, context: Handle) -> Option<String> {
    let (mut errors, mut count, mut message, mut line) = (ptr::null(), 0, ptr::null(), 0);
    // SAFETY: the context owns the errors and their texts, and each is read only if the call before gave it.
    unsafe {
        if (api.iga_context_get_errors)(context, &mut errors, &mut count) != 0
            || count == 0
            || (api.iga_diagnostic_get_message)(errors, &mut message) != 0
            || message.is_null()
        {
            return None;
        }
        (api.iga_diagnostic_get_text_line)(errors, &mut line);
        Some(format!("line {line}: {}", CStr::from_ptr(message).to_string_lossy().trim()))
    }
}

/// Every instruction of `code`. The zeros that pad a kernel are left out.
pub(super) fn decode(code: &[u8], product: Product) -> Result<Vec<Instruction>, String> {
    if code.len() > MOST_BYTES {
        return Err(format!("{} bytes of code are too many", code.len()));
    }
    let code = whole_instructions(code)?;
    if code.is_empty() {
        return Ok(Vec::new());
    }
    with_api(|api| {
        let (mut status, mut buffer) = (0, [0; 512]);
        let (start, room) = (code.as_ptr(), buffer.len() - 1);
        // SAFETY: both lengths are within their slices, and `code` outlives the view.
        let view = unsafe {
            (api.kv_create)(product.platform, start, code.len(), &mut status, buffer.as_mut_ptr(), room, 0)
        };
        let (mut instructions, mut offset) = (Vec::new(), 0);
        while status == 0 && !view.is_null() && offset < code.len() {
            // SAFETY: the view is live, and gives 0 where no instruction starts.
            let size @ 1.. = (unsafe { (api.kv_get_inst_size)(view, offset as i32) }) else { break };
            let (mut text, none) = ([0; 512], ptr::null());
            // SAFETY: the view is live, `text` is as long as `buffer`, and with no callback labels get default names.
            unsafe { (api.kv_get_inst_syntax)(view, offset as i32, text.as_mut_ptr(), room, 0, none, none) };
            instructions.push(Instruction::new(offset, size as usize, &text_in(&text)));
            offset += size as usize;
        }
        if !view.is_null() {
            // SAFETY: it is deleted once, and not used again.
            unsafe { (api.kv_delete)(view) };
        }
        match status {
            0 if offset == code.len() => Ok(instructions),
            UNSUPPORTED_PLATFORM => Err(too_old(product)),
            _ => {
                let said = text_in(&buffer);
                let why = said.lines().next().map_or_else(|| format!("at byte {offset}"), String::from);
                Err(format!("the code is not {} instructions: {why}", product.target))
            }
        }
    })
}

/// `code` without its padding, so that the library never meets half an instruction.
fn whole_instructions(code: &[u8]) -> Result<&[u8], String> {
    const COMPACTED: u8 = 1 << 5;
    let (used, mut end) = (code.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1), 0);
    while end < used {
        end += if code.get(end + 3).is_some_and(|byte| byte & COMPACTED != 0) { 8 } else { 16 };
    }
    code.get(..end).ok_or_else(|| format!("the code ends within an instruction, at byte {}", code.len()))
}
