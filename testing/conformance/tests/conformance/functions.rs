//! Functions: steps, guards, workspace and constants.

use std::collections::HashSet;

use kernpak::package::{Action, Array, ArrayData, Body, Launch, Operand, PackageBuilder, Step, Window};
use kernpak::{Arg, DType, Device, Geometry, Kernel, Package, package};
use kernpak_conformance::{Needs, Outcome, SLOW, load, on_each_device, refusal, stepped, suite};

use crate::{assert_contains, counting};

fn parsed<T: std::str::FromStr<Err: std::fmt::Debug>>(texts: &[&str]) -> Vec<T> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn value(text: &str) -> Operand {
    Operand::Value(text.parse().unwrap())
}

fn launch(kernel: &str, args: &[&str]) -> Step {
    Action::Launch(Launch::new(kernel, args.iter().copied().map(value).collect())).into()
}

fn when(guard: &str, mut step: Step) -> Step {
    step.when = parsed(&[guard]);
    step
}

/// The function `f`, with the suite's kernels and the constant `ramp`, which counts to 64.
fn pack(params: &[&str], workspace: &[&str], steps: Vec<Step>) -> Result<Package, package::Error> {
    let mut builder = PackageBuilder::new();
    builder.compression(package::Compression::None);
    let launched = steps.iter().map(|step| step.action.name()).collect::<HashSet<_>>();
    for kernel in launched.into_iter().flat_map(|name| suite().kernel(name)) {
        for code in kernel.variants.iter().flat_map(|variant| &variant.code) {
            builder.add_image(suite().image(code.image)?);
        }
        builder.add_kernel(kernel)?;
    }
    let ramp = builder.add_array_data(ArrayData::from_bytes(
        counting(64).iter().flat_map(|word| word.to_le_bytes()).collect(),
    ));
    builder.add_constant("tables.ramp", Array::new(DType::U32, vec![64], ramp))?;
    let mut body = Body::new(steps);
    (body.workspace, body.constants) = (parsed(workspace), [("ramp".into(), "tables.ramp".into())].into());
    Package::from_bytes(builder.add_kernel(package::Kernel::function("f", parsed(params), body))?.to_bytes()?)
}

fn function(device: &Device, params: &[&str], workspace: &[&str], steps: Vec<Step>) -> Outcome<Kernel> {
    Ok(load(device, &pack(params, workspace, steps)?)?.kernel("f")?)
}

/// y = x stepped with `add`, then 2, then 3 if `more`, then 4.
pub fn chain(device: &Device) -> Outcome<Kernel> {
    let steps = vec![
        launch("step", &["x", "a", "add", "rounds"]),
        launch("step", &["a", "b", "2", "0"]),
        when("more", launch("step", &["b", "b", "3", "0"])),
        Action::Copy { from: value("b"), to: value("c") }.into(),
        launch("step", &["c", "y", "4", "0"]),
    ];
    let params = ["x: in u32[n]", "y: out u32[n]", "add: u32 = n", "more: bool = false", "rounds: u32 = 0"];
    function(device, &params, &["a: u32[n]", "b: u32[n]", "c: u32[n]"], steps)
}

#[test]
fn a_function_is_called_like_a_kernel_however_its_calls_change() {
    on_each_device(Needs::BASELINE, |device| {
        let (chain, stream, mut calls) = (chain(device)?, device.stream()?, Vec::new());
        // Runs of equal calls earn a recording, which the next call changes or drops.
        for (length, more) in [(64, false), (64, true), (1000, true), (3, true), (0, true), (64, false)] {
            let x = device.upload(&vec![1_u32; length])?;
            for add in [7, 7, 7, 7, 8] {
                let y = device.empty(DType::U32, &[length])?;
                (0..3).try_for_each(|_| chain.launch(&stream, (&x, &y, add, more)))?;
                calls.push((y, stepped(1, [add, 2].into_iter().chain(more.then_some(3)).chain([4]))));
            }
        }
        for (y, expected) in calls {
            assert_eq!(y.read::<u32>()?, vec![expected; y.len()]);
        }
        Ok(())
    });
}

#[test]
fn each_stream_has_its_own_workspace() {
    on_each_device(Needs::BASELINE, |device| {
        let (chain, x) = (chain(device)?, device.upload(&[1_u32; 64])?);
        let call = |add: u32| -> kernpak::Result<()> {
            let (stream, y) = (device.stream()?, device.empty(DType::U32, &[64])?);
            (0..4).try_for_each(|_| chain.launch(&stream, (&x, &y, add, false, SLOW / 10)))?;
            assert_eq!(y.read::<u32>()?, [stepped(1, [add, 2, 4]); 64]);
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = [1, 2, 3].map(|add| scope.spawn(move || call(add)));
            threads.into_iter().try_for_each(|thread| Ok(thread.join().expect("no panic")?))
        })
    });
}

