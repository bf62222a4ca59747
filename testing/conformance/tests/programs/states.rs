//! Creating, building and compiling, and what each state allows.

use std::slice;

use kernpak::{Backend, BuildOptions, BuildStatus, Error, Geometry, Program, State};
use kernpak_conformance::refusal;

use crate::rig::{assert_has, from_il, on_each_backend};

#[test]
fn il_is_built_and_runs_on_each_device() {
    on_each_backend(|rig| {
        let mut program = rig.program_in(&rig.context, "basic")?;
        assert_eq!((program.devices(), program.il()), (rig.context.devices(), Some(&rig.il("basic")[..])));
        assert_eq!(program.context().backend(), rig.backend);
        for device in rig.context.devices() {
            assert_eq!(
                (program.state(device)?, program.status(device)?),
                (State::Il, BuildStatus::NotStarted)
            );
            assert_eq!(program.log(device)?.to_string(), "");
        }
        program.build()?;
        for device in rig.context.devices() {
            assert_eq!(
                (program.state(device)?, program.status(device)?),
                (State::Executable, BuildStatus::Succeeded)
            );
            assert_eq!(program.log(device)?.errors, "");
            rig.expect_sizes(device, &program)?;
        }
        let mut names = program.kernel_names()?;
        names.sort_unstable();
        assert_eq!(
            names,
            if rig.backend == Backend::Vulkan { &["sizes"][..] } else { &["bump", "reverse", "sizes"] }
        );
        assert_eq!(
            refusal(program.kernel("sises")),
            "the program has no kernel `sises`; did you mean `sizes`?"
        );
        Ok(())
    });
}

#[test]
fn what_is_not_this_back_ends_il_reaches_no_driver() {
    on_each_backend(|rig| {
        let (context, whole) = (rig.alone(), rig.il("basic"));
        for junk in [&[][..], b"not code at all", &whole[..whole.len() / 8 * 4]] {
            let outcome = from_il(&context, junk).and_then(|mut program| program.build());
            assert!(matches!(outcome, Err(Error::Invalid { .. } | Error::Build { .. })), "{outcome:?}");
        }
        for file in ["cuda/basic.ptx", "vulkan/basic.spv", "level-zero/basic.spv"] {
            if file != rig.file("basic") {
                let foreign = std::fs::read(format!("programs/{file}"))?;
                assert_has(
                    refusal(from_il(&context, &foreign)),
                    &format!("but the devices are {}'s", rig.backend),
                );
            }
        }
        Ok(())
    });
}

#[test]
fn subsets_are_built_in_turn() {
    on_each_backend(|rig| {
        let (first, second) = (rig.first(), rig.second());
        let mut program = rig.program_in(&rig.context, "basic")?;
        program.build_on(slice::from_ref(second))?;
        assert_eq!([program.state(first)?, program.state(second)?], [State::Il, State::Executable]);
        rig.expect_sizes(second, &program)?;
        assert_has(
            rig.refusal(&program.kernel("sizes")?, Geometry::new().threads([1]))?,
            "but the stream is on",
        );

        program.compile_on(slice::from_ref(first))?;
        assert_eq!(program.state(first)?, State::Object);
        program.link_on(slice::from_ref(first))?;
        rig.expect_sizes(first, &program)?;

        let mut narrow = rig.program("basic")?;
        assert_has(refusal(narrow.build_on(rig.context.devices())), "is not one of the program's devices");
        assert_eq!(refusal(narrow.build_on(&[])), "cannot build a program for no devices");
        assert_eq!(narrow.state(first)?, State::Il);
        Ok(())
    });
}

#[test]
fn a_wrong_transition_names_the_state_and_changes_nothing() {
    on_each_backend(|rig| {
        let device = rig.first();
        let says = |action, state, advice| {
            format!("cannot {action} a program that is {state} on {device}; {advice}")
        };
        let mut program = rig.program("basic")?;
        let advice = "it can be built or compiled";
        assert_eq!(refusal(program.link()), says("link", "IL", advice));
        assert_eq!(refusal(Program::from_objects(&[&program])), says("link with", "IL", advice));
        assert_eq!(refusal(program.kernel("sizes")), says("get a kernel of", "IL", advice));
        assert_eq!(refusal(program.kernel_names()), says("list the kernels of", "IL", advice));
        assert_eq!(refusal(program.native_binary(device)), says("give the binary of", "IL", advice));

        program.compile()?;
        assert_eq!(refusal(program.build()), says("build", "an object", "it can be linked"));
        assert_eq!(refusal(program.compile()), says("compile", "an object", "it can be linked"));
        assert_eq!(
            (program.state(device)?, program.status(device)?),
            (State::Object, BuildStatus::Succeeded)
        );

        program.link()?;
        let advice = "make another from the same code";
        assert_eq!(refusal(program.compile()), says("compile", "executable", advice));
        assert_eq!(refusal(Program::from_objects(&[&program])), says("link with", "executable", advice));
        let options = program.set_options(slice::from_ref(device), &BuildOptions::new());
        assert_eq!(refusal(options), says("set options on", "executable", advice));
        program.build()?;
        rig.expect_sizes(device, &program)
    });
}

