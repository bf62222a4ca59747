//! Damaged input gives an error or readable output, and never a panic.

use kernpak_link::micro::{Fragment, Source, fuse, scan};
use kernpak_link::{link_spirv, specialize_ptx};

use crate::{fixture, micro};

pub struct Random(pub u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    /// Changes, copies or removes a few pieces of `unit` bytes.
    pub fn damage(&mut self, bytes: &mut Vec<u8>, unit: usize) {
        for _ in 0..=self.below(3) {
            let [at, from] = [(); 2].map(|()| self.below(bytes.len() / unit) * unit);
            match self.below(5) {
                0 => bytes[at + self.below(unit)] ^= 1 << self.below(8),
                1 | 2 => bytes[at] = self.below(128) as u8,
                3 => bytes.copy_within(from..from + unit, at),
                _ => drop(bytes.drain(at..at + unit)),
            }
        }
    }
}

pub fn rounds() -> usize {
    std::env::var("KERNPAK_MUTATIONS").map_or(1000, |rounds| rounds.parse().unwrap())
}

#[test]
fn damaged_spirv_never_panics() {
    let mut random = Random(1);
    for names in
        [["use_triple", "rich"], ["use_triple", "rich.debug"], ["triple", "use_triple"], ["import", "export"]]
    {
        let clean = names.map(|name| fixture(&format!("spirv/{name}.spv")));
        let mut linked = 0;
        for _ in 0..rounds() {
            let mut modules = clean.clone();
            let victim = random.below(2);
            random.damage(&mut modules[victim], 4);
            if let Ok(module) = link_spirv(&[&modules[0], &modules[1]]) {
                link_spirv(&[&module]).unwrap();
                linked += 1;
            }
        }
        assert!(0 < linked && linked < rounds(), "{names:?}: {linked} linked");
    }
}

#[test]
fn damaged_ptx_never_panics() {
    let mut random = Random(2);
    for name in ["spec", "types", "types.debug"] {
        let clean = fixture(&format!("cuda/{name}.ptx"));
        let folded = (0..rounds()).filter(|_| {
            let mut ptx = clean.clone();
            random.damage(&mut ptx, 1);
            specialize_ptx(&ptx, &[(1, 5), (3, 6), (4, 1)]).is_ok()
        });
        assert!((1..rounds()).contains(&folded.count()), "{name}");
    }
}

#[test]
fn a_damaged_host_or_microkernel_never_panics() {
    let mut random = Random(3);
    for ((host, clean, image), unit) in [(micro::spliceable(), 1), (micro::linkable(""), 4)] {
        let fused = (0..rounds()).filter(|_| {
            let (mut both, mut microkernel) = ([host.clone(), image.clone()], clean.clone());
            let victim = random.below(2);
            random.damage(&mut both[victim], unit);
            microkernel.code.clear();
            scan(&mut microkernel, Source::Image { bytes: &both[1], entry: Some(&clean.code[0].entry.name) })
                .is_ok()
                && fuse(&both[0], &[Fragment::new(&microkernel, &both[1]).unwrap()]).is_ok()
        });
        assert!((1..rounds()).contains(&fused.count()));
    }
}