#[test]
fn steps_take_constants_views_and_absent_buffers() {
    on_each_device(Needs::BASELINE, |device| {
        let window = |buffer, shape: &[&str], strides: Option<&[&str]>, offset: &str| {
            let mut window = Window::new(buffer, parsed(shape));
            (window.strides, window.offset) = (strides.map(parsed), parsed(&[offset]).pop());
            Operand::View(window)
        };
        let call = |kernel, args| Step::from(Action::Launch(Launch::new(kernel, args)));
        let steps = vec![
            Action::Fill { buffer: value("y"), byte: 1 }.into(),
            call("blend", vec![value("ramp"), value("sum"), value("w"), Operand::None, value("0")]),
            call(
                "gather",
                vec![
                    window("sum", &["8", "8"], Some(&["1", "8"]), "0"),
                    window("y", &["8", "8"], None, "n - 64"),
                ],
            ),
        ];
        let f = function(device, &["y: out u32[n]", "w: in u32[64]?"], &["sum: u32[64]"], steps)?;
        let (stream, y, w) =
            (device.stream()?, device.empty(DType::U32, &[128])?, device.upload(&[100_u32; 64])?);
        for (w, added) in [(None, 0), (Some(&w), 100)] {
            f.launch(&stream, (&y, w))?;
            let transposed = (0..64).map(|index| index % 8 * 8 + index / 8 + added);
            assert_eq!(y.read::<u32>()?, [0x0101_0101; 64].into_iter().chain(transposed).collect::<Vec<_>>());
        }
        assert_eq!(
            refusal(f.launch(&stream, (&y.slice(..10)?,))),
            "step 3 (`gather`) of `f`: cannot launch `f`: `n - 64` is -54, which cannot be a size (n is 10)"
        );
        Ok(())
    });
}

#[test]
fn nothing_runs_unless_every_step_passes() {
    on_each_device(Needs::BASELINE, |device| {
        let steps = vec![launch("step", &["x", "x", "1", "0"]), launch("step", &["x", "y", "1", "0"])];
        let f = function(device, &["x: inout u32[n]", "y: out u32[m]"], &[], steps)?;
        let (stream, x, y) = (device.stream()?, device.upload(&[1_u32; 4])?, device.upload(&[0_u32; 4])?);
        let (short, mut batch) = (y.slice(..3)?, device.batch());
        assert_contains(
            &refusal(f.launch(&stream, (&x, &short))),
            "step 2 (`step`) of `f`: argument `y` of `step`",
        );
        assert_contains(&refusal(f.launch(&stream, (&x, 1))), "argument `y` of `f`");
        let step = batch.launch(&f, (&x, &y))?;
        assert_contains(&refusal(batch.update(step, (&device.upload(&[0_u32; 4])?, &short))), "step 2");
        batch.submit(&stream)?;
        assert_eq!((x.read::<u32>()?, y.read::<u32>()?), (vec![4; 4], vec![13; 4]));
        assert_eq!(refusal(f.info(device)), "`f` is a function, so it has no code of its own");
        Ok(())
    });
}

#[test]
fn calls_in_a_batch_share_workspace_and_can_change() {
    on_each_device(Needs::BASELINE, |device| {
        let (chain, stream, mut batch) = (chain(device)?, device.stream()?, device.batch());
        let [x, y, z, long_x, long_y] =
            [64, 64, 64, 5000, 5000].map(|length| device.upload(&vec![1_u32; length]).unwrap());
        let first = batch.launch(&chain, (&x, &y, 5, true, SLOW))?;
        batch.launch(&chain, (&x, &z))?;
        batch.submit(&stream)?;
        batch.update(first, (&long_x, &long_y, 6))?;
        batch.submit(&stream)?;
        assert_eq!(y.read::<u32>()?, [stepped(1, [5, 2, 3, 4]); 64]);
        assert_eq!(z.read::<u32>()?, [stepped(1, [64, 2, 4]); 64]);
        assert_eq!(long_y.read::<u32>()?, [stepped(1, [6, 2, 4]); 5000]);
        Ok(())
    });
}

#[test]
fn a_function_explains_and_times_its_steps() {
    on_each_device(Needs::BASELINE, |device| {
        let (chain, stream, x) = (chain(device)?, device.stream()?, device.upload(&[1_u32; 64])?);
        chain.preload()?;
        let [output] = &chain.missing_outputs(&stream, (&x, Arg::Default, 1))?[..] else {
            panic!("one output")
        };
        let y = device.empty(output.dtype, &output.shape)?;
        assert_contains(&chain.explain(&stream, &Geometry::new(), (&x, &y))?.to_string(), "3 step  skipped");
        // SAFETY: its contract is complete.
        let times = unsafe { chain.time_steps(&stream, &Geometry::new(), (&x, &y, 1)) }?;
        assert_eq!(times.iter().map(|time| time.step).collect::<Vec<_>>(), [0, 1, 3, 4]);
        assert!(times.is_sorted_by_key(|time| time.start));
        assert_eq!(y.read::<u32>()?, [stepped(1, [1, 2, 4]); 64]);
        Ok(())
    });
}

