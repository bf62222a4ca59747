//! The keys of the index, and the records under them.

use ciborium::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Fields;
use super::block::Blocks;
use crate::micro::Microkernel;
use crate::model::{Array, ArrayId, ForeignVariant, ImageId, Kernel, TestCase, TvmMetadata};
use crate::{Error, cbor};

pub(super) const KERNEL: &[u8] = b"kernel/";
pub(super) const ALIAS: &[u8] = b"alias/";
pub(super) const IMAGE: &[u8] = b"image/";
pub(super) const GROUP: &[u8] = b"group/";
pub(super) const ARRAY: &[u8] = b"array/";
pub(super) const CONSTANT: &[u8] = b"constant/";
pub(super) const TEST: &[u8] = b"test/";
pub(super) const MICRO: &[u8] = b"micro/";
pub(super) const TVM: &[u8] = b"tvm";
/// Every kind of key that this release knows.
pub(super) const KINDS: [&[u8]; 9] = [KERNEL, ALIAS, IMAGE, GROUP, ARRAY, CONSTANT, TEST, MICRO, TVM];

pub(super) fn kernel_key(name: &str) -> Vec<u8> {
    [KERNEL, name.as_bytes()].concat()
}

/// Demanglers and people disagree on the blanks in `f<a, b>(float *)`, so the key has none.
pub(super) fn alias_key(alias: &str) -> Vec<u8> {
    [ALIAS, alias.replace(' ', "").as_bytes()].concat()
}

pub(super) fn image_key(id: ImageId) -> Vec<u8> {
    [IMAGE, &id.0].concat()
}

pub(super) fn array_key(id: ArrayId) -> Vec<u8> {
    [ARRAY, &id.0.0].concat()
}

pub(super) fn constant_key(name: &str) -> Vec<u8> {
    [CONSTANT, name.as_bytes()].concat()
}

pub(super) fn test_key(name: &str) -> Vec<u8> {
    [TEST, name.as_bytes()].concat()
}

pub(super) fn micro_key(name: &str) -> Vec<u8> {
    [MICRO, name.as_bytes()].concat()
}

/// Big-endian, so that groups sort in file order.
pub(super) fn group_key(number: u32) -> Vec<u8> {
    [GROUP, &number.to_be_bytes()].concat()
}

/// Where an image or an array starts within a group's uncompressed bytes. An array may run on into the next.
#[derive(Debug, Clone, Copy)]
pub(super) struct Location {
    pub group: u32,
    pub offset: u64,
    pub bytes: u64,
}

impl Location {
    pub fn encode(&self) -> Vec<u8> {
        [&self.group.to_le_bytes()[..], &self.offset.to_le_bytes(), &self.bytes.to_le_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        Some(Self { group: fields.u32()?, offset: fields.u64()?, bytes: fields.u64()? })
    }

    /// The image, if `group` holds it there and it is the one that `id` names.
    pub fn image<'a>(&self, group: &'a [u8], id: ImageId) -> Option<&'a [u8]> {
        let rest = group.get(usize::try_from(self.offset).ok()?..)?;
        rest.get(..usize::try_from(self.bytes).ok()?).filter(|image| ImageId::of(image) == id)
    }
}

pub(super) fn encode(record: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    ciborium::into_writer(record, &mut bytes)
        .map_err(|error| Error::Unpackable { problem: error.to_string() })?;
    Ok(bytes)
}

pub(super) fn decode_names(blocks: &Blocks, mut bytes: &[u8]) -> Result<Vec<String>, Error> {
    cbor::read(&mut bytes).map_err(|error| blocks.damaged(format!("an alias is malformed: {error}")))
}

/// Sets aside the variants that need a later release before reading the rest, whose form is known.
pub(super) fn decode_kernel(blocks: &Blocks, name: &str, mut bytes: &[u8]) -> Result<Kernel, Error> {
    let shown = name.escape_debug();
    let damaged =
        |problem: &dyn std::fmt::Display| blocks.damaged(format!("the record of `{shown}`: {problem}"));
    let mut record = cbor::value(&mut bytes).map_err(|error| damaged(&error))?;
    if let Some(feature) = required_feature(&mut record) {
        return Err(blocks.unsupported(format!("the feature `{feature}` for kernel `{shown}`")));
    }
    let mut foreign = Vec::new();
    if let Some(variants) = field(&mut record, "variants").and_then(Value::as_array_mut) {
        variants.retain_mut(|variant| {
            let Some(feature) = required_feature(variant) else { return true };
            let label = field(variant, "label").and_then(|label| label.as_text()).unwrap_or_default();
            foreign.push(ForeignVariant { label: label.escape_debug().to_string(), feature });
            false
        });
    }
    let kernel = Kernel { foreign, ..cbor::convert(&record).map_err(|problem| damaged(&problem))? };
    if kernel.name != name {
        return Err(damaged(&"it holds another kernel"));
    }
    kernel.validate().map_err(|error| blocks.damaged(error.to_string()))?;
    Ok(kernel)
}

/// The test cases of one name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tests {
    pub cases: Vec<TestCase>,
}

pub(super) fn decode_constant(blocks: &Blocks, name: &str, bytes: &[u8]) -> Result<Array, Error> {
    decode(blocks, &format!("constant `{}`", name.escape_debug()), bytes)
}

pub(super) fn decode_tests(blocks: &Blocks, name: &str, bytes: &[u8]) -> Result<Vec<TestCase>, Error> {
    Ok(decode::<Tests>(blocks, &format!("the tests of `{}`", name.escape_debug()), bytes)?.cases)
}

pub(super) fn decode_microkernel(blocks: &Blocks, name: &str, bytes: &[u8]) -> Result<Microkernel, Error> {
    let what = format!("microkernel `{}`", name.escape_debug());
    let microkernel: Microkernel = decode(blocks, &what, bytes)?;
    if microkernel.name != name {
        return Err(blocks.damaged(format!("the record of {what} holds another")));
    }
    microkernel.validate().map_err(|error| blocks.damaged(error.message))?;
    Ok(microkernel)
}

pub(super) fn decode_tvm(blocks: &Blocks, bytes: &[u8]) -> Result<TvmMetadata, Error> {
    let tvm: TvmMetadata = decode(blocks, "TVM's metadata", bytes)?;
    tvm.fault().map_or(Ok(tvm), |fault| Err(blocks.damaged(format!("in TVM's metadata, {fault}"))))
}

fn decode<T: DeserializeOwned>(blocks: &Blocks, what: &str, mut bytes: &[u8]) -> Result<T, Error> {
    let damaged =
        |problem: &dyn std::fmt::Display| blocks.damaged(format!("the record of {what}: {problem}"));
    let mut record = cbor::value(&mut bytes).map_err(|error| damaged(&error))?;
    if let Some(feature) = required_feature(&mut record) {
        return Err(blocks.unsupported(format!("the feature `{feature}` for {what}")));
    }
    cbor::convert(&record).map_err(|problem| damaged(&problem))
}

fn field<'a>(record: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    record.as_map_mut()?.iter_mut().find(|(key, _)| key.as_text() == Some(name)).map(|(_, value)| value)
}

/// This release knows no features, so the first that a record lists is one that it lacks.
fn required_feature(record: &mut Value) -> Option<String> {
    let first = field(record, "requires")?.as_array()?.first()?;
    Some(first.as_text().unwrap_or_default().escape_debug().to_string())
}
