//! What only CUDA does with code: relocatable cubins, LTO-IR, the device runtime and raw modules.

use kernpak::cuda::{kernel_from_raw, program_from_raw, raw_function};
use kernpak::{BuildOptions, Cache, Context, Device, Geometry, Kernel, Ownership, Program, State};
use kernpak_conformance::cuda::{self, Current};
use kernpak_conformance::{Needs, Outcome, on_each_device, refusal, skip};

use crate::assert_contains;

macro_rules! samples {
    ($($name:ident = $file:literal;)*) => {$(const $name: &[u8] = include_bytes!(concat!("../../../samples/nvcc/", $file));)*};
}

samples! {
    MAIN = "link_main.ptx";
    LIBRARY = "link_lib.ptx";
    MAIN_CUBIN = "link_main.cubin";
    LIBRARY_CUBIN = "link_lib.cubin";
    MAIN_LTO = "link_main.lto.fatbin";
    LIBRARY_LTO = "link_lib.lto.fatbin";
}

/// `divide` calls a slow path, which costs registers if the code is relocatable. `print` prints nothing.
const PTX: &str = ".version 8.0
    .target sm_75
    .address_size 64
    .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
    .visible .global .f32 divisor = 2.0;
    .global .b8 empty[1];
    .visible .entry divide(.param .u64 x) .maxntid 128, 1, 1 {
        .reg .b64 %x; .reg .f32 %f<2>;
        ld.param.u64 %x, [x]; ld.f32 %f0, [%x]; ld.global.f32 %f1, [divisor];
        div.rn.f32 %f0, %f0, %f1; st.f32 [%x], %f0; ret;
    }
    .visible .entry print(.param .u64 x) {
        .reg .b64 %x; .reg .b32 %count; .param .b64 format; .param .b64 values; .param .b32 count;
        cvta.global.u64 %x, empty; st.param.b64 [format], %x; st.param.b64 [values], 0;
        call.uni (count), vprintf, (format, values);
        ld.param.b32 %count, [count]; ld.param.u64 %x, [x]; st.b32 [%x], %count; ret;
    }";

fn program(device: &Device, code: &[u8]) -> kernpak::Result<Program> {
    let context = Context::new([device.clone()])?.with_cache(Cache::disabled());
    // SAFETY: the code is this file's.
    unsafe { Program::from_il(&context, code).or_else(|_| Program::from_binaries(&context, &[code])) }
}

fn built(device: &Device, code: &[u8]) -> kernpak::Result<Program> {
    let mut program = program(device, code)?;
    program.build().map(|()| program)
}

fn linked(device: &Device, units: &[&[u8]], flags: &str) -> kernpak::Result<Program> {
    let object = |unit: &&[u8]| {
        let mut object = program(device, unit)?;
        if object.state(device)? == State::Il { object.compile() } else { Ok(()) }.map(|()| object)
    };
    let objects = units.iter().map(object).collect::<kernpak::Result<Vec<_>>>()?;
    let mut all = Program::from_objects(&objects.iter().collect::<Vec<_>>())?;
    all.set_options(std::slice::from_ref(device), &BuildOptions::new().raw(flags))?;
    all.link().map(|()| all)
}

/// What one thread of `kernel` makes of -10.
fn outcome(device: &Device, kernel: &Kernel) -> Outcome<f32> {
    let (x, stream, one) =
        (device.upload(&[-10.0_f32])?, device.stream()?, Geometry::new().grid([1]).block([1]));
    // SAFETY: with one thread, each kernel here touches one element.
    unsafe {
        match kernel.params().len() {
            1 => kernel.launch_unchecked(&stream, &one, (&x,)),
            _ => kernel.launch_unchecked(&stream, &one, (&x, 1)),
        }
    }?;
    Ok(x.read::<f32>()?[0])
}

/// Runs `body` where the samples, which nvcc 13 made, can be loaded.
fn with_samples(body: impl Fn(&Device) -> Outcome) {
    on_each_device(Needs::SM_90, |device| {
        if device.info().profile.driver.is_some_and(|driver| driver.major < 13) {
            skip(device, "its driver is older than CUDA 13");
            return Ok(());
        }
        body(device)
    });
}

#[test]
fn lone_ptx_gets_the_code_that_the_driver_would_load() {
    on_each_device(Needs::CUDA, |device| {
        let (_current, text) = (Current::of(device)?, std::ffi::CString::new(PTX)?);
        // SAFETY: the text ends in a NUL, and nothing else has the module.
        let theirs = unsafe {
            let module = cuda::created(|module| cuda::cuModuleLoadData(module, text.as_ptr().cast()));
            let mut theirs = program_from_raw(device, module, Ownership::Owned)?;
            theirs.describe(PTX.as_bytes())?;
            theirs
        };
        let ours = built(device, PTX.as_bytes())?;
        assert_eq!(ours.kernel("divide")?.info(device)?, theirs.kernel("divide")?.info(device)?);
        assert_eq!(outcome(device, &built(device, &ours.native_binary(device)?)?.kernel("divide")?)?, -5.0);
        Ok(())
    });
}

