//! What a launch accepts as arguments.

use kernpak_package::Scalar;

use crate::Buffer;

/// One argument, for calls whose arguments are known only at run time.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Arg<'a> {
    /// A number or a boolean.
    Scalar(Scalar),
    /// A buffer.
    Buffer(&'a Buffer),
    /// The bytes of a struct that is passed by value.
    Bytes(&'a [u8]),
    /// A null pointer, for a buffer whose shape the contract does not give.
    None,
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

pub(crate) mod sealed {
    use super::Arg;

    pub trait Args {
        /// Calls `use_them` with the arguments as a slice.
        fn with<R>(self, use_them: impl FnOnce(&[Arg<'_>]) -> R) -> R;

        /// Whether `test` holds for each of those, beside its item. A tuple has no loop here, so
        /// what its types say of each argument is decided while compiling.
        #[inline(always)]
        fn all<T>(args: &[Arg<'_>], items: &[T], mut test: impl FnMut(&Arg<'_>, &T) -> bool) -> bool {
            args.len() == items.len() && args.iter().zip(items).all(|(arg, item)| test(arg, item))
        }
    }
}

impl<'a, List: AsRef<[Arg<'a>]> + ?Sized> sealed::Args for &List {
    #[inline]
    fn with<R>(self, use_them: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        use_them(self.as_ref())
    }
}

macro_rules! tuple_args {
    (@one $($name:ident $item:ident)*) => {
        #[allow(non_snake_case, unused_mut, unused_variables, clippy::extra_unused_lifetimes)]
        impl<'a, $($name: Into<Arg<'a>>),*> sealed::Args for ($($name,)*) {
            #[inline(always)]
            fn with<Return>(self, use_them: impl FnOnce(&[Arg<'_>]) -> Return) -> Return {
                let ($($name,)*) = self;
                use_them(&[$($name.into()),*])
            }

            #[inline(always)]
            fn all<Item>(args: &[Arg<'_>], items: &[Item], mut test: impl FnMut(&Arg<'_>, &Item) -> bool) -> bool {
                let ([$($name),*], [$($item),*]) = (args, items) else { return false };
                true $(&& test($name, $item))*
            }
        }
    };
    () => { tuple_args!(@one); };
    ($name:ident $item:ident $($rest:ident)*) => {
        tuple_args!(@one $name $item $($rest)*);
        tuple_args!($($rest)*);
    };
}

tuple_args!(A a B b C c D d E e F f G g H h I i J j K k L l M m N n O o P p Q q R r S s T t U u V v W w X x);
