//! What becomes of the buffers after a launch: saved, compared or shown.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kernpak_package::{Kernel, Param, Type, write_atomically};

use super::Run;
use crate::array::{ArrayFile, Comparison, Format, HostArray, preview};
use crate::call::{Call, Value, may_write, mismatch, position_of};
use crate::{Usage, terminal, text};

/// All that can be checked of `--save`, `--expect` and `--trace` is checked here, before the kernel runs.
pub struct Outputs<'a> {
    params: &'a [Param],
    saves: BTreeMap<PathBuf, Save<'a>>,
    expectations: Vec<(usize, &'a ArrayFile, HostArray)>,
    previews: Vec<usize>,
    tolerance: Option<f64>,
}

/// One file to write, with the parameter behind each of its tensors.
struct Save<'a> {
    file: &'a ArrayFile,
    tensors: BTreeMap<&'a str, usize>,
}

/// Buffers that have been read back, by their parameter's position.
pub type Results = BTreeMap<usize, HostArray>;

impl<'a> Outputs<'a> {
    pub fn new(run: &'a Run, kernel: &'a Kernel, values: &[Value]) -> Result<Self> {
        let params = &kernel.params[..];
        let find_buffer = |flag: &str, key: &str| {
            let position = position_of(kernel, key).context(flag.to_owned())?;
            let is_absent =
                matches!(values[position], Value::LeftOut) && matches!(params[position].ty, Type::Buffer(_));
            let fault = if is_absent { "is left out" } else { "is not a buffer" };
            let problem = || format!("{flag}: argument `{}` {fault}", params[position].name);
            let dtype = values[position].element().ok_or_else(|| mismatch(kernel, problem()))?;
            anyhow::Ok((position, dtype))
        };
        let mut saves = BTreeMap::new();
        for (key, file) in &run.save {
            let (position, dtype) = find_buffer("--save", key)?;
            let path = file.format.require(dtype).map_err(Into::into).and_then(|()| destination(&file.path));
            let path = path.with_context(|| format!("cannot write {}", file.path.display()))?;
            let save = saves.entry(path).or_insert(Save { file, tensors: BTreeMap::new() });
            let name = if file.format == Format::Npy { "" } else { file.tensor(&params[position].name) };
            let is_new = save.tensors.insert(name, position).is_none();
            ensure!(is_new, Usage(format!("--save names {file} twice")));
        }
        for Save { file, tensors } in saves.values() {
            let path = file.path.display();
            let lost = file.tensors_on_disk().into_iter().find(|name| !tensors.contains_key(&**name));
            let problem =
                |name| format!("{path} also has `{name}`, which would be lost; save into another file");
            lost.map_or(Ok(()), |name| Err(Usage(problem(name))))?;
        }
        if let Some(path) = &run.trace {
            let place = destination(path).with_context(|| format!("cannot write {}", path.display()))?;
            let is_taken = saves.contains_key(&place) || is_read(run, path);
            ensure!(
                !is_taken,
                Usage(format!("{} has another use in this run; give --trace another name", path.display()))
            );
        }
        let mut expectations = Vec::new();
        for (key, file) in &run.expect {
            let (position, _) = find_buffer("--expect", key)?;
            expectations.push((position, file, file.read(&params[position].name)?));
        }
        let is_shown =
            |position: &usize| saves.is_empty() && expectations.is_empty() && may_write(&params[*position]);
        let previews =
            (0..params.len()).filter(is_shown).filter(|at| values[*at].element().is_some()).collect();
        Ok(Self { params, saves, expectations, previews, tolerance: run.tolerance })
    }

    pub fn download(&self, call: &Call<'_>) -> Result<Results> {
        let saved = self.saves.values().flat_map(|save| save.tensors.values());
        let compared = self.expectations.iter().map(|(position, ..)| position);
        let mut results = Results::new();
        for position in saved.chain(compared).chain(&self.previews) {
            if !results.contains_key(position) {
                results.insert(*position, call.read(*position)?);
            }
        }
        Ok(results)
    }

    /// Fails if a comparison differs, but saves first: that is when the values are wanted most.
    pub fn deliver(&self, results: &Results) -> Result<()> {
        for position in &self.previews {
            let array = &results[position];
            terminal::line(format_args!("{}: {array} = {}", self.params[*position].name, preview(array)))?;
        }
        for Save { file, tensors } in self.saves.values() {
            let arrays: Vec<_> = tensors.iter().map(|(name, position)| (*name, &results[position])).collect();
            write_atomically(&file.path, &file.format.encode(&arrays)?)?;
        }
        let mut differing = Vec::new();
        for (position, file, expected) in &self.expectations {
            let name = &self.params[*position].name;
            let comparison = Comparison::new(&results[position], expected, self.tolerance);
            let verb = if comparison.matches() { "matches" } else { "differs from" };
            terminal::line(format_args!("{name} {verb} {file}: {comparison}"))?;
            comparison.details().iter().try_for_each(|detail| terminal::line(format_args!("  {detail}")))?;
            if !comparison.matches() {
                differing.push(format!("`{name}` differs from {file}"));
            }
        }
        ensure!(differing.is_empty(), text::list(differing));
        Ok(())
    }
}

/// Whether `path` is the file of an ARG.
fn is_read(run: &Run, path: &Path) -> bool {
    let words =
        run.request.args.iter().flat_map(|word| [word.as_str(), word.split_once('=').unwrap_or_default().1]);
    let arrays = words.map(|word| ArrayFile::new(word.strip_prefix('@').unwrap_or(word)).path);
    kernpak_build::spare(arrays, [path]).is_err()
}

/// A path that is the same however the file's folder is spelled. It fails if there is no such folder.
fn destination(path: &Path) -> Result<PathBuf> {
    let path = path::absolute(path)?;
    let (folder, name) =
        path.parent().zip(path.file_name()).filter(|_| !path.is_dir()).context("it is a folder")?;
    Ok(folder.canonicalize()?.join(name))
}