#[test]
fn options_are_set_and_appended_for_each_device() {
    on_each_backend(|rig| {
        let (first, second) = (slice::from_ref(rig.first()), slice::from_ref(rig.second()));
        let mut program = rig.program_in(&rig.context, "basic")?;
        program.set_options(rig.context.devices(), &BuildOptions::new().optimization(3).raw("-a"))?;
        program.append_options(second, &BuildOptions::new().optimization(1).debug_info().raw("-b"))?;
        assert_eq!(program.options(rig.first())?, &BuildOptions::new().optimization(3).raw("-a"));
        assert_eq!(
            program.options(rig.second())?,
            &BuildOptions::new().optimization(1).debug_info().raw("-a -b")
        );
        let too_high = program.set_options(first, &BuildOptions::new().optimization(4));
        assert_eq!(refusal(too_high), "the optimization level is 0 to 3, not 4");

        let flags = match rig.backend {
            Backend::Cuda => "--maxrregcount=32",
            Backend::LevelZero => "-cl-mad-enable",
            _ => "",
        };
        program.set_options(first, &BuildOptions::new().optimization(0))?;
        program.set_options(second, &BuildOptions::new().raw(flags))?;
        program.build()?;
        assert_eq!(program.options(rig.second())?.raw, flags);
        rig.context.devices().iter().try_for_each(|device| rig.expect_sizes(device, &program))
    });
}

#[test]
fn a_failure_on_one_device_keeps_its_log_and_can_be_retried() {
    on_each_backend(|rig| {
        let (first, second) = (rig.first(), rig.second());
        let mut program = rig.program_in(&rig.context, "basic")?;
        // Intel's driver takes any flag, but has no register file of this size.
        let impossible = if rig.backend == Backend::Cuda {
            BuildOptions::new().raw("--no-such-flag")
        } else {
            BuildOptions::new().max_registers(7)
        };
        program.set_options(slice::from_ref(first), &impossible)?;
        let message = refusal(program.build());
        assert!(message.starts_with(&format!("the program did not build\n  {first}: ")), "{message}");
        assert_eq!((program.state(first)?, program.status(first)?), (State::Invalid, BuildStatus::Failed));
        assert_eq!(program.state(second)?, State::Executable);
        let log = program.log(first)?.clone();
        assert!(!log.errors.is_empty() && log.errors.lines().all(|line| message.contains(line)), "{log}");
        assert_eq!(program.log(first)?, &log);
        assert_has(refusal(program.native_binary(first)), "that is invalid on");

        program.set_options(slice::from_ref(first), &BuildOptions::new())?;
        program.build()?;
        assert_eq!(program.log(first)?.errors, "");
        rig.expect_sizes(first, &program)
    });
}

#[test]
fn a_kernel_outlives_its_program() {
    on_each_backend(|rig| {
        let kernel = rig.built("basic")?.kernel("sizes")?;
        let copy = kernel.clone();
        drop(kernel);
        rig.expect(rig.first(), &copy, Geometry::new().grid([2]).block([1]), &[10101_i32; 2])
    });
}

#[test]
fn a_compile_refuses_options_that_no_link_could_mend() {
    on_each_backend(|rig| {
        let (mut program, devices) = (rig.program("basic")?, slice::from_ref(rig.first()));
        let impossible = match rig.backend {
            Backend::Cuda => BuildOptions::new().raw("--maxrregcount=0"),
            _ => BuildOptions::new().max_registers(7),
        };
        program.set_options(devices, &impossible)?;
        assert_has(refusal(program.compile()), "the program did not compile");
        program.set_options(devices, &BuildOptions::new())?;
        program.compile()?;
        program.link()?;
        rig.expect_sizes(rig.first(), &program)
    });
}

#[test]
fn an_objects_own_options_win_over_a_links() {
    on_each_backend(|rig| {
        if rig.backend != Backend::LevelZero {
            return Ok(());
        }
        let (mut program, devices) = (rig.program("basic")?, slice::from_ref(rig.first()));
        program.set_options(devices, &BuildOptions::new().max_registers(128))?;
        program.compile()?;
        // The driver has no register file of this size, so it must not get that far.
        program.set_options(devices, &BuildOptions::new().max_registers(7))?;
        program.link()?;
        rig.expect_sizes(rig.first(), &program)
    });
}
