//! One entry point, as all the images of a compilation describe it.

use std::sync::Arc;

use kernpak_image::{EntryPoint, Image};
use kernpak_package::{Access, Code, DType, Effects, Entry, ImageId, Place, Slot, Type};

use crate::link::{self, Library};
use crate::signature;
use crate::store::Store;
use crate::tvm::interface::{Interface, Origin};

/// An image whose bytes have moved to the loader's store.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub id: ImageId,
    pub image: Image,
    pub tvm: Option<Arc<Origin>>,
}

impl Stored {
    /// As in `sm_90 cubin`.
    pub fn describe(&self) -> String {
        format!("{} {}", self.image.target, self.image.format)
    }

    pub fn entry_point(&self, symbol: &str) -> Option<&EntryPoint> {
        self.image.entries.iter().find(|point| point.entry.name == symbol)
    }

    /// Whether the two are builds of one kind for one target.
    pub fn rivals(&self, other: &Self) -> bool {
        (self.image.target, self.image.format) == (other.image.target, other.image.format)
    }

    /// Its entry point, if it is LTO-IR and `like` is that of another image. It cannot be specialized.
    fn lto_code(&self, like: &Entry) -> Code {
        let mut entry = like.clone();
        (entry.needs, entry.spec_constants) = (self.image.whole.needs.clone(), Vec::new());
        entry.needs.shared_bytes = like.needs.shared_bytes;
        Code::new(self.id, self.image.format, self.image.target, entry)
    }
}

/// The code and slots of a variant.
#[derive(Debug, Clone, Default)]
pub(crate) struct Routine {
    pub code: Vec<Code>,
    pub libraries: Vec<kernpak_package::Library>,
    pub slots: Vec<Slot>,
    pub effects: Effects,
    pub tvm: Option<Interface>,
    pub source: Option<ImageId>,
}

impl Routine {
    /// Joins what each image says of the same entry point.
    pub fn new(found: &[(&Stored, &EntryPoint)]) -> Result<Self, String> {
        let mut routine = Self::default();
        for (stored, point) in found {
            let slots = slots(point);
            routine.slots = if routine.code.is_empty() { slots } else { routine.join(&slots, stored)? };
            if point.effects != Effects::Arguments {
                routine.effects = point.effects;
            }
            if let Some(origin) = stored.tvm.as_ref().filter(|_| routine.tvm.is_none()) {
                (routine.tvm, routine.source) =
                    (origin.interfaces.get(&point.entry.name).cloned(), origin.source);
            }
            let Image { format, target, .. } = stored.image;
            routine.code.push(Code::new(stored.id, format, target, point.entry.clone()));
        }
        if let Some(interface) = &mut routine.tvm {
            let routed = interface.routes.iter().zip(&routine.slots);
            routed.for_each(|(argument, slot)| interface.arguments[*argument] = slot.clone());
        }
        Ok(routine)
    }

    /// The same, for images that `libraries` complete. `store` has the bytes of them all.
    pub fn linked(
        found: &[(&Stored, &EntryPoint)],
        libraries: &[Library],
        store: &Store,
    ) -> Result<Self, String> {
        let (mut points, mut is_seen_whole) = (Vec::new(), true);
        for &(stored, point) in found {
            link::check(stored, libraries)?;
            let linked = link::linked_point((stored, point), libraries, store)?;
            is_seen_whole &= linked.is_some();
            points.push(linked.unwrap_or_else(|| point.clone()));
        }
        let mut routine =
            Self::new(&found.iter().map(|(stored, _)| *stored).zip(&points).collect::<Vec<_>>())?;
        routine.libraries = libraries.iter().map(Library::packed).collect();
        // Nothing but the link shows what a library touches.
        if !is_seen_whole {
            routine.effects = Effects::Any;
        }
        Ok(routine)
    }

    /// An entry point that is LTO-IR alone, of which all that is known is what a manifest can say.
    pub fn declared(
        symbol: &str,
        types: Vec<Type>,
        images: &[&Stored],
        libraries: &[Library],
    ) -> Result<Self, String> {
        images.iter().try_for_each(|stored| link::check(stored, libraries))?;
        Ok(Self {
            code: images.iter().map(|stored| stored.lto_code(&Entry::new(symbol))).collect(),
            libraries: libraries.iter().map(Library::packed).collect(),
            slots: types.into_iter().map(|ty| Slot::new(None, ty, Place::Parameter)).collect(),
            effects: Effects::Any,
            ..Self::default()
        })
    }

    /// Adds LTO-IR of the same source, which is taken to be as the first image describes.
    pub fn add_lto_ir<'a>(&mut self, images: impl Iterator<Item = &'a Stored>) {
        let Some(entry) = self.code.first().map(|code| code.entry.clone()) else { return };
        self.code.extend(images.map(|stored| stored.lto_code(&entry)));
    }

    pub fn all_code(&self) -> impl Iterator<Item = &Code> {
        self.code.iter().chain(self.libraries.iter().flat_map(|library| &library.code))
    }

    fn join(&self, slots: &[Slot], stored: &Stored) -> Result<Vec<Slot>, String> {
        let same_places = self.slots.iter().zip(slots).all(|(ours, theirs)| ours.place == theirs.place);
        signature::unify(&self.slots, slots).filter(|_| same_places).ok_or_else(|| {
            let Code { entry, target, format, .. } = &self.code[0];
            format!(
                "`{}` takes {} in the {target} {format}, but {} in the {}",
                entry.name,
                signature::describe(&self.slots),
                signature::describe(slots),
                stored.describe()
            )
        })
    }

    /// Adds a name and a type that come from outside the binary to the slot at `index`.
    pub fn refine(&mut self, index: usize, name: Option<String>, ty: &Type) -> Result<(), String> {
        let count = self.slots.len();
        let slot = self.slots.get_mut(index).ok_or_else(|| format!("the binary has only {count} slots"))?;
        // PTX shows a 16-bit float as a struct of two bytes.
        let is_half = slot.ty == Type::Struct(2) && matches!(ty, Type::Scalar(DType::F16 | DType::BF16));
        slot.ty = (if is_half { Some(ty.clone()) } else { slot.ty.unify(ty) })
            .ok_or_else(|| format!("slot {index} is declared as {ty}, but the binary takes {}", slot.ty))?;
        slot.name = name.or(slot.name.take());
        Ok(())
    }
}

/// A store that the reader has proved counts as a declared one, so that `in` is refused for it.
fn slots(point: &EntryPoint) -> Vec<Slot> {
    let mut slots = point.slots.clone();
    for &index in &point.writes {
        if let Some(Slot { ty: Type::Buffer(buffer), .. }) = slots.get_mut(index)
            && buffer.access != Access::Out
        {
            buffer.access = Access::InOut;
        }
    }
    slots
}
