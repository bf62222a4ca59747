//! Checks that libraries supply what an image imports. The parts are stored, and linked at load.

use std::collections::BTreeSet;

use kernpak_image::EntryPoint;
use kernpak_package::micro::SYMBOL_PREFIX;
use kernpak_package::{Code, Format, Target};

use crate::error::list;
use crate::routine::Stored;
use crate::store::Store;

/// The images of one library, for one back end.
#[derive(Debug, Clone)]
pub(crate) struct Library {
    pub name: String,
    pub images: Vec<Stored>,
    /// Images that are left out of the package, but show the symbols of its LTO-IR.
    pub witnesses: Vec<Stored>,
}

impl Library {
    /// As the package holds it.
    pub fn packed(&self) -> kernpak_package::Library {
        let code = |Stored { id, image, .. }: &Stored| {
            Code::new(*id, image.format, image.target, image.whole.clone())
        };
        kernpak_package::Library::new(&self.name, self.images.iter().map(code).collect())
    }

    /// The readable images that a device might link with `own`.
    fn partners(&self, own: &Stored) -> Result<Vec<&Stored>, String> {
        if !self.images.iter().any(|stored| stored.links_with(own)) {
            let has: Vec<_> = self.images.iter().map(Stored::describe).collect();
            let (name, own, has) = (&self.name, own.describe(), has.join(", "));
            return Err(format!("the library `{name}` has no image that links with the {own}; it has {has}"));
        }
        let all = self.images.iter().chain(&self.witnesses);
        Ok(all.filter(|stored| stored.is_readable() && stored.links_with(own)).collect())
    }
}

/// Checks that whichever image of each library a device takes, no import of `own` or of theirs is left.
pub(crate) fn check(own: &Stored, libraries: &[Library]) -> Result<(), String> {
    let partners = libraries.iter().map(|library| library.partners(own)).collect::<Result<Vec<_>, _>>()?;
    // A library that is LTO-IR alone may define anything.
    let is_defined = |symbol: &&String| {
        own.exports(symbol)
            || partners.iter().any(|images| images.iter().all(|stored| stored.exports(symbol)))
    };
    let missing = |stored: &Stored| list(stored.image.imports.iter().filter(|symbol| !is_defined(symbol)));
    let names = list(libraries.iter().map(|library| &library.name));
    match missing(own) {
        symbols if symbols.is_empty() => {}
        symbols if symbols.contains(SYMBOL_PREFIX) && libraries.is_empty() => {
            return Err(format!(
                "the {} is a host that has not been fused: it calls {symbols}",
                own.describe()
            ));
        }
        symbols if libraries.is_empty() => {
            return Err(format!("the {} needs a link: nothing defines {symbols}", own.describe()));
        }
        symbols => {
            return Err(format!(
                "the {} imports {symbols}, which is not exported by {names}",
                own.describe()
            ));
        }
    }
    for (Library { name, .. }, images) in libraries.iter().zip(&partners) {
        if let Some(symbols) = images.iter().map(|stored| missing(stored)).find(|symbols| !symbols.is_empty())
        {
            return Err(format!("the library `{name}` imports {symbols}, which is not exported by {names}"));
        }
    }
    Ok(())
}

/// `point` as it is once linked, if that can be done here. A Vulkan library can add bindings, constants and needs
/// of its own, and so can a microkernel that is spliced into PTX.
pub(crate) fn linked_point(
    (own, point): (&Stored, &EntryPoint),
    libraries: &[Library],
    store: &Store,
) -> Result<Option<EntryPoint>, String> {
    if libraries.is_empty() {
        return Ok(Some(point.clone()));
    }
    let oldest = libraries.iter().map(|library| {
        let images = library.images.iter().filter(|stored| stored.image.format == own.image.format);
        images.min_by_key(|stored| stored.image.target)
    });
    let images = [Some(own)].into_iter().chain(oldest).map(|stored| store.get(stored?.id));
    let Some(images) = images.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let bytes = images.iter().map(|image| image.read().map_err(|error| error.to_string()));
    let bytes = bytes.collect::<Result<Vec<_>, _>>()?;
    let modules: Vec<_> = bytes.iter().map(|bytes| &bytes[..]).collect();
    let failed = |cause: &dyn std::fmt::Display| {
        let numbered =
            (1..).zip(libraries).map(|(number, library)| format!(", {number} is `{}`", library.name));
        format!(
            "the {} does not link: {cause} (module 0 is the kernel's{})",
            own.describe(),
            numbered.collect::<String>()
        )
    };
    let splice = |host: Option<Vec<u8>>, library: &&[u8]| {
        host.map_or(Ok(None), |host| kernpak_link::splice_library(&host, library))
    };
    let linked = match (own.image.target, own.image.format) {
        (Target::Vulkan(_), _) => kernpak_link::link_spirv(&modules).map(Some),
        (_, Format::Ptx) => modules[1..].iter().try_fold(Some(modules[0].to_vec()), splice),
        _ => Ok(None),
    };
    let Some(linked) = linked.map_err(|cause| failed(&cause))? else { return Ok(None) };
    let compilations = kernpak_image::read(&linked).map_err(|cause| failed(&cause))?;
    let images = || compilations.iter().flat_map(|compilation| &compilation.images);
    let name = &point.entry.name;
    images()
        .flat_map(|image| &image.entries)
        .find(|linked| linked.entry.name == *name)
        .cloned()
        .map(Some)
        .ok_or_else(|| {
            let refused = images().flat_map(|image| &image.refused).find(|refused| refused.name == *name);
            format!(
                "once linked, `{name}` cannot run: {}",
                refused.map_or("it is gone", |refused| &refused.reason)
            )
        })
}

/// The symbols that `images` import and none of them exports.
pub(crate) fn unresolved<'a>(images: impl Iterator<Item = &'a Stored> + Clone) -> BTreeSet<&'a str> {
    let imports = images.clone().flat_map(|stored| &stored.image.imports);
    imports
        .filter(|symbol| !images.clone().any(|stored| stored.exports(symbol)))
        .map(String::as_str)
        .collect()
}

impl Stored {
    /// LTO-IR is in a private encoding, so it shows no entry points and no symbols.
    pub fn is_readable(&self) -> bool {
        self.image.format != Format::LtoIr
    }

    pub fn exports(&self, symbol: &str) -> bool {
        self.image.exports.binary_search_by(|known| known.as_str().cmp(symbol)).is_ok()
    }

    /// Intel's machine code links only with its own kind, for the same product.
    pub fn links_with(&self, other: &Self) -> bool {
        match (self.image.target, other.image.target) {
            (ours @ Target::Intel(_), theirs) | (theirs, ours @ Target::Intel(_)) => ours == theirs,
            (ours, theirs) => ours.backend() == theirs.backend(),
        }
    }
}
