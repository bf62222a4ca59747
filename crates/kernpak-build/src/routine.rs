//! One entry point, as all the images of a compilation describe it.

use kernpak_image::{EntryPoint, Image};
use kernpak_package::{Access, Code, Effects, ImageId, Slot, Type};

use crate::error::list;
use crate::signature;

/// An image whose bytes have moved to the loader's store.
#[derive(Debug)]
pub(crate) struct Stored {
    pub id: ImageId,
    pub image: Image,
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

    /// Why it cannot load as it is, if that is so.
    pub fn link_problem(&self) -> Option<String> {
        let imports = &self.image.imports;
        (!imports.is_empty())
            .then(|| format!("the {} needs a link: nothing defines {}", self.describe(), list(imports)))
    }
}

/// The code and slots of a variant.
#[derive(Debug, Clone)]
pub(crate) struct Routine {
    pub code: Vec<Code>,
    pub slots: Vec<Slot>,
    pub effects: Effects,
}

impl Routine {
    /// Joins what each image says of the same entry point.
    pub fn new(found: &[(&Stored, &EntryPoint)]) -> Result<Self, String> {
        let mut routine = Self { code: Vec::new(), slots: Vec::new(), effects: Effects::Arguments };
        for (stored, point) in found {
            let slots = slots(point);
            routine.slots = if routine.code.is_empty() { slots } else { routine.join(&slots, stored)? };
            if point.effects != Effects::Arguments {
                routine.effects = point.effects;
            }
            let Image { format, target, .. } = stored.image;
            routine.code.push(Code::new(stored.id, format, target, point.entry.clone()));
        }
        Ok(routine)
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
        slot.ty = slot
            .ty
            .unify(ty)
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
