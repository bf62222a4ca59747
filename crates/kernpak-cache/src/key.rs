//! What names an entry.

use blake3::{Hash, Hasher};

/// A hash of everything that shapes an entry's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    kind: &'static str,
    pub(crate) hash: Hash,
}

impl Key {
    /// Starts a key. [`Usage`](crate::Usage) groups by `kind`, a short word such as `cuda` or `level-zero`.
    pub fn builder(kind: &'static str) -> KeyBuilder {
        // Change the number with the layout of an entry, so that releases can share a folder.
        let mut builder = KeyBuilder { kind, hasher: Hasher::new_derive_key("kernpak cache key 1") };
        builder.add(kind);
        builder
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{}.{}.entry", self.kind.replace(|c| !suits_a_name(c), "_"), self.hash)
    }
}

/// The kind in `name`, if that is the file name of some key.
pub(crate) fn kind_of(name: &str) -> Option<&str> {
    let (kind, hash) = name.strip_suffix(".entry")?.split_once('.')?;
    (kind.chars().all(suits_a_name) && Hash::from_hex(hash).is_ok()).then_some(kind)
}

fn suits_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

/// Collects the parts of a [`Key`].
#[derive(Clone, Debug)]
pub struct KeyBuilder {
    kind: &'static str,
    hasher: Hasher,
}

impl KeyBuilder {
    /// Adds one part with its length, so that `ab`, `c` differs from `a`, `bc`.
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.hasher.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    /// The key of the parts so far.
    pub fn finish(&self) -> Key {
        Key { kind: self.kind, hash: self.hasher.finalize() }
    }
}
