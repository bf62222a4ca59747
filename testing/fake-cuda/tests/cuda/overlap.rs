//! Which views of one allocation a kernel may be given together.

use std::collections::BTreeSet;

use fastrand::Rng;
use kernpak::Arg;

use crate::*;

const STRIDED: &str = "params = ['x: in f32[m, n] strides[a, b]', 'y: out f32[m, n] strides[c, d]']";
const FORBIDDEN: &str = "is written, and overlaps `x`, which the signature does not allow";

#[test]
fn a_written_buffer_may_interleave_with_another_but_share_no_byte() {
    probe("u64 u64", STRIDED, |k| {
        let matrix = k.floats(&[4, 8]);
        let columns = |first: usize| matrix.narrow(1, first..first + 4).unwrap();
        k.launch((&columns(0), &columns(4)));
        assert_eq!(k.problem("y", (&columns(0), &columns(3))), FORBIDDEN);
        assert_eq!(k.problem("y", (&columns(0), &columns(0))), FORBIDDEN);
        let empty = matrix.slice(..0).unwrap();
        k.launch((&empty, &empty));
    });
}

#[test]
fn memory_that_is_wrapped_twice_still_overlaps() {
    probe("u64 u64", "params = ['x: in f32[n]', 'y: out f32[n]']", |k| {
        let memory = k.floats(&[8]);
        let wrap = |skipped: u64| {
            wrap_floats(k.stream.device(), address(&memory) + 4 * skipped, 4, Ownership::Borrowed).unwrap()
        };
        k.launch((&wrap(0), &wrap(4)));
        assert_eq!(k.problem("y", (&wrap(0), &wrap(3))), FORBIDDEN);
        assert_eq!(k.problem("y", (&memory.slice(4..).unwrap(), &wrap(1))), FORBIDDEN);
        k.stream.synchronize().unwrap();
    });
}

#[test]
fn inputs_may_overlap_and_outputs_may_not() {
    let keys = "params = ['a: in f32[n]', 'b: in f32[n]', 'c: inout f32[n]', 'd: out f32[n]?']";
    probe("u64 u64 u64 u64", keys, |k| {
        let (x, y) = (k.floats(&[4]), k.floats(&[4]));
        k.launch((&x, &x, &y, Arg::None));
        assert_eq!(
            k.problem("c", (&x, &x, &y, &y)),
            "is written, and overlaps `d`, which the signature does not allow"
        );
    });
}

#[test]
fn in_place_allows_the_very_same_view_and_no_other() {
    probe("u64 u64", &format!("{STRIDED}\nin_place = {{ y = 'x' }}"), |k| {
        let memory = k.floats(&[64]);
        let square = |start, strides| view(&memory, start, &[4, 4], strides);
        k.launch((&square(0, &[8, 1]), &square(0, &[8, 1])));
        k.launch((&square(0, &[8, 1]), &square(4, &[8, 1])));
        for y in [square(1, &[8, 1]), square(0, &[1, 8])] {
            assert_eq!(
                k.problem("y", (&square(0, &[8, 1]), &y)),
                "is written, and overlaps `x` without being the same view"
            );
        }
        assert_eq!(
            k.problem("y", (&square(0, &[0, 1]), &square(0, &[0, 1]))),
            "is written, but is f32[4, 4] strides[0, 1], whose elements overlap"
        );
    });
}

#[test]
fn may_overlap_allows_only_what_it_names() {
    for (names, with_x, with_itself) in
        [("'x'", true, false), ("'y'", false, true), ("['x', 'y']", true, true)]
    {
        probe("u64 u64", &format!("{STRIDED}\nmay_overlap = {{ y = {names} }}"), |k| {
            let memory = k.floats(&[64]);
            let x = view(&memory, 0, &[4, 4], &[4, 1]);
            let takes = |y| k.kernel.launch(k.stream, (&x, &y)).is_ok();
            assert_eq!(takes(view(&memory, 1, &[4, 4], &[4, 1])), with_x, "{names}");
            assert_eq!(takes(view(&memory, 32, &[4, 4], &[1, 1])), with_itself, "{names}");
        });
    }
}

const MEMORY_BYTES: usize = 4096;

fn random_view(memory: &Buffer, rng: &mut Rng) -> Buffer {
    let dtype = rng.choice([DType::U8, DType::U16, DType::U32, DType::U64]).unwrap();
    let bytes = dtype.bytes() as usize;
    let shape: Vec<_> =
        (0..rng.usize(..=4)).map(|_| if rng.u8(..40) == 0 { 0 } else { rng.usize(1..=4) }).collect();
    let strides: Vec<_> = shape.iter().map(|_| rng.usize(..=96 / bytes)).collect();
    let typed = memory.reinterpret(dtype, &[MEMORY_BYTES / bytes]).unwrap();
    view(&typed, rng.usize(..48 / bytes), &shape, &strides)
}

/// The address of each byte of each element, in order.
fn addresses(view: &Buffer) -> Vec<u64> {
    let bytes = view.dtype().bytes() as usize;
    let axes = view.shape().iter().zip(view.strides()).map(|(size, stride)| (*size, stride * bytes));
    axes.chain([(bytes, 1)]).fold(vec![address(view)], |starts, (size, step)| {
        starts.iter().flat_map(|start| (0..size).map(move |index| start + (index * step) as u64)).collect()
    })
}

#[test]
fn random_views_are_refused_exactly_when_they_share_a_byte() {
    let keys = "types = { X = ['u8', 'u16', 'u32', 'u64'], Y = ['u8', 'u16', 'u32', 'u64'] }
        params = ['x: in X[...a] strides[...]', 'y: out Y[...b] strides[...]']";
    probe("u64 u64", keys, |k| {
        let (memory, mut rng) = (k.buffer(DType::U8, &[MEMORY_BYTES]), Rng::with_seed(1));
        let (mut interleaved, mut sharing, mut folded) = (0, 0, 0);
        for _ in 0..10_000 {
            let (x, y) = (random_view(&memory, &mut rng), random_view(&memory, &mut rng));
            let [read, written] = [&x, &y].map(|view| BTreeSet::from_iter(addresses(view)));
            let expected = if !read.is_disjoint(&written) {
                sharing += 1;
                Some(FORBIDDEN)
            } else if written.len() < addresses(&y).len() {
                folded += 1;
                Some("whose elements overlap")
            } else {
                interleaved += usize::from(read.first() < written.last() && written.first() < read.last());
                None
            };
            let found = k.kernel.launch(k.stream, (&x, &y)).err().map(|error| error.to_string());
            let agrees = match (&found, expected) {
                (Some(found), Some(expected)) => found.ends_with(expected),
                (found, expected) => found.is_none() && expected.is_none(),
            };
            assert!(agrees, "{x:?} at {} and {y:?} at {}: {found:?}", address(&x), address(&y));
            // The fake checks each launch against all that are pending.
            k.fake.complete();
        }
        assert!(interleaved > 1000 && sharing > 1000 && folded > 200, "{interleaved} {sharing} {folded}");
    });
}
