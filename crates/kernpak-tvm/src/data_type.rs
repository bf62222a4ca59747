//! DLPack's data types, as TVM stores and spells them.

use std::fmt;
use std::str::FromStr;

use kernpak_package::DType;

use crate::Era;
use crate::error::{Error, Result, quoted};
use crate::stream::{Reader, Writer};

/// A DLPack data type. It displays as TVM spells it: `float32`, `int8x4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DataType {
    /// DLPack's type code.
    pub code: u8,
    /// The width of one lane.
    pub bits: u8,
    /// 1, unless it is a vector.
    pub lanes: u16,
}

/// The codes whose names are followed by a width.
const FAMILIES: [(u8, &str); 5] = [(0, "int"), (1, "uint"), (2, "float"), (4, "bfloat"), (5, "complex")];

/// kernpak's types, each with its code.
const CODES: [(DType, u8); 15] = [
    (DType::Bool, 6),
    (DType::I8, 0),
    (DType::I16, 0),
    (DType::I32, 0),
    (DType::I64, 0),
    (DType::U8, 1),
    (DType::U16, 1),
    (DType::U32, 1),
    (DType::U64, 1),
    (DType::F16, 2),
    (DType::BF16, 4),
    (DType::F32, 2),
    (DType::F64, 2),
    (DType::F8E4M3, 10),
    (DType::F8E5M2, 12),
];

impl DataType {
    pub(crate) const HANDLE: Self = Self { code: 3, bits: 64, lanes: 1 };
    const BOOL: Self = Self { code: 6, bits: 8, lanes: 1 };
    const OLD_BOOL: Self = Self { code: 1, bits: 1, lanes: 1 };
    const NAMED: [(Self, &str); 4] = [
        (Self::HANDLE, "handle"),
        (Self::BOOL, "bool"),
        (Self { code: 10, bits: 8, lanes: 1 }, "float8_e4m3fn"),
        (Self { code: 12, bits: 8, lanes: 1 }, "float8_e5m2"),
    ];

    /// TVM's form of `dtype`, if it has one.
    pub fn of(dtype: DType) -> Option<Self> {
        let (_, code) = CODES.into_iter().find(|(known, _)| *known == dtype)?;
        Some(Self { code, bits: dtype.bytes() as u8 * 8, lanes: 1 })
    }

    /// The type of one lane, if kernpak has it.
    #[doc(hidden)]
    pub fn lane(self) -> Option<DType> {
        let one = Some(Self { lanes: 1, ..self });
        CODES.into_iter().map(|(dtype, _)| dtype).find(|dtype| Self::of(*dtype) == one)
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let [code, bits, low, high] = reader.array("a data type")?;
        Ok(match (Self { code, bits, lanes: u16::from_le_bytes([low, high]) }) {
            Self::OLD_BOOL => Self::BOOL,
            Self::BOOL => {
                reader.saw(Era::BOOL_CODE);
                Self::BOOL
            }
            other => other,
        })
    }

    pub(crate) fn write(self, writer: &mut Writer) {
        let is_old_bool = self == Self::BOOL && writer.era < Era::BOOL_CODE;
        let Self { code, bits, lanes } = if is_old_bool { Self::OLD_BOOL } else { self };
        writer.raw([code, bits]);
        writer.raw(lanes.to_le_bytes());
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, bits, lanes } = *self;
        let named = Self::NAMED.iter().find(|(known, _)| (known.code, known.bits) == (code, bits));
        match (named, FAMILIES.iter().find(|(known, _)| *known == code)) {
            (Some((_, name)), _) => f.write_str(name)?,
            (None, Some((_, family))) => write!(f, "{family}{bits}")?,
            (None, None) => write!(f, "custom[{code}]{bits}")?,
        }
        if lanes == 1 { Ok(()) } else { write!(f, "x{lanes}") }
    }
}

impl FromStr for DataType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let vector = text.rsplit_once('x').filter(|(lane, _)| !lane.ends_with("comple"));
        let (lane, lanes) = vector.and_then(|(lane, n)| Some((lane, n.parse().ok()?))).unwrap_or((text, 1));
        let sized = |&(code, family): &(u8, &str)| Some((code, lane.strip_prefix(family)?.parse().ok()?));
        let named = Self::NAMED.iter().find(|(_, name)| *name == lane).map(|(ty, _)| (ty.code, ty.bits));
        let found = named.or_else(|| FAMILIES.iter().find_map(sized));
        let unknown = || Error::new(format_args!("unknown data type {}", quoted(text)));
        found.map(|(code, bits)| Self { code, bits, lanes }).ok_or_else(unknown)
    }
}
