//! A batch as a graph: its edges, and when it is patched or built again.

use std::ops::Range;

use kernpak::Batch;

use crate::capture::{beside_program, captured};
use crate::*;

pub const LAUNCH: &str = "cuGraphLaunch";
pub const SET_KERNEL: &str = "cuGraphExecKernelNodeSetParams";
const SET_FILL: &str = "cuGraphExecMemsetNodeSetParams";

/// The calls that build, patch or launch, since the calls were last taken.
pub fn work_calls(fake: &Fake) -> Vec<String> {
    let is_work = |name: &String| name.starts_with("cuGraph") || name == "cuLaunchKernelEx";
    fake.take_calls().into_iter().map(|call| call.name).filter(is_work).collect()
}

/// Submits, and gives the calls and the launches of that alone.
#[track_caller]
pub fn submit(fake: &Fake, batch: &mut Batch, stream: &Stream) -> (Vec<String>, Vec<Launch>) {
    drop((fake.take_calls(), fake.take_launches(), fake.take_graphs()));
    batch.submit(stream).unwrap();
    (work_calls(fake), fake.take_launches())
}

/// The edges of the one graph that was built since they were last taken.
#[track_caller]
pub fn edges(fake: &Fake) -> Vec<Vec<usize>> {
    let [edges] = fake.take_graphs().try_into().expect("one graph");
    edges
}

pub fn buffers<const N: usize>(device: &Device) -> [Buffer; N] {
    [(); N].map(|()| floats(device, 8))
}

/// 32 saxpys from `x`, to each of `ys` in turn.
fn chains(device: &Device, x: &Buffer, ys: &[Buffer]) -> Batch {
    let (saxpy, mut batch) = (kernel(device, &format!("{SAXPY}\neffects = 'arguments'")), device.batch());
    ys.iter().cycle().take(32).for_each(|y| _ = batch.launch(&saxpy, (1.0_f32, x, y)).unwrap());
    batch
}

#[test]
fn chains_have_just_their_own_edges() {
    on_sm_90(|fake, device, stream| {
        let (x, ys) = (floats(device, 8), buffers::<8>(device));
        for count in [1, 8] {
            submit(fake, &mut chains(device, &x, &ys[..count]), stream);
            let expected = (0..32_usize).map(|node| Vec::from_iter(node.checked_sub(count)));
            assert_eq!(edges(fake), expected.collect::<Vec<_>>());
        }
    });
}

#[test]
fn unknown_effects_join_the_branches_and_disjoint_views_do_not() {
    on_sm_90(|fake, device, stream| {
        let (anything, mut batch) = (kernel(device, &format!("{READ}\neffects = 'any'")), device.batch());
        let [x, y] = buffers(device);
        let fill_halves = |batch: &mut Batch| {
            [0..4, 4..8].into_iter().for_each(|half| _ = batch.fill(&y.slice(half).unwrap(), 1).unwrap())
        };
        fill_halves(&mut batch);
        batch.launch(&anything, (&x,)).unwrap();
        fill_halves(&mut batch);
        submit(fake, &mut batch, stream);
        assert_eq!(edges(fake), [&[][..], &[], &[0, 1], &[2], &[2]]);
    });
}

#[test]
fn an_unchanged_submission_is_one_launch_and_no_allocation() {
    on_sm_90(|fake, device, stream| {
        let (x, ys) = (floats(device, 8), buffers::<8>(device));
        let mut batch = chains(device, &x, &ys);
        let first = submit(fake, &mut batch, stream).1;
        submit(fake, &mut batch, stream);
        batch.update(batch.step(0).unwrap(), (1.0_f32, &x, &ys[0])).unwrap();
        assert_eq!(kernpak_allocations::count(|| batch.submit(stream).unwrap()).1, 0);
        assert_eq!(calls(fake), LAUNCH);
        assert_eq!((first.len(), fake.take_launches()), (32, first));
    });
}

