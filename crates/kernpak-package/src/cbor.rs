//! Reads CBOR within limits. Every record goes by way of a [`Value`], so that each type has one reader in a binary.

use ciborium::Value;
use ciborium_ll::{Decoder, Header, simple};
use serde::de::DeserializeOwned;

/// An item can take one byte in a file and a hundred in memory, so a record's size alone bounds too little.
const MOST_ITEMS: usize = 1 << 23;
/// A map becomes a struct with every field, whichever it names.
const ITEMS_FOR_A_MAP: usize = 8;
/// Text may be an expression, in which each mark makes a node and its operand.
const ITEMS_FOR_A_MARK: usize = 2;
const MOST_DEPTH: u32 = 256;

/// The item that `bytes` starts with, which is taken off them.
pub(crate) fn value(bytes: &mut &[u8]) -> Result<Value, String> {
    Reader { bytes, items: 0 }.item(0)
}

pub(crate) fn convert<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    value.deserialized().map_err(|ciborium::value::Error::Custom(problem)| problem)
}

pub(crate) fn read<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, String> {
    convert(&value(bytes)?)
}

/// Fails if a reader would refuse what was just written.
pub(crate) fn check_limits(mut bytes: &[u8]) -> Result<(), String> {
    // Contracts nest far less deeply than is allowed, so only a long record can be at fault.
    if bytes.len() * ITEMS_FOR_A_MAP > MOST_ITEMS { value(&mut bytes).map(drop) } else { Ok(()) }
}

struct Reader<'a, 'b> {
    bytes: &'a mut &'b [u8],
    items: usize,
}

fn malformed() -> String {
    "its CBOR is malformed or cut short".into()
}

/// Exact for a short list, since a record may have millions of those. A long one's length is only a claim.
fn room(length: Option<usize>) -> usize {
    length.map_or(1, |length| length.min(16))
}

impl Reader<'_, '_> {
    fn header(&mut self) -> Result<Header, String> {
        let header = Decoder::from(&mut *self.bytes).pull().map_err(|_| malformed())?;
        self.count(if matches!(header, Header::Map(_)) { ITEMS_FOR_A_MAP } else { 1 })?;
        Ok(header)
    }

    fn count(&mut self, items: usize) -> Result<(), String> {
        self.items += items;
        if self.items > MOST_ITEMS {
            Err(format!("it has more than the {MOST_ITEMS} items allowed"))
        } else {
            Ok(())
        }
    }

    /// Whether another member follows the `done` that were read. With no `length`, a break ends them.
    fn has_more(&mut self, length: Option<usize>, done: usize) -> bool {
        match (length, self.bytes.strip_prefix(&[0xff])) {
            (Some(length), _) => done < length,
            (None, Some(rest)) => {
                *self.bytes = rest;
                false
            }
            (None, None) => true,
        }
    }

    fn string(&mut self, length: Option<usize>) -> Result<Vec<u8>, String> {
        if let Some(length) = length {
            return self.bytes.split_off(..length).map(<[u8]>::to_vec).ok_or_else(malformed);
        }
        let mut string = Vec::new();
        while self.has_more(None, 0) {
            let (Header::Bytes(length @ Some(_)) | Header::Text(length @ Some(_))) = self.header()? else {
                return Err(malformed());
            };
            string.extend(self.string(length)?);
        }
        Ok(string)
    }

    fn item(&mut self, depth: u32) -> Result<Value, String> {
        if depth > MOST_DEPTH {
            return Err(format!("it nests deeper than the {MOST_DEPTH} levels allowed"));
        }
        Ok(match self.header()? {
            Header::Positive(number) => number.into(),
            Header::Negative(number) => {
                (-1 - i128::from(number)).try_into().map(Value::Integer).map_err(|_| malformed())?
            }
            Header::Float(number) => Value::Float(number),
            Header::Simple(simple::FALSE) => Value::Bool(false),
            Header::Simple(simple::TRUE) => Value::Bool(true),
            Header::Simple(_) => Value::Null,
            Header::Tag(tag) => Value::Tag(tag, Box::new(self.item(depth + 1)?)),
            Header::Break => return Err(malformed()),
            Header::Bytes(length) => Value::Bytes(self.string(length)?),
            Header::Text(length) => {
                let text = self.string(length)?;
                let marks = text.iter().filter(|byte| byte.is_ascii_punctuation() && **byte != b'_');
                self.count(marks.count() * ITEMS_FOR_A_MARK)?;
                Value::Text(String::from_utf8(text).map_err(|_| malformed())?)
            }
            Header::Array(length) => {
                let mut items = Vec::with_capacity(room(length));
                while self.has_more(length, items.len()) {
                    items.push(self.item(depth + 1)?);
                }
                Value::Array(items)
            }
            Header::Map(length) => {
                let mut pairs = Vec::with_capacity(room(length));
                while self.has_more(length, pairs.len()) {
                    pairs.push((self.item(depth + 1)?, self.item(depth + 1)?));
                }
                Value::Map(pairs)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use ciborium::cbor;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<i64>().prop_map(Value::from),
            any::<u64>().prop_map(Value::from),
            (-1e300..1e300_f64).prop_map(Value::Float),
            any::<bool>().prop_map(Value::Bool),
            any::<String>().prop_map(Value::Text),
            any::<Vec<u8>>().prop_map(Value::Bytes),
            Just(Value::Null),
        ];
        leaf.prop_recursive(4, 64, 8, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..8).prop_map(Value::Array),
                prop::collection::vec((inner.clone(), inner.clone()), 0..8).prop_map(Value::Map),
                inner.prop_map(|value| Value::Tag(1000, value.into())),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_written_reads_back_and_no_part_of_it_does(written in values()) {
            let mut bytes = Vec::new();
            ciborium::into_writer(&written, &mut bytes).unwrap();
            prop_assert_eq!(value(&mut &bytes[..bytes.len() - 1]), Err(malformed()));
            bytes.push(7);
            let mut rest = &bytes[..];
            prop_assert_eq!(value(&mut rest), Ok(written));
            prop_assert_eq!(rest, [7]);
        }
    }

    #[test]
    fn lengths_may_be_left_open() {
        let read = value(&mut &b"\xbf\x7f\x61a\x61b\xff\x9f\x01\x20\xff\xff"[..]);
        assert_eq!(read.unwrap(), cbor!({"ab" => [1, -1]}).unwrap());
    }
}
