//! Every target, on its seeds and on mutations of them that are the same in each run.

use std::io::Write;
use std::panic::catch_unwind;

use kernpak_fuzz::{TARGETS, Target};

const MUTATIONS: u64 = 400;
const EDGES: [u64; 8] = [0, 1, 0x7f, 0xffff, 0x7fff_ffff, 0xffff_ffff, i64::MAX as u64, u64::MAX];

struct Random(blake3::OutputReader);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        let mut bytes = [0; 4];
        self.0.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % limit.max(1)
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Replaces a few bytes with a piece of another seed, a number at an edge, one byte or nothing.
    fn edit(&mut self, input: &mut Vec<u8>, seeds: &[Vec<u8>]) {
        let (start, edge, other) = (self.below(input.len()), *self.pick(&EDGES), self.pick(seeds));
        let new: Vec<u8> = match self.below(5) {
            0 => other.iter().skip(self.below(other.len())).take(1 << self.below(6)).copied().collect(),
            1 => edge.to_le_bytes()[..1 << self.below(4)].into(),
            2 => edge.to_string().into(),
            3 => vec![self.below(256) as u8],
            _ => Vec::new(),
        };
        // Most edits keep the length, or a binary file would seldom get past its header.
        let removed = if self.below(4) == 0 { self.below(8) } else { new.len().max(1) };
        input.splice(start..input.len().min(start + removed), new);
    }
}

fn mutate(Target { name, run, seeds }: Target) {
    let seeds = seeds();
    if seeds.is_empty() && name.starts_with("fuse-") {
        // The test runner would hide what `eprintln!` says.
        let line = format!("{name} skips: its seeds need glslang, ocloc or libiga64\n");
        return std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    let sound: Vec<_> = seeds.iter().filter(|seed| run(seed)).collect();
    assert!(!sound.is_empty(), "{name} accepts none of its seeds");
    let mut accepted = 0;
    for round in 0..MUTATIONS {
        let mut random = Random(blake3::Hasher::new().update(&round.to_le_bytes()).finalize_xof());
        let mut input = random.pick(&sound).to_vec();
        (0..=round % 3).for_each(|_| random.edit(&mut input, &seeds));
        let outcome = catch_unwind(|| run(&input));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("{name} panicked in round {round}")));
    }
    assert!(accepted < MUTATIONS, "{name} noticed no mutation");
    // Only hashes notice them all.
    assert!(accepted > 0 || name == "package", "no mutation got through {name}");
}

#[test]
fn no_mutation_of_a_seed_panics_or_breaks_an_invariant() {
    std::thread::scope(|scope| {
        for target in TARGETS {
            std::thread::Builder::new()
                .name(target.name.into())
                .spawn_scoped(scope, move || mutate(target))
                .unwrap();
        }
    });
}

#[test]
fn the_independent_writer_makes_packages_that_verify() {
    let target = kernpak_fuzz::target("package-rehashed").unwrap();
    let seeds = (target.seeds)();
    assert!(seeds.len() > 20 && seeds.iter().all(|seed| (target.run)(seed)));
}

#[test]
fn the_manifests_that_are_written_as_seeds_pack() {
    let manifest = kernpak_fuzz::target("manifest").unwrap();
    for name in ["family", "function", "imports", "micro"] {
        assert!((manifest.run)(&std::fs::read(format!("seeds/{name}.toml")).unwrap()), "{name}");
    }
}