#[test]
fn an_update_patches_just_the_nodes_that_changed() {
    on_sm_90(|fake, device, stream| {
        let (x, ys) = (floats(device, 8), buffers::<8>(device));
        let mut batch = chains(device, &x, &ys);
        let mut expected = submit(fake, &mut batch, stream).1;
        for index in [20, 3, 20] {
            batch.update(batch.step(index).unwrap(), (2.0_f32, &x, &ys[index % 8])).unwrap();
            expected[index].params[0] = 2.0_f32.to_le_bytes().into();
        }
        let (calls, launches) = submit(fake, &mut batch, stream);
        assert_eq!(calls, [SET_KERNEL, SET_KERNEL, LAUNCH]);
        assert_eq!(launches, expected);
    });
}

#[test]
fn new_scalars_and_inputs_allocate_nothing_and_wait_for_their_writer() {
    on_sm_90(|fake, device, stream| {
        let (xs, ys, other) = (buffers::<2>(device), buffers::<8>(device), device.stream().unwrap());
        let mut batch = chains(device, &xs[0], &ys);
        let mut round = |round: usize| {
            for (index, y) in (0..32).zip(ys.iter().cycle()) {
                batch.update(batch.step(index).unwrap(), (round as f32, &xs[round % 2], y)).unwrap();
            }
            batch.submit(stream).unwrap();
        };
        [0, 1, 2].into_iter().for_each(&mut round);
        assert_eq!(kernpak_allocations::count(|| round(3)).1, 0);
        // Repeats settle the list of buffers, which the next change must not rely on.
        [3, 3].into_iter().for_each(&mut round);
        other.fill(&xs[0], 1).unwrap();
        fake.take_calls();
        round(4);
        assert_eq!(calls_of(fake, "cuStreamWaitEvent").len(), 1);
    });
}

#[test]
fn other_buffers_and_shapes_that_alias_alike_are_patched_in() {
    on_sm_90(|fake, device, stream| {
        let (x, ys) = (floats(device, 8), buffers::<2>(device));
        let mut batch = chains(device, &x, &ys);
        submit(fake, &mut batch, stream);
        drop((x, ys));
        for (length, groups) in [(8, 1), (1000, 4)] {
            let [x, ys @ ..] = [(); 3].map(|()| floats(device, length));
            (0..32).for_each(|i| batch.update(batch.step(i).unwrap(), (1.0_f32, &x, &ys[i % 2])).unwrap());
            let (calls, launches) = submit(fake, &mut batch, stream);
            assert_eq!(calls, [&[SET_KERNEL; 32][..], &[LAUNCH]].concat());
            for (launch, y) in launches.iter().zip(ys.iter().cycle()) {
                assert_eq!(words(launch)[1..], [(8, address(&x)), (8, address(y)), (4, length as u64)]);
                assert_eq!(launch.grid, [groups, 1, 1]);
            }
        }
        stream.synchronize().unwrap();
        assert_eq!(fake.alive().device_memory, 3);
    });
}

#[test]
fn a_change_of_aliasing_rebuilds() {
    on_sm_90(|fake, device, stream| {
        let (copy, [a, b, c, d, e], mut batch) = (kernel(device, COPY), buffers(device), device.batch());
        batch.launch(&copy, (&a, &b)).unwrap();
        let second = batch.launch(&copy, (&c, &d)).unwrap();
        submit(fake, &mut batch, stream);
        let (apart, ordered) = (vec![vec![vec![], vec![]]], vec![vec![vec![], vec![0]]]);
        let changes = [
            ((&b, &d), &ordered, "a read of what is written"),
            ((&a, &d), &apart, "a shared input"),
            ((&c, &a), &ordered, "a write of what is read"),
            ((&c, &b), &vec![], "another conflict that needs the same edge"),
            ((&c, &e), &apart, "a new output"),
            ((&d, &e), &vec![], "an input that is written no longer"),
        ];
        for (args, graphs, why) in changes {
            batch.update(second, args).unwrap();
            submit(fake, &mut batch, stream);
            assert_eq!(&fake.take_graphs(), graphs, "{why}");
        }
        // Only a patch has told the graph that `c` is written.
        batch.update(second, (&d, &c)).unwrap();
        submit(fake, &mut batch, stream);
        batch.update(batch.step(0).unwrap(), (&c, &b)).unwrap();
        submit(fake, &mut batch, stream);
        assert_eq!(fake.take_graphs(), ordered);
        stream.synchronize().unwrap();
        assert_eq!(fake.alive().graphs, 2, "the last one and its executable");
    });
}

