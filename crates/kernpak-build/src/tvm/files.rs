//! Tells TVM's files from others, and reads them.

use std::path::{Path, PathBuf};

use kernpak_image::Kind;
use kernpak_tvm::{Code, DeviceModule, Era, Library, Parameters, SideFile};

use crate::Error;
use crate::compile::Language;
use crate::error::list;
use crate::input::beside;
use crate::loader::Loader;

/// What one of TVM's files holds.
pub(crate) enum TvmFile {
    Library(Library, Era),
    Loose(DeviceModule),
    Parameters(Parameters),
}

/// Whether the file at `path`, which begins with `start`, is TVM's for sure. A library is told by its symbols.
pub(crate) fn recognizes(path: &Path, start: &[u8]) -> bool {
    let is_code = match kernpak_image::sniff(start) {
        Some(kind) => matches!(kind, Kind::Ptx | Kind::Cubin | Kind::Fatbin),
        // TVM loads no loose CUDA source, so a `.cu` is always the user's own.
        None => Language::of(path) == Some(Language::OpenCl),
    };
    Code::is_vulkan_file(start)
        || Parameters::recognizes(start)
        || is_code && beside(path, SideFile::EXTENSION).is_file()
}

/// The files that take `side` as their side file.
pub(crate) fn modules_beside(side: &Path) -> impl Iterator<Item = PathBuf> {
    // A side file's extension has two parts.
    let modules =
        ["vulkan", "ptx", "cubin", "fatbin", "cl"].map(|own| side.with_extension("").with_extension(own));
    modules.into_iter().filter(|module| module.exists())
}

/// The error for a side file that was named in place of its module, if `path` is one.
pub(crate) fn misplaced_side_file(path: &Path) -> Option<Error> {
    path.to_str()?.strip_suffix(SideFile::EXTENSION)?;
    let found: Vec<_> = modules_beside(path).map(|module| module.display().to_string()).collect();
    let advice = if found.is_empty() { "which is missing".into() } else { list(found) };
    Some(Error::input(path, format_args!("this is TVM's side file; name the module beside it, {advice}")))
}

/// `None` if `bytes`, the contents of `path`, are not TVM's.
pub(crate) fn read(loader: &mut Loader<'_>, path: &Path, bytes: &[u8]) -> Result<Option<TvmFile>, Error> {
    let damaged = Error::tvm(path);
    if Parameters::recognizes(bytes) {
        return Ok(Some(TvmFile::Parameters(Parameters::read(bytes).map_err(damaged)?)));
    }
    if !recognizes(path, bytes) {
        let library = Library::read(bytes).map_err(damaged)?;
        if library.is_none() && Library::is_archive(bytes) {
            return Err(Error::input(path, "this archive has no object file with TVM's modules in it"));
        }
        return Ok(library.map(|(library, era)| TvmFile::Library(library, era)));
    }
    let text = || {
        String::from_utf8(crate::text::unmarked(bytes).into())
            .map_err(|_| Error::input(path, "this source is not UTF-8"))
    };
    let code = match kernpak_image::sniff(bytes) {
        Some(Kind::Ptx) => Code::Ptx(bytes.into()),
        Some(_) => Code::Cubin(bytes.into()),
        None if Code::is_vulkan_file(bytes) => Code::read_vulkan_file(bytes).map_err(&damaged)?,
        None => Code::OpenClSource(text()?),
    };
    let side = beside(path, SideFile::EXTENSION);
    if !side.exists() {
        loader.watch(&side);
        let problem =
            format!("its side file {} is missing; TVM writes one beside each module", side.display());
        return Err(Error::input(path, problem));
    }
    let SideFile { functions, .. } = SideFile::read(&loader.text(&side)?).map_err(Error::tvm(&side))?;
    Ok(Some(TvmFile::Loose(DeviceModule::new(functions, code))))
}