#[test]
fn the_device_runtime_and_globals_work_alone_and_in_a_link() {
    with_samples(|device| {
        for program in [built(device, PTX.as_bytes())?, linked(device, &[PTX.as_bytes(), LIBRARY], "")?] {
            assert_eq!(outcome(device, &program.kernel("print")?)?, 0.0);
            program.global(device, "divisor")?.write(0, &4.0_f32.to_le_bytes())?;
            assert_eq!(outcome(device, &program.kernel("divide")?)?, -2.5);
        }
        Ok(())
    });
}

#[test]
fn ptx_and_relocatable_cubins_link_in_any_mix() {
    with_samples(|device| {
        for units in
            [[MAIN, LIBRARY], [MAIN_CUBIN, LIBRARY], [LIBRARY_CUBIN, MAIN], [MAIN_CUBIN, LIBRARY_CUBIN]]
        {
            let program = linked(device, &units, "--verbose")?;
            assert_contains(&program.log(device)?.info, "registers");
            assert_eq!(outcome(device, &program.kernel("apply")?)?, -1.0);
        }
        assert_eq!(built(device, LIBRARY_CUBIN)?.kernel_names()?, [""; 0]);
        Ok(())
    });
}

#[test]
fn a_symbol_that_is_missing_or_defined_twice_is_named() {
    with_samples(|device| {
        for outcome in
            [built(device, MAIN), built(device, MAIN_CUBIN), linked(device, &[MAIN, LIBRARY, LIBRARY], "")]
        {
            assert_contains(&refusal(outcome), "_Z8activatef");
        }
        Ok(())
    });
}

#[test]
fn each_flag_is_taken_alone_and_in_a_link() {
    with_samples(|device| {
        for flags in ["--maxrregcount=24 -O0 --generate-line-info --verbose", "--device-debug"] {
            for units in [&[PTX.as_bytes()][..], &[PTX.as_bytes(), LIBRARY]] {
                assert_eq!(outcome(device, &linked(device, units, flags)?.kernel("divide")?)?, -5.0);
            }
        }
        Ok(())
    });
}

#[test]
fn every_error_of_a_long_log_is_found_by_compiling() {
    on_each_device(Needs::CUDA, |device| {
        let wrong: String = (0..1000).map(|index| format!("mov.b64 %x, absent_{index};\n")).collect();
        let mut program = program(device, PTX.replacen("ret;", &wrong, 1).as_bytes())?;
        for step in [Program::compile, Program::build] {
            assert_contains(&refusal(step(&mut program)), "absent_999");
            assert_contains(&program.log(device)?.errors, "absent_0");
        }
        Ok(())
    });
}

#[test]
fn lto_ir_is_linked_by_nvjitlink() {
    with_samples(|device| {
        for units in [[MAIN_LTO, LIBRARY_LTO], [MAIN_LTO, LIBRARY], [MAIN_CUBIN, LIBRARY_LTO]] {
            match linked(device, &units, "-ftz=1") {
                Err(error) if error.to_string().contains("LTO-IR needs nvJitLink") => {
                    skip(device, "it has no nvJitLink");
                    return Ok(());
                }
                program => assert_eq!(outcome(device, &program?.kernel("apply")?)?, -1.0),
            }
        }
        assert_contains(&refusal(built(device, MAIN_LTO)), "_Z8activatef");
        assert_contains(&refusal(linked(device, &[MAIN_LTO, LIBRARY_LTO], "-absent")), "-absent");
        Ok(())
    });
}

#[test]
fn a_wrapped_function_is_described_by_the_driver() {
    with_samples(|device| {
        let owner = built(device, PTX.as_bytes())?;
        // SAFETY: `owner` keeps the module loaded.
        let (kernel, guest) = unsafe {
            let module = kernpak::cuda::raw_module(&owner, device)?;
            let guest = program_from_raw(device, module, Ownership::Borrowed)?;
            (kernel_from_raw(device, raw_function(&owner.kernel("divide")?, device)?, None)?, guest)
        };
        assert_eq!(guest.kernel_names()?, ["divide", "print"]);
        assert_eq!((kernel.name(), kernel.info(device)?.max_threads), ("divide", 128));
        assert!(kernel.resident_groups(device, [128, 1, 1], 100_000)? > Some(0));
        assert_eq!(outcome(device, &kernel)?, -5.0);
        Ok(())
    });
}

#[test]
fn building_leaves_a_capture_intact() {
    on_each_device(Needs::CUDA.alone(), |device| {
        let (_current, stream) = (Current::of(device)?, device.stream()?);
        let (raw, empty) =
            (kernpak::cuda::raw_stream(&stream)?, PTX.split(".extern").next().unwrap_or_default());
        let library = format!("{empty}.visible .func nothing() {{ ret; }}");
        // SAFETY: the stream is alive.
        unsafe { cuda::cuStreamBeginCapture_v2(raw, 0) };
        let used = [&[PTX.as_bytes()][..], &[PTX.as_bytes(), library.as_bytes()]].map(|units| {
            let program = linked(device, units, "")?;
            program.global(device, "divisor")?;
            program.kernel("divide")?.resident_groups(device, [32, 1, 1], 60_000)
        });
        // SAFETY: as above. Ending a capture that was broken fails.
        unsafe { cuda::cuGraphDestroy(cuda::created(|graph| cuda::cuStreamEndCapture(raw, graph))) };
        used.into_iter().try_for_each(|groups| Ok(groups.map(|_| ())?))
    });
}