#[test]
fn a_change_of_variant_or_to_an_empty_grid_rebuilds() {
    on_sm_90(|fake, device, stream| {
        let keys = "file = 'tests/ptx/kernels.ptx'\nparams = ['x: in f32[n]']\nthreads = 'n'\nblock = 32
            variant = [{ entry = 'one', when = 'n > 4' }, { entry = 'nothing', args = [] }]";
        let (k, x, mut batch) = (kernel(device, keys), floats(device, 8), device.batch());
        let step = batch.launch(&k, (&x,)).unwrap();
        batch.fill(&x, 0).unwrap();
        for (length, entries) in [(8, &["one"][..]), (2, &["nothing"]), (0, &[]), (8, &["one"])] {
            batch.update(step, (&x.slice(..length).unwrap(),)).unwrap();
            let launches = submit(fake, &mut batch, stream).1;
            assert_eq!(launches.iter().map(|launch| &launch.kernel).collect::<Vec<_>>(), entries);
            assert_eq!(edges(fake).len(), entries.len() + 1);
        }
    });
}

#[test]
fn a_patch_leaves_what_is_enqueued_as_it_was() {
    on_sm_90(|fake, device, stream| {
        let ([x, ys @ ..], mut batch) = (buffers::<4>(device), device.batch());
        let (fill, copy) = (batch.fill(&x, 1).unwrap(), batch.copy(&x, &ys[0]).unwrap());
        submit(fake, &mut batch, stream);
        for (byte, y) in [(2, &ys[1]), (3, &ys[2])] {
            batch.update_fill(fill, &x, byte).and(batch.update_copy(copy, &x, y)).unwrap();
            let calls = submit(fake, &mut batch, stream).0;
            assert_eq!(calls, [SET_FILL, "cuGraphExecMemcpyNodeSetParams", LAUNCH]);
        }
        drop(batch);
        assert_eq!(fake.pending(), 6);
        assert_eq!(ys.map(|y| y.read_bytes().unwrap()), [[1; 32], [2; 32], [3; 32]]);
    });
}

/// Submits 256 fills of `ys` in turn, with another byte in each round, and gives the last round's calls.
fn overhaul(
    fake: &Fake,
    batch: &mut Batch,
    stream: &Stream,
    ys: &[Buffer],
    rounds: Range<u8>,
) -> Vec<String> {
    let round = |byte| {
        // Backwards, since a caller need not update in order.
        for (index, y) in (0..256).rev().zip(ys.iter().cycle()) {
            match batch.step(index) {
                Some(step) if batch.len() == 256 => batch.update_fill(step, y, byte).unwrap(),
                _ => _ = batch.fill(y, byte).unwrap(),
            }
        }
        submit(fake, batch, stream).0
    };
    rounds.map(round).fold(Vec::new(), |_, calls| calls)
}

#[test]
fn a_long_batch_that_keeps_changing_is_patched_and_launched_in_pieces() {
    on_sm_90(|fake, device, stream| {
        let ys = buffers::<8>(device);
        for (chains, pieces) in [(1, &[16, 64, 64, 64, 48][..]), (4, &[128; 2]), (8, &[256])] {
            let (mut batch, ys) = (device.batch(), &ys[..chains]);
            assert_eq!(overhaul(fake, &mut batch, stream, ys, 0..16).len(), 256 + 1);
            let calls = pieces.iter().flat_map(|steps| [vec![SET_FILL; *steps], vec![LAUNCH]].concat());
            assert_eq!(overhaul(fake, &mut batch, stream, ys, 16..40), calls.collect::<Vec<_>>());
            assert_eq!(submit(fake, &mut batch, stream).0, vec![LAUNCH; pieces.len()]);
            ys.iter().for_each(|y| assert_eq!(y.read_bytes().unwrap(), [39; 32]));
        }
    });
}

