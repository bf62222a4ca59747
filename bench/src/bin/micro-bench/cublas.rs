//! cuBLAS, loaded from the library path.

use std::ffi::{c_int, c_void};

use kernpak::{Buffer, Stream, cuda};
use kernpak_bench::Result;
use libloading::Library;

type Handle = *mut c_void;
/// An operand's address, type and leading dimension follow one another.
#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, *const f32, u64, c_int, c_int, u64, c_int, c_int, *const f32, u64, c_int, c_int, c_int, c_int,
) -> c_int;

pub struct Cublas {
    handle: Handle,
    gemm: Gemm,
}

fn check(code: c_int) -> Result {
    if code == 0 { Ok(()) } else { Err(format!("cuBLAS failed with {code}").into()) }
}

impl Cublas {
    /// One that works on `stream`, which must outlive it. It takes the first device's primary context, as we do.
    pub fn open(stream: &Stream) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: these are cuBLAS's own types, and the library is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(
                Library::new("libcublas.so.13").or_else(|_| Library::new("libcublas.so.12"))?,
            ));
            check(library.get::<unsafe extern "C" fn(*mut Handle) -> c_int>("cublasCreate_v2")?(
                &mut handle,
            ))?;
            let set_stream =
                library.get::<unsafe extern "C" fn(Handle, Handle) -> c_int>("cublasSetStream_v2")?;
            check(set_stream(handle, cuda::raw_stream(stream)?))?;
            Ok(Self { handle, gemm: *library.get("cublasGemmEx")? })
        }
    }

    /// `y = x * transpose(w)`, from f16 to f32, for squares.
    pub fn multiply(&self, x: &Buffer, w: &Buffer, y: &Buffer) -> Result {
        const F32: c_int = 0;
        const F16: c_int = 2;
        const SUM_IN_F32: c_int = 68;
        const ANY_ALGORITHM: c_int = -1;
        let (size, [x, w, y]) =
            (x.shape()[0] as c_int, [cuda::raw_pointer(x)?, cuda::raw_pointer(w)?, cuda::raw_pointer(y)?]);
        // SAFETY: each has that many rows and columns, and outlives the work. To cuBLAS they are transposed.
        check(unsafe {
            (self.gemm)(
                self.handle,
                1,
                0,
                size,
                size,
                size,
                &1.0,
                w,
                F16,
                size,
                x,
                F16,
                size,
                &0.0,
                y,
                F32,
                size,
                SUM_IN_F32,
                ANY_ALGORITHM,
            )
        })
    }
}
