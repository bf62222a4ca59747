//! What a launch accepts as arguments.

use kernpak_package::{DType, Scalar};

use crate::Buffer;

/// One argument, for calls whose arguments are known only at run time.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[repr(u8)]
pub enum Arg<'a> {
    /// A number or a boolean.
    Scalar(Scalar),
    /// A buffer.
    Buffer(&'a Buffer),
    /// The bytes of a struct that is passed by value.
    Bytes(&'a [u8]),
    /// For a string selector, one of its strings. For a type selector, a type's name.
    Text(&'a str),
    /// For a type selector.
    Type(DType),
    /// For an optional buffer, or one whose shape the contract does not give.
    None,
    /// Leaves out a parameter that has a default or is optional. At the end, so does passing nothing.
    Default,
}

impl Arg<'_> {
    /// The argument for the parameter at `index`.
    #[inline]
    pub(super) fn at(args: &[Self], index: usize) -> &Self {
        args.get(index).unwrap_or(&Self::Default)
    }
}

impl<'a> From<&'a str> for Arg<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl From<DType> for Arg<'_> {
    #[inline]
    fn from(dtype: DType) -> Self {
        Self::Type(dtype)
    }
}

macro_rules! scalar_args {
    ($($rust:ty),*) => {$(
        impl From<$rust> for Arg<'_> {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::Scalar(value.into())
            }
        }
    )*};
}

scalar_args!(Scalar, bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64);

#[cfg(feature = "half")]
macro_rules! half_args {
    ($($rust:ty),*) => {$(
        impl From<$rust> for Arg<'_> {
            fn from(value: $rust) -> Self {
                Self::Scalar(Scalar::from(value.to_f32()).with_type(<$rust as crate::Element>::DTYPE))
            }
        }
    )*};
}

#[cfg(feature = "half")]
half_args!(half::f16, half::bf16);

impl<'a> From<&'a Buffer> for Arg<'a> {
    #[inline]
    fn from(buffer: &'a Buffer) -> Self {
        Self::Buffer(buffer)
    }
}

/// `&mut` shows a reader which buffers change. It is the signature that decides what is written.
impl<'a> From<&'a mut Buffer> for Arg<'a> {
    #[inline]
    fn from(buffer: &'a mut Buffer) -> Self {
        Self::Buffer(buffer)
    }
}

impl<'a> From<Option<&'a Buffer>> for Arg<'a> {
    #[inline]
    fn from(buffer: Option<&'a Buffer>) -> Self {
        buffer.map_or(Self::None, Self::Buffer)
    }
}

impl<'a> From<Option<&'a mut Buffer>> for Arg<'a> {
    #[inline]
    fn from(buffer: Option<&'a mut Buffer>) -> Self {
        buffer.map_or(Self::None, Self::from)
    }
}

impl<'a> From<&'a [u8]> for Arg<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a, const N: usize> From<&'a [u8; N]> for Arg<'a> {
    #[inline]
    fn from(bytes: &'a [u8; N]) -> Self {
        Self::Bytes(bytes)
    }
}

/// The arguments of a launch: a tuple of up to 24 things that turn into an [`Arg`], or a list of those.
pub trait Args: sealed::Args {}

impl<T: sealed::Args> Args for T {}

mod sealed {
    pub trait Args {
        /// Calls `use_them` with the arguments as a slice.
        fn with<R>(self, use_them: impl FnOnce(&[super::Arg<'_>]) -> R) -> R;
    }
}

impl<'a, List: AsRef<[Arg<'a>]> + ?Sized> sealed::Args for &List {
    #[inline]
    fn with<R>(self, use_them: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        use_them(self.as_ref())
    }
}

macro_rules! tuple_args {
    (@one $($name:ident)*) => {
        #[allow(non_snake_case, clippy::extra_unused_lifetimes)]
        impl<'a, $($name: Into<Arg<'a>>),*> sealed::Args for ($($name,)*) {
            #[inline]
            fn with<Return>(self, use_them: impl FnOnce(&[Arg<'_>]) -> Return) -> Return {
                let ($($name,)*) = self;
                use_them(&[$($name.into()),*])
            }
        }
    };
    () => { tuple_args!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuple_args!(@one $first $($rest)*);
        tuple_args!($($rest)*);
    };
}

tuple_args!(A B C D E F G H I J K L M N O P Q R S T U V W X);