#[test]
fn what_follows_a_refused_patch_is_enqueued_once_and_recorded_again() {
    on_sm_90(|fake, device, stream| {
        let (ys, mut batch) = (buffers::<1>(device), device.batch());
        overhaul(fake, &mut batch, stream, &ys, 0..20);
        stream.synchronize().unwrap();
        fake.fail(SET_FILL, 100, code::INVALID_VALUE);
        let calls = overhaul(fake, &mut batch, stream, &ys, 20..21);
        assert_eq!((calls.iter().filter(|call| *call == LAUNCH).count(), fake.pending()), (2, 256));
        assert_eq!(ys[0].read_bytes().unwrap(), [20; 32]);
        submit(fake, &mut batch, stream);
        assert_eq!(edges(fake).len(), 256);
    });
}

#[test]
fn a_submission_on_another_stream_waits_for_the_last() {
    on_sm_90(|fake, device, stream| {
        let (mut batch, other) =
            (chains(device, &floats(device, 8), &buffers::<2>(device)), device.stream().unwrap());
        batch.submit(stream).unwrap();
        fake.take_calls();
        batch.submit(&other).unwrap();
        assert_eq!(calls(fake), "cuEventCreate cuEventRecord cuStreamWaitEvent cuGraphLaunch");
    });
}

#[test]
fn building_patching_and_dropping_leave_another_streams_capture_valid() {
    on_sm_90(|fake, device, stream| {
        let (other, x, ys) = (device.stream().unwrap(), floats(device, 8), buffers::<2>(device));
        fake.destroy_graph(captured(fake, handle_of(&other), || {
            let mut batch = chains(device, &x, &ys);
            submit(fake, &mut batch, stream);
            batch.update(batch.step(0).unwrap(), (2.0_f32, &x, &ys[0])).unwrap();
            assert_eq!(submit(fake, &mut batch, stream).0, [SET_KERNEL, LAUNCH]);
            drop(batch);
            stream.synchronize().unwrap();
            assert_eq!(fake.alive().graphs, 1);
        }));
    });
}

#[test]
fn inside_a_capture_its_work_joins_a_graph_that_outlives_every_handle() {
    beside_program(|fake, raw| {
        let device = open(fake, 0);
        let stream = wrap_stream(&device, raw, Ownership::Borrowed).unwrap();
        let ([x, y], mut batch) = (buffers(&device), device.batch());
        batch.launch(&kernel(&device, WITH_SCRATCH), (&x, 64)).and(batch.copy(&x, &y)).unwrap();
        let scratch = |batch: &mut Batch, calls: &str| {
            let (made, launches) = submit(fake, batch, &stream);
            assert!(made.join(" ").ends_with(calls), "{made:?}");
            words(&launches[0])[1].1
        };
        let (before, mut inside) = (scratch(&mut batch, LAUNCH), 0);
        let graph = captured(fake, raw, || inside = scratch(&mut batch, "cuLaunchKernelEx"));
        let after = scratch(&mut batch, &format!("{SET_KERNEL} {LAUNCH}"));
        assert!(inside != before && inside != after, "the graph has scratch of its own");
        stream.synchronize().unwrap();
        drop((batch, x, y, stream, device));
        let alive = fake.alive();
        assert_eq!((alive.device_memory, alive.modules, alive.graphs), (3, 1, 1));
        fake.launch_graph(graph, raw);
        assert_eq!(fake.pending(), 2);
        fake.destroy_graph(graph);
        fake.complete();
    });
}
