//! Writes constants and test cases back out as array files and the tables of a manifest.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;
use std::path::Path;

use kernpak_package::{Array, ArrayId, Kernel, Memory, TestArg, TestCase, View, write_atomically_with};
use toml_writer::ToTomlKey;

use super::writer::{is_left_out, table_of};
use crate::data::Data;
use crate::label::numbered;
use crate::label::safe_stem;
use crate::toml_text::{array, quote, table, unsupported};
use crate::{Error, array::file_start};

/// Gives the text of the tables, and meanwhile plans a file for each array that they name.
pub(super) struct DataFiles<'a> {
    data: &'a Data,
    /// Each file's name, what it starts with, and the bytes that follow.
    files: Vec<(String, Vec<u8>, ArrayId)>,
    /// The file of an array, or with `true` that of its bare bytes.
    known: HashMap<(&'a Array, bool), String>,
    taken: HashSet<String>,
}

impl<'a> DataFiles<'a> {
    pub fn new(data: &'a Data) -> Self {
        Self { data, files: Vec::new(), known: HashMap::new(), taken: HashSet::new() }
    }

    pub fn constants(&mut self) -> Result<String, Error> {
        let mut text = String::from(if self.data.constants.is_empty() { "" } else { "\n[constant]\n" });
        for (name, array) in &self.data.constants {
            text += &format!("{} = {}\n", name.to_toml_key(), quote(self.file(name, array, false)?));
        }
        Ok(text)
    }

    pub fn tests(&mut self, kernel: &Kernel) -> Result<String, Error> {
        let cases = self.data.tests.get(&kernel.name).filter(|_| !is_left_out(kernel));
        let mut text = String::new();
        for (number, case) in (1..).zip(cases.into_iter().flatten()) {
            text += &format!("\n[[{}.test]]\n", table_of(kernel));
            text += &self.case(&format!("{:.48}_{number}", kernel.name), case)?;
        }
        Ok(text)
    }

    fn case(&mut self, stem: &str, case: &'a TestCase) -> Result<String, Error> {
        let (mut args, mut expect) = (BTreeMap::new(), BTreeMap::new());
        for (name, arg) in &case.args {
            args.insert(name, self.argument(&format!("{stem}_{name}"), arg)?);
        }
        for (name, array) in &case.expect {
            expect.insert(name, quote(self.file(&format!("{stem}_{name}_expected"), array, false)?));
        }
        let keys = [
            ("name", case.name.as_ref().map(quote)),
            ("args", Some(table(&args, String::clone))),
            ("expect", Some(table(&expect, String::clone))),
            ("tolerance", case.tolerance.map(|tolerance| format!("{tolerance:?}"))),
            ("variant", case.variant.as_ref().map(quote)),
            ("grid", case.grid.map(|axes| array(&axes, u64::to_string))),
            ("threads", case.threads.map(|axes| array(&axes, u64::to_string))),
            ("block", case.block.map(|axes| array(&axes, u32::to_string))),
            ("shared", case.shared.map(|bytes| bytes.to_string())),
        ];
        Ok(keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect())
    }

    fn argument(&mut self, stem: &str, arg: &'a TestArg) -> Result<String, Error> {
        let (memory, view) = match arg {
            TestArg::Scalar(scalar) => return Ok(quote(scalar)),
            TestArg::Text(text) => return Ok(quote(text)),
            TestArg::None => return Ok(quote("none")),
            TestArg::Struct(bytes) => return Ok(quote(format_args!("@{}", self.file(stem, bytes, true)?))),
            TestArg::LocalSize(size) => return Ok(quote(size)),
            TestArg::Buffer { memory, view } => (memory, view),
            other => return Ok(unsupported(other)),
        };
        let (key, value) = match memory {
            Memory::Array(array) => ("data", quote(self.file(stem, array, false)?)),
            Memory::Zeros { dtype, shape } => {
                let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
                ("data", quote(format_args!("zeros:{dtype}:{}", sizes.join("x"))))
            }
            Memory::SameAs(owner) => ("same_as", quote(owner)),
            other => return Ok(unsupported(other)),
        };
        Ok(match view {
            Some(View { dtype, shape, strides, offset, .. }) => format!(
                "{{ {key} = {value}, dtype = \"{dtype}\", shape = {shape:?}, \
                 strides = {strides:?}, offset = {offset} }}"
            ),
            None if key == "data" => value,
            None => format!("{{ {key} = {value} }}"),
        })
    }

    /// The name of the file for `array`, which its first use gives.
    fn file(&mut self, name: &str, array: &'a Array, is_bare: bool) -> Result<String, Error> {
        if let Some(file) = self.known.get(&(array, is_bare)) {
            return Ok(file.clone());
        }
        let stem = safe_stem(name, "array");
        let (extension, start) = match is_bare {
            true => ("bin", Vec::new()),
            // A tensor cannot be called `__metadata__`.
            false => file_start(stem.trim_start_matches('_'), array)
                .map_err(Error::io("write", Path::new(&stem)))?,
        };
        // Some file systems ignore case.
        let stem =
            numbered(&stem, "-", |stem| self.taken.insert(format!("{stem}.{extension}").to_lowercase()));
        let file = format!("{stem}.{extension}");
        self.files.push((file.clone(), start, array.id));
        self.known.insert((array, is_bare), file.clone());
        Ok(file)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(name, ..)| name.as_str())
    }

    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        self.files.iter().try_for_each(|(name, start, id)| {
            let path = folder.join(name);
            write_atomically_with(&path, |file| {
                let mut write = |bytes: &[u8]| file.write_all(bytes).map_err(Error::io("write", &path));
                write(start)?;
                self.data.bytes[id].pieces().try_for_each(|piece| write(&piece?))
            })
        })
    }
}
