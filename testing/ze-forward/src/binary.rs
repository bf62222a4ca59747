//! A module's sources, and the native binary that holds them beside the compiled code.
//!
//! The binary is [`MAGIC`], a checksum of the rest, and then fields that each start with their
//! length: the OpenCL binary (empty while imports are unresolved), and three for each unit.

use std::hash::{DefaultHasher, Hasher};

use crate::reflect::{self, Interface};

const MAGIC: &[u8] = b"ze-forward binary 1\n";

/// One SPIR-V module with what it is built with.
pub struct Unit {
    pub spirv: Vec<u8>,
    pub flags: String,
    /// Specialization constants, as id and bytes.
    pub constants: Vec<(u32, Vec<u8>)>,
    pub interface: Interface,
}

impl Unit {
    pub fn new(spirv: &[u8], flags: String) -> Result<Self, String> {
        Ok(Self { interface: reflect::read(spirv)?, spirv: spirv.to_vec(), flags, constants: Vec::new() })
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.split_whitespace().any(|given| given == flag)
    }
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish().to_le_bytes()
}

fn put(out: &mut Vec<u8>, field: &[u8]) {
    out.extend(field.len().to_le_bytes());
    out.extend(field);
}

fn take<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let field;
    (field, *bytes) = rest.split_at_checked(usize::from_le_bytes(*length))?;
    Some(field)
}

pub fn encode(code: &[u8], units: &[Unit]) -> Vec<u8> {
    let mut body = Vec::new();
    put(&mut body, code);
    for unit in units {
        let mut constants = Vec::new();
        for (id, value) in &unit.constants {
            put(&mut constants, &[&id.to_le_bytes(), &value[..]].concat());
        }
        for field in [&unit.spirv, unit.flags.as_bytes(), &constants] {
            put(&mut body, field);
        }
    }
    [MAGIC, &checksum(&body), &body].concat()
}

pub fn decode(binary: &[u8]) -> Option<(&[u8], Vec<Unit>)> {
    let (sum, mut body) = binary.strip_prefix(MAGIC)?.split_first_chunk()?;
    if *sum != checksum(body) {
        return None;
    }
    let (code, mut units) = (take(&mut body)?, Vec::new());
    while let Some(spirv) = take(&mut body) {
        let mut unit = Unit::new(spirv, String::from_utf8_lossy(take(&mut body)?).into()).ok()?;
        let mut constants = take(&mut body)?;
        while let Some(constant) = take(&mut constants) {
            let (id, value) = constant.split_first_chunk()?;
            unit.constants.push((u32::from_le_bytes(*id), value.to_vec()));
        }
        units.push(unit);
    }
    Some((code, units))
}
