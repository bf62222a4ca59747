//! The arrays that a manifest names: constants, and the buffers and results of test cases.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use kernpak_package::{Array, ArrayData, ArrayId, DType, MAX_RANK, View};

use super::document::{Node, Table};
use crate::Error;
use crate::array::{ArrayFile, Format, HostArray};
use crate::loader::Loader;

/// The keys of an array's table that make a view of it.
pub(super) const VIEW_KEYS: &[&str] = &["dtype", "shape", "strides", "offset"];

/// Reads each array once, and keeps the way to its bytes.
pub(super) struct Arrays<'a> {
    pub folder: &'a Path,
    pub bytes: HashMap<ArrayId, ArrayData>,
    /// By file and tensor.
    known: HashMap<(PathBuf, Option<String>), Array>,
}

impl<'a> Arrays<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, bytes: HashMap::new(), known: HashMap::new() }
    }

    pub fn constants(
        &mut self,
        loader: &mut Loader<'_>,
        table: Node<'_>,
    ) -> Result<BTreeMap<String, Array>, Error> {
        let constant = |entry: Node<'_>| {
            if entry.key.is_empty() || entry.key.contains(char::is_control) {
                return Err(entry.key_at.error("a constant needs a name that is printable text"));
            }
            // TOML reads `a.b = "w.npy"` as a table `a`.
            if entry.value().as_table().is_some_and(|table| table.get("data").is_none()) {
                return Err(entry.key_at.error(
                    "a constant is a file, or a table with `data`; put a name that has dots in quotes",
                ));
            }
            Ok((entry.key.into(), self.dense(loader, entry, entry.key)?))
        };
        table.entries()?.into_iter().map(constant).collect()
    }

    /// A file, or a table that picks elements from one. `name` is the tensor to take if it names none.
    pub fn dense(&mut self, loader: &mut Loader<'_>, node: Node<'_>, name: &str) -> Result<Array, Error> {
        let (source, keys) = if node.value().is_table() {
            let keys = node.table("an array", &[&["data"], VIEW_KEYS].concat())?;
            let missing = || node.at().error("an array needs its file, as in `data = \"x.npy\"`");
            (keys.get("data").ok_or_else(missing)?, keys)
        } else {
            (node, Table::default())
        };
        let file = ArrayFile::new(source.string()?).within(self.folder);
        let array = self.read(loader, &file, name, source)?;
        let Some(view) = view(node, &keys, View::dense(array.dtype, array.shape.clone()))? else {
            return Ok(array);
        };
        let data = &self.bytes[&array.id];
        let span = view
            .span(data.byte_len())
            .map_err(|problem| node.at().error(format_args!("`{name}` {problem}")))?;
        if span == (0..data.byte_len()) && view == View::dense(view.dtype, view.shape.clone()) {
            return Ok(Array::new(view.dtype, view.shape, array.id));
        }
        // A view that repeats elements can be far larger than its file.
        let bytes = Array::new(view.dtype, view.shape.clone(), array.id).byte_len().unwrap_or(u64::MAX);
        node.at().expand(bytes.saturating_sub(data.byte_len()).try_into().unwrap_or(usize::MAX))?;
        let picked = HostArray::gather(&data.to_vec()?, &view).map_err(|error| node.at().error(error))?;
        Ok(self.keep(picked.into_stored()))
    }

    /// The array in `file`, which `node` names.
    pub fn read(
        &mut self,
        loader: &mut Loader<'_>,
        file: &ArrayFile,
        name: &str,
        node: Node<'_>,
    ) -> Result<Array, Error> {
        let key = (file.path.clone(), (file.format == Format::Safetensors).then(|| file.tensor(name).into()));
        if let Some(array) = self.known.get(&key) {
            return Ok(array.clone());
        }
        loader.announce(&file.path);
        let array = self.keep(file.stored(name).map_err(|error| node.at().error(error))?);
        if array.byte_len().is_none() {
            let message =
                format!("{file} is {array}, but a buffer has at most {MAX_RANK} dimensions and 2^63 bytes");
            return Err(node.at().error(message));
        }
        Ok(self.known.entry(key).or_insert(array).clone())
    }

    /// The whole of a file, as `u8`.
    pub fn read_bare(
        &mut self,
        loader: &mut Loader<'_>,
        path: &Path,
        node: Node<'_>,
    ) -> Result<Array, Error> {
        loader.announce(path);
        let bytes = fs::read(path).map_err(|cause| node.at().error(Error::io("read", path)(cause)))?;
        Ok(self.keep(HostArray { dtype: DType::U8, shape: vec![bytes.len()], bytes }.into_stored()))
    }

    fn keep(&mut self, (array, data): (Array, ArrayData)) -> Array {
        self.bytes.entry(array.id).or_insert(data);
        array
    }
}

/// `base` with the changes that the keys of `node` make, if it has any of them.
pub(super) fn view(node: Node<'_>, keys: &Table<'_>, base: View) -> Result<Option<View>, Error> {
    if VIEW_KEYS.iter().all(|key| keys.get(key).is_none()) {
        return Ok(None);
    }
    let dtype = keys.read("dtype", Node::parsed::<DType>)?.map_or(base.dtype, |dtype| dtype.value);
    let sizes = |key| keys.read(key, |node| node.each(Node::integer::<usize>));
    let is_as_wide = dtype.bytes() == base.dtype.bytes();
    let mut view = match sizes("shape")? {
        Some(shape) => View::dense(dtype, shape),
        None if is_as_wide => base.clone(),
        None => {
            let message = format!("{dtype} is not as wide as {}, so this needs a `shape`", base.dtype);
            return Err(node.at().error(message));
        }
    };
    view.dtype = dtype;
    view.strides = sizes("strides")?.unwrap_or(view.strides);
    view.offset = keys.read("offset", Node::integer)?.unwrap_or(view.offset);
    Ok(Some(view))
}
