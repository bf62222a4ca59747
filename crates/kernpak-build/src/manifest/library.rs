//! The `[library.NAME]` tables, and the `link` key that names them.

use kernpak_package::Backend;

use super::document::{Located, Node, Position};
use super::files::{CodeSpec, File};
use crate::Error;
use crate::error::hint;
use crate::link::Library;
use crate::loader::Loader;
use crate::routine::Stored;

const KEYS: &[&str] = &["file", "targets", "label", "compiler", "defines", "include", "options"];

/// One table. A library may have several.
pub(super) struct LibrarySpec<'a> {
    pub name: Located<'a, &'a str>,
    label: Option<&'a str>,
    pub code: CodeSpec<'a>,
}

impl<'a> LibrarySpec<'a> {
    pub fn read_all(libraries: Node<'a>) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for library in libraries.entries()? {
            all.extend(library.each(Self::read)?);
        }
        Ok(all)
    }

    fn read(node: Node<'a>) -> Result<Self, Error> {
        if !node.value().is_table() {
            return Err(node.key_at.error("each library is a table under its name, as in `[library.math]`"));
        }
        let keys = node.table("a library", KEYS)?;
        Ok(Self {
            name: Located { value: node.key, at: node.key_at },
            label: keys.read("label", Node::string)?,
            code: CodeSpec::read(node.key_at, &keys, KEYS)?,
        })
    }

    /// Its images, which may be for several back ends.
    pub fn load(&self, loader: &mut Loader<'_>, plan: Vec<File>) -> Result<Library, Error> {
        let (name, files) = (self.name.value, self.code.load(loader, plan)?);
        let rivals = |image: &str| {
            format!("the library `{name}` has more than one {image}; make each a library of its own")
        };
        let images = self.code.select(&files, &files.images().collect::<Vec<_>>(), rivals)?;
        let is_opaque = images.iter().all(|stored| !stored.is_readable());
        Ok(Library {
            name: self.label.unwrap_or(name).into(),
            images: images.into_iter().cloned().collect(),
            witnesses: files.readable().filter(|_| is_opaque).cloned().collect(),
        })
    }
}

/// The tables that some variant links. Names that match no table are refused, and the reverse are warned of.
pub(super) fn linked<'s, 'a>(
    specs: &'s [LibrarySpec<'a>],
    links: &[&Located<'_, &str>],
    warnings: &mut Vec<String>,
) -> Result<Vec<&'s LibrarySpec<'a>>, Error> {
    let mut known: Vec<_> = specs.iter().map(|spec| spec.name.value).collect();
    known.dedup();
    if let Some(Located { value: name, at }) = links.iter().find(|link| !known.contains(&link.value)) {
        return Err(at.error(format_args!(
            "there is no `[library.{name}]`{}",
            hint(name, "the manifest has", &known)
        )));
    }
    let (used, unused): (_, Vec<_>) =
        specs.iter().partition(|spec| links.iter().any(|link| link.value == spec.name.value));
    for Located { value: name, at } in unused.iter().map(|spec| &spec.name) {
        warnings.push(at.warning(format_args!("no variant has `{name}` in its `link`, so it is left out")));
    }
    Ok(used)
}

/// Each table's name, and its images.
pub(super) struct Libraries<'a>(pub Vec<(&'a str, Library)>);

impl Libraries<'_> {
    /// What `link` means to a variant for `backend`.
    pub fn named(&self, link: &[Located<'_, &str>], backend: Backend) -> Result<Vec<Library>, Error> {
        let library = |(index, Located { value: name, at }): (usize, &Located<'_, &str>)| {
            if link[..index].iter().any(|earlier| earlier.value == *name) {
                return Err(at.error(format_args!("`link` has `{name}` twice")));
            }
            self.one(name, backend, *at)
        };
        link.iter().enumerate().map(library).collect()
    }

    fn one(&self, name: &str, backend: Backend, at: Position<'_>) -> Result<Library, Error> {
        let suits = |stored: &Stored| stored.image.target.backend() == backend;
        let mut tables =
            self.0.iter().filter(|(known, library)| *known == name && library.images.iter().any(suits));
        match (tables.next(), tables.next()) {
            (Some((_, library)), None) => {
                let mut library = library.clone();
                library.images.retain(suits);
                Ok(library)
            }
            (None, _) => Err(at.error(format_args!(
                "the library `{name}` has no code for {backend}, which this variant is for"
            ))),
            _ => Err(at.error(format_args!(
                "the library `{name}` has two tables for {backend}; list their files in one"
            ))),
        }
    }
}