#[test]
fn steps_that_cannot_be_right_do_not_pack() {
    let faults = [
        (launch("stepp", &["x"]), "there is no kernel `stepp`"),
        (launch("f", &["x", "y"]), "it is a function, and a step can launch only a kernel"),
        (launch("step", &["x", "y", "1"]), "argument `rounds` is missing"),
        (launch("step", &["x", "y", "1", "1", "1"]), "it takes 4 arguments, but is given 5"),
        (launch("step", &["y", "x", "1", "0"]), "it writes `x`, which the function declares `in`"),
        (launch("step", &["x", "ramp", "1", "0"]), "it writes the constant `ramp`"),
        (launch("step", &["hidden", "y", "1", "0"]), "it reads `hidden`, which no earlier step writes"),
        (launch("step", &["x", "hiden", "1", "0"]), "did you mean `hidden`?"),
        (
            launch("step", &["x", "y", "0.5", "0"]),
            "argument `add` is `0.5`, which is a float, but the signature says u32",
        ),
        (launch("step", &["x", "y", "x", "0"]), "argument `add` is the buffer `x`"),
        (
            launch("saxpy", &["1", "x", "y"]),
            "argument `x` is `x`, a buffer of u32, but the signature says in f32[n]",
        ),
        (Action::Fill { buffer: value("n"), byte: 0 }.into(), "it takes only buffers"),
        (when("n", launch("step", &["x", "y", "1", "0"])), "true or false"),
    ];
    for (step, problem) in faults {
        let message = pack(&["x: in u32[n]", "y: out u32[n]"], &["hidden: u32[n]"], vec![step])
            .unwrap_err()
            .to_string();
        assert!(message.starts_with("function `f`: step 1 (`"), "{message}");
        assert_contains(&message, problem);
    }
    for (workspace, problem) in
        [("h: u32[k]", "`k`"), ("x: u32[n]", "two things"), ("h: out u32[n]", "just a type")]
    {
        assert_contains(&pack(&["x: in u32[n]"], &[workspace], vec![]).unwrap_err().to_string(), problem);
    }
}

#[test]
fn a_step_that_names_its_variant_decides_the_best_device() {
    on_each_device(Needs::BASELINE, |device| {
        let mut pinned = Launch::new("step", ["x", "x", "1", "0"].map(value).into());
        pinned.variant = Some(device.backend().to_string());
        let package = pack(&["x: inout u32[n]"], &[], vec![Action::Launch(pinned).into()])?;
        assert_eq!(Device::best_in(&package, "f")?.backend(), device.backend());
        Ok(())
    });
}

#[test]
fn a_constant_cannot_be_written() {
    on_each_device(Needs::BASELINE, |device| {
        let module =
            load(device, &pack(&["y: out u32[64]"], &[], vec![launch("step", &["ramp", "y", "0", "0"])])?)?;
        let (ramp, step, stream) =
            (module.constant(device, "tables.ramp")?, module.kernel("step")?, device.stream()?);
        let (x, y) = (device.zeros(DType::U32, &[64])?, device.zeros(DType::U32, &[64])?);
        // The stream then knows a call of that form.
        step.launch(&stream, (&x, &y, 0, 0))?;
        let written = "argument `y` of `step` is a package's constant, but would be written";
        assert_eq!(refusal(step.launch(&stream, (&x, &ramp, 0, 0))), written);
        assert_eq!(refusal(device.batch().launch(&step, (&x, &ramp.reshape(&[64])?, 0, 0))), written);
        assert!(refusal(module.kernel("f")?.launch(&stream, (&ramp,))).contains("is a package's constant"));
        for refused in [
            ramp.slice(..1)?.write(&[7_u32]),
            stream.fill(&ramp, 0),
            stream.copy(&x, &ramp),
            device.batch().fill(&ramp, 0).map(drop),
            stream.upload(device.host_buffer(256)?, &ramp).map(drop),
        ] {
            assert_eq!(refusal(refused), "a package's constant cannot be written; make a copy");
        }
        step.launch(&stream, (&ramp, &y, 1, 0))?;
        assert_eq!((ramp.read::<u32>()?, y.read::<u32>()?[2]), (counting(64), stepped(2, [1])));
        Ok(ramp.copy_to(device)?.write(&[0_u32; 64])?)
    });
}

#[test]
fn a_guarded_step_with_no_variant_fails_as_its_kernel_would() {
    on_each_device(Needs::VULKAN, |device| {
        let steps = vec![when("wanted", launch("ticket", &["y"]))];
        let f = function(device, &["y: out u32[1]", "wanted: bool"], &[], steps)?;
        let (stream, y) = (device.stream()?, device.zeros(DType::U32, &[1])?);
        f.launch(&stream, (&y, false))?;
        let error = f.launch(&stream, (&y, true)).unwrap_err();
        assert!(
            matches!(error.root(), kernpak::Error::NoVariant { kernel, .. } if kernel == "ticket"),
            "{error:?}"
        );
        assert!(refusal(Device::best_for(f.contract())).contains("is a function"));
        Ok(())
    });
}
