//! The Rust types that a buffer can hold.

use kernpak_package::DType;

/// A Rust type whose bytes are those of a [`DType`].
pub trait Element: sealed::Bytes {
    /// That type.
    const DTYPE: DType;
}

mod sealed {
    /// Any bytes of its size are a value, and that size is its `DTYPE`'s.
    pub trait Bytes: bytemuck::Pod {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Bytes for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(f32 => F32, f64 => F64);
#[cfg(feature = "half")]
elements!(half::f16 => F16, half::bf16 => BF16);
