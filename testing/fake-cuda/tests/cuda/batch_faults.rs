//! A batch when the driver refuses or fails.

use crate::batches::{LAUNCH, SET_KERNEL, buffers, edges, submit};
use crate::sweep::RELEASES;
use crate::*;

#[test]
fn a_refused_patch_rebuilds() {
    on_sm_90(|fake, device, stream| {
        let (saxpy, [x, y], mut batch) = (kernel(device, SAXPY), buffers(device), device.batch());
        let steps = [(); 3].map(|()| batch.launch(&saxpy, (1.0_f32, &x, &y)).unwrap());
        submit(fake, &mut batch, stream);
        steps.iter().for_each(|step| batch.update(*step, (2.0_f32, &x, &y)).unwrap());
        fake.fail(SET_KERNEL, 2, code::INVALID_VALUE);
        let launches = submit(fake, &mut batch, stream).1;
        assert_eq!(
            launches.iter().map(|launch| &launch.params[0][..]).collect::<Vec<_>>(),
            [2.0_f32.to_le_bytes(); 3]
        );
        submit(fake, &mut batch, stream);
        assert_eq!(edges(fake).len(), 3);
        assert_eq!(submit(fake, &mut batch, stream).0, [LAUNCH]);
    });
}

#[test]
fn a_fill_that_moves_to_another_contexts_memory_rebuilds() {
    on_sm_90(|fake, device, stream| {
        let (context, mut batch) = (fake.create_context(0), device.batch());
        let foreign = wrap_floats(device, fake.allocate(context, 32), 8, Ownership::Borrowed).unwrap();
        let step = batch.fill(&floats(device, 8), 1).unwrap();
        submit(fake, &mut batch, stream);
        batch.update_fill(step, &foreign, 2).unwrap();
        submit(fake, &mut batch, stream);
        assert_eq!(foreign.read_bytes().unwrap(), [2; 32]);
        submit(fake, &mut batch, stream);
        assert_eq!(edges(fake).len(), 1);
        stream.synchronize().unwrap();
        fake.free(address(&foreign));
        fake.destroy_context(context);
    });
}

/// Builds, patches and rebuilds a graph with each kind of node, between `before` and `after`.
/// A submission that fails is made again. It gives their errors.
fn program(fake: &Fake, package: &Package, before: impl FnOnce(), after: impl FnOnce()) -> Vec<String> {
    fake.reset(Config::default());
    declare_writes(fake);
    let device = open(fake, 0);
    let (stream, k, mut batch) =
        (device.stream().unwrap(), load(&device, package).kernel("k").unwrap(), device.batch());
    let ([x, ys @ ..], mut errors) = (buffers::<4>(&device), Vec::new());
    let steps = [batch.fill(&x, 0), batch.launch(&k, (&x, 0)), batch.copy(&x, &ys[0])].map(Result::unwrap);
    before();
    for (byte, y, scratch) in [(1, &ys[0], 64), (2, &ys[1], 4096), (3, &ys[2], 0)] {
        batch.update_fill(steps[0], &x, byte).and(batch.update_copy(steps[2], &x, y)).unwrap();
        batch.update(steps[1], (y, scratch)).unwrap();
        if let Err(error) = batch.submit(&stream) {
            errors.push(error.to_string());
            batch.submit(&stream).unwrap();
        }
        assert_eq!(words(&only_launch(fake))[0].1, address(y));
    }
    after();
    assert_eq!(ys.map(|y| y.read_bytes().unwrap()), [[1; 32], [2; 32], [3; 32]]);
    errors
}

#[test]
fn any_call_can_fail_and_leave_no_leak_and_a_batch_that_works() {
    let zeroed = WITH_SCRATCH.replace("'bytes' }", "'bytes', zeroed = true }");
    let package = package(&format!("{zeroed}\nshared = 65536\ncluster = 1"));
    with_driver(Config::default(), |fake| {
        let mut names = Vec::new();
        program(
            fake,
            &package,
            || drop(fake.take_calls()),
            || names.extend(fake.take_calls().into_iter().map(|call| call.name)),
        );
        let is_unused = |call: &&&str| call.starts_with("cuGraph") && !names.iter().any(|name| name == *call);
        let unused: Vec<_> = Fake::CALLS.iter().filter(is_unused).copied().collect();
        assert_eq!(unused, ["cuGraphRetainUserObject", "cuGraphDestroy", "cuGraphExecDestroy"]);
        // Without a pop, the context would stay on the thread.
        let may_fail =
            |(_, name): &(usize, &String)| !RELEASES.contains(&&***name) && *name != "cuCtxPopCurrent";
        for (index, name) in names.iter().enumerate().filter(may_fail) {
            let nth = names[..=index].iter().filter(|earlier| *earlier == name).count();
            let errors = program(fake, &package, || fake.fail(name, nth, code::UNKNOWN), || ());
            let case = format!("call {nth} of {name}");
            assert_eq!((fake.take_violations(), fake.alive()), (vec![], Alive::default()), "{case}");
            // A failed patch is built again, and events only tell when dropped things can go.
            let is_reported =
                !(is_switch(name) || name.starts_with("cuGraphExec") || name.starts_with("cuEvent"));
            let error = format!("{name} failed with CUDA_ERROR_UNKNOWN: unknown error (code 999)");
            assert!(errors == [error] || errors.is_empty() && !is_reported, "{case}: {errors:?}");
        }
    });
}
