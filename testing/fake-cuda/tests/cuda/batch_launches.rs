//! Scratch, tensor maps, attributes and shared memory in a batch.

use crate::batches::{LAUNCH, SET_KERNEL, edges, submit};
use crate::*;

#[test]
fn each_launch_has_scratch_of_its_own_which_is_zeroed_first_and_can_grow() {
    on_sm_90(|fake, device, stream| {
        let zeroed = kernel(device, &WITH_SCRATCH.replace("'bytes' }", "'bytes', zeroed = true }"));
        let (x, mut batch) = (floats(device, 1), device.batch());
        let [first, second] = [(); 2].map(|()| batch.launch(&zeroed, (&x, 300)).unwrap());
        let apart = |launches: &[Launch]| words(&launches[1])[1].1 - words(&launches[0])[1].1;
        assert_eq!(apart(&submit(fake, &mut batch, stream).1), 512);
        assert_eq!(edges(fake), [&[][..], &[0], &[], &[2]]);
        batch.update(first, (&x, 4096)).unwrap();
        assert_eq!(apart(&submit(fake, &mut batch, stream).1), 4096);
        assert_eq!(fake.take_graphs().len(), 0);
        stream.synchronize().unwrap();
        assert_eq!(fake.alive().device_memory, 2, "the smaller scratch is gone");
        batch.update(second, (&x, 0)).unwrap();
        submit(fake, &mut batch, stream);
        assert_eq!(edges(fake), [&[][..], &[0], &[]], "a graph cannot have an empty fill");
    });
}

#[test]
fn a_tensor_map_follows_its_buffer() {
    on_sm_90(|fake, device, stream| {
        let keys =
            "params = ['x: in f32[n]']\nargs = [7, { tensor_map = 'x', tile = 16 }]\ngrid = 1\nblock = 1";
        let (mapped, mut batch) = (declared(device, "mapped", keys), device.batch());
        let step = batch.launch(&mapped, (&floats(device, 16),)).unwrap();
        submit(fake, &mut batch, stream);
        for length in [16, 64] {
            let x = floats(device, length);
            batch.update(step, (&x,)).unwrap();
            let map = fake.take_tensor_maps().pop().unwrap();
            assert_eq!((map.address, map.shape[0]), (address(&x), length as u64));
            let (calls, launches) = submit(fake, &mut batch, stream);
            assert_eq!(calls, [SET_KERNEL, LAUNCH]);
            assert_eq!(launches[0].params, [&[7][..], &map.bytes()]);
        }
    });
}

#[test]
fn a_cluster_survives_a_patch_and_another_size_rebuilds() {
    on_sm_90(|fake, device, stream| {
        let keys =
            "params = ['groups: i32', 'size: i32']\nargs = []\ngrid = 'groups'\ncluster = 'size'\nblock = 1";
        let (clustered, mut batch) = (declared(device, "nothing", keys), device.batch());
        let step = batch.launch(&clustered, (16, 2)).unwrap();
        for (groups, size, graphs) in [(16, 2, 1), (32, 2, 0), (32, 16, 1)] {
            batch.update(step, (groups, size)).unwrap();
            let launch = submit(fake, &mut batch, stream).1.remove(0);
            assert_eq!((launch.grid[0], launch.cluster), (groups, Some([size, 1, 1])));
            assert_eq!(fake.take_graphs().len(), graphs);
        }
    });
}

#[test]
fn a_cooperative_grid_that_is_too_large_is_refused_when_it_is_given() {
    on_sm_90(|fake, device, stream| {
        let keys = "params = ['groups: i32']\nargs = []\ngrid = 'groups'\nblock = 512\ncooperative = true";
        let (cooperative, mut batch) = (declared(device, "nothing", keys), device.batch());
        let step = batch.launch(&cooperative, (8,)).unwrap();
        let too_large = "the cooperative grid has 17 work-groups, but only 16 can be resident at once";
        for groups in [8, 16] {
            batch.update(step, (groups,)).unwrap();
            assert_eq!(message(batch.update(step, (17,))), too_large);
            assert_eq!(message(batch.launch(&cooperative, (17,))), too_large);
            let [launch] = submit(fake, &mut batch, stream).1.try_into().unwrap();
            assert_eq!((launch.grid[0], launch.cooperative), (groups, true));
        }
    });
}

#[test]
fn a_dependent_launch_waits_its_turn() {
    on_sm_90(|fake, device, stream| {
        let (dependent, mut batch) =
            (declared(device, "nothing", "grid = 1\nblock = 1\ndependent = true"), device.batch());
        batch.launch(&dependent, ()).unwrap();
        assert!(!submit(fake, &mut batch, stream).1[0].dependent);
    });
}

#[test]
fn large_shared_memory_is_opted_in_to_for_a_new_node_and_for_a_patch() {
    on_sm_90(|fake, device, stream| {
        for sizes in [[65_536, 1024], [1024, 65_536]] {
            let keys = "params = ['bytes: i32']\nargs = []\nshared = 'bytes'\ngrid = 1\nblock = 1";
            let (staged, mut batch) = (declared(device, "staged", keys), device.batch());
            let step = batch.launch(&staged, (0,)).unwrap();
            for (bytes, graphs) in sizes.into_iter().zip([1, 0]) {
                batch.update(step, (bytes,)).unwrap();
                assert_eq!(submit(fake, &mut batch, stream).1[0].shared_bytes, bytes);
                assert_eq!(fake.take_graphs().len(), graphs);
            }
        }
    });
}

#[test]
fn a_pointer_that_was_null_adds_its_buffer_to_those_that_a_step_keeps() {
    on_sm_90(|fake, device, stream| {
        let keys = "params = ['x: in f32*', 'y: out f32*']";
        let copy = load(device, &crate::probe::with_slots("u64 u64", keys)).kernel("k").unwrap();
        let (x, y, mut batch) = (floats(device, 1), floats(device, 1), device.batch());
        let sizes = kernpak::Geometry::new();
        // SAFETY: the fake driver runs nothing.
        unsafe {
            let step = batch.launch_unchecked(&copy, &sizes, (kernpak::Arg::None, &y)).unwrap();
            batch.update_unchecked(step, &sizes, (&x, &y)).unwrap();
        }
        drop((x, y));
        submit(fake, &mut batch, stream);
        stream.synchronize().unwrap();
        assert_eq!(fake.alive().device_memory, 2);
    });
}
