//! Which tool gets which code, with which options, and what comes back of its logs.

use kernpak::{BuildOptions, Cache, Context, Program, State};

use crate::*;

pub const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";
pub const PLAIN: &[u8] = include_bytes!("../ptx/kernels.ptx");
pub const MAIN: &[u8] = include_bytes!("../../../samples/nvcc/link_main.ptx");
pub const LIBRARY: &[u8] = include_bytes!("../../../samples/nvcc/link_lib.ptx");
const MAIN_CUBIN: &[u8] = include_bytes!("../../../samples/nvcc/link_main.cubin");
const LIBRARY_CUBIN: &[u8] = include_bytes!("../../../samples/nvcc/link_lib.cubin");
pub const FINISHED: &[u8] = include_bytes!("../../../samples/nvcc/kernels.sm_90.cubin");

/// Runs `test` with a driver that is installed in `folder`, and has its cache there too.
pub fn installed<T>(folder: &Path, config: Config, test: impl FnOnce(&Fake, &Context) -> T) -> T {
    with_fake(Fake::install(folder, config).unwrap(), |fake| {
        let cache = Cache::at(folder.join("cache"));
        let result = test(fake, &Context::new([open(fake, 0)]).unwrap().with_cache(cache));
        assert_eq!(fake.alive(), Alive::default());
        result
    })
}

fn uncached(config: Config, test: impl FnOnce(&Fake, &Context)) {
    installed(tempfile::tempdir().unwrap().path(), config, |fake, context| {
        test(fake, &context.clone().with_cache(Cache::disabled()));
    });
}

pub fn program(context: &Context, code: &[u8], options: &BuildOptions) -> Program {
    // SAFETY: the fake runs no code.
    let mut program =
        unsafe { Program::from_il(context, code).or_else(|_| Program::from_binaries(context, &[code])) }
            .unwrap();
    program.set_options(context.devices(), options).unwrap();
    program
}

pub fn built(context: &Context, code: &[u8], options: &BuildOptions) -> kernpak::Result<Program> {
    let mut program = program(context, code, options);
    program.build().map(|()| program)
}

pub fn linked(context: &Context, units: &[&[u8]], options: &BuildOptions) -> kernpak::Result<Program> {
    let mut objects: Vec<_> = units.iter().map(|unit| program(context, unit, &BuildOptions::new())).collect();
    for object in &mut objects {
        if object.state(&context.devices()[0])? == State::Il {
            object.compile()?;
        }
    }
    let mut all = Program::from_objects(&objects.iter().collect::<Vec<_>>())?;
    all.set_options(context.devices(), options)?;
    all.link().map(|()| all)
}

/// Each use of a tool since this was last asked, with its options.
pub fn tools(fake: &Fake) -> Vec<String> {
    let uses = fake.take_compilations().into_iter();
    uses.map(|used| [vec![used.tool], used.options].concat().join(" ")).collect()
}

#[track_caller]
pub fn assert_has(message: &str, part: &str) {
    assert!(message.contains(part), "expected\n  {part}\nin\n  {message}");
}

#[test]
fn lone_ptx_is_compiled_whole_for_the_device_with_the_suffix_that_it_needs() {
    for (target, device, wanted) in
        [("sm_75", 90, "sm_90"), ("sm_90a", 90, "sm_90a"), ("sm_100f", 103, "sm_103f")]
    {
        uncached(Config::new((13, 0), &[device]), |fake, context| {
            let ptx =
                format!(".version 8.8\n.target {target}\n.address_size 64\n.visible .entry k() {{ ret; }}");
            let program = built(context, ptx.as_bytes(), &BuildOptions::new()).unwrap();
            assert!(program.native_binary(&context.devices()[0]).unwrap().starts_with(b"\x7fELF"));
            assert_eq!(tools(fake), [format!("nvPTXCompiler --gpu-name={wanted}")]);
        });
    }
}

#[test]
fn without_that_compiler_the_loader_takes_ptx_and_the_linker_gives_its_binary() {
    on_sm_90(|fake, device, _| {
        let program = built(&Context::new([device.clone()]).unwrap(), PLAIN, &BuildOptions::new()).unwrap();
        assert_eq!(calls(fake), "cuModuleLoadDataEx");
        assert!(program.native_binary(device).unwrap().starts_with(b"\x7fELF"));
        assert_eq!(calls(fake), "cuLinkCreate cuLinkAddData cuLinkComplete cuLinkDestroy");
    });
}

#[test]
fn the_driver_says_why_ptx_is_too_new_for_it_or_its_device() {
    for (config, wanted) in [
        (Config::new((12, 0), &[90]), "UNSUPPORTED_PTX_VERSION"),
        (Config::new((13, 0), &[80]), "NO_BINARY_FOR_GPU"),
    ] {
        uncached(config, |_, context| {
            let ptx = b".version 8.8\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }";
            assert_has(&message(built(context, ptx, &BuildOptions::new())), wanted);
        });
    }
}

#[test]
fn constants_are_folded_before_the_compiler_sees_the_code() {
    uncached(Config::default(), |fake, context| {
        let ptx = format!(
            "{HEADER}.const .u32 kernpak_constant_1_TILE = 16;
            .entry k() {{ .reg .b32 %r<2>; ld.const.u32 %r1, [kernpak_constant_1_TILE]; ret; }}"
        );
        let mut program = program(context, ptx.as_bytes(), &BuildOptions::new());
        program.set_constant("TILE", 32_u32).unwrap();
        program.build().unwrap();
        assert_has(str::from_utf8(&fake.take_compilations()[0].inputs[0]).unwrap(), "mov.b32 %r1, 0x20;");
    });
}

#[test]
fn ptx_and_relocatable_cubins_link_in_any_mix() {
    uncached(Config::default(), |fake, context| {
        for units in
            [[MAIN, LIBRARY], [MAIN_CUBIN, LIBRARY], [LIBRARY_CUBIN, MAIN], [MAIN_CUBIN, LIBRARY_CUBIN]]
        {
            assert_eq!(
                linked(context, &units, &BuildOptions::new()).unwrap().kernel_names().unwrap(),
                ["apply"]
            );
            assert_eq!(fake.take_compilations().pop().unwrap().inputs, units);
        }
    });
}

#[test]
fn a_link_names_what_is_wrong_with_it() {
    uncached(Config::default(), |_, context| {
        let none = &BuildOptions::new();
        for lone in [MAIN, MAIN_CUBIN] {
            assert_has(&message(built(context, lone, none)), "Undefined reference to '_Z8activatef'");
        }
        assert_has(
            &message(linked(context, &[MAIN, LIBRARY, LIBRARY], none)),
            "Multiple definition of '_Z8activatef'",
        );
        assert_has(&message(linked(context, &[LIBRARY, FINISHED], none)), "input 2 is a finished cubin");
    });
}

#[test]
fn options_reach_each_tool_in_its_own_words() {
    uncached(Config::default(), |fake, context| {
        let options =
            BuildOptions::new().max_registers(64).optimization(2).debug_info().raw("--maxrregcount=32 -v");
        built(context, PLAIN, &options).unwrap();
        assert_eq!(tools(fake), ["nvPTXCompiler -maxrregcount=32 -O2 --verbose -lineinfo --gpu-name=sm_90"]);
        built(context, PLAIN, &BuildOptions::new().optimization(0).debug_info()).unwrap();
        assert_eq!(tools(fake), ["nvPTXCompiler -O0 -g --gpu-name=sm_90"]);

        let mut main = program(context, MAIN, &BuildOptions::new().max_registers(40));
        main.compile().unwrap();
        let mut all =
            Program::from_objects(&[&main, &program(context, LIBRARY_CUBIN, &BuildOptions::new())]).unwrap();
        all.set_options(context.devices(), &BuildOptions::new().raw("-maxrregcount=48")).unwrap();
        all.link().unwrap();
        assert_eq!(tools(fake), ["cuLink 0=40 input 0=40", "cuLink 0=48 input 0=40 input 0=48"]);
    });
}

#[test]
fn a_flag_that_is_unknown_or_malformed_is_named() {
    uncached(Config::default(), |fake, context| {
        for (flag, problem) in [
            ("-Dfoo=8", "is unknown; CUDA takes --maxrregcount=N"),
            ("--verbose=1", "is unknown"),
            ("--maxrregcount", "needs a number from 1 to 255"),
            ("--maxrregcount=99999999999", "needs a number from 1 to 255"),
            ("-O4", "needs a number from 0 to 3"),
        ] {
            for code in [PLAIN, FINISHED, LIBRARY_CUBIN] {
                let refusal = message(built(context, code, &BuildOptions::new().raw(flag)));
                assert_has(&refusal, &format!("the flag `{flag}` {problem}"));
            }
        }
        assert_eq!(tools(fake), [""; 0]);
    });
}

#[test]
fn both_logs_are_whole_and_apart_however_long() {
    uncached(Config::default(), |fake, context| {
        let (device, none) = (&context.devices()[0], &BuildOptions::new());
        let [info, errors] = ["info", "error"].map(|word| word.repeat(300_000));
        fake.inform(&info);
        for program in
            [built(context, PLAIN, none).unwrap(), linked(context, &[MAIN, LIBRARY], none).unwrap()]
        {
            let log = program.log(device).unwrap();
            assert!(log.info == info && log.errors.is_empty());
        }
        fake.refuse("sm_75 ptx", &errors);
        for step in [Program::compile, Program::build] {
            let mut program = program(context, PLAIN, none);
            assert!(message(step(&mut program)).contains(&errors));
            let log = program.log(device).unwrap();
            assert!(log.errors == errors && log.info.is_empty());
        }
    });
}

#[test]
fn any_call_of_a_link_can_fail_without_a_leak_and_be_retried() {
    uncached(Config::default(), |fake, context| {
        let objects = [MAIN_CUBIN, LIBRARY_CUBIN].map(|unit| program(context, unit, &BuildOptions::new()));
        for (call, nth) in
            [("cuLinkCreate", 1), ("cuLinkAddData", 2), ("cuLinkComplete", 1), ("cuModuleLoadDataEx", 1)]
        {
            let mut all = Program::from_objects(&objects.each_ref()).unwrap();
            fake.fail(call, nth, code::OUT_OF_MEMORY);
            assert_has(&message(all.link()), &format!("{call} failed with CUDA_ERROR_OUT_OF_MEMORY"));
            assert_eq!((fake.alive().links, fake.alive().modules), (0, 0));
            all.link().unwrap();
        }
    });
}

#[test]
fn building_and_asking_leave_a_capture_intact() {
    uncached(Config::default(), |fake, context| {
        let (device, none) = (&context.devices()[0], &BuildOptions::new());
        let stream = device.stream().unwrap();
        fake.begin_capture(handle_of(&stream), CaptureMode::Global);
        built(context, PLAIN, none).unwrap();
        let program = linked(context, &[MAIN, LIBRARY], none).unwrap();
        let kernel = program.kernel("apply").unwrap();
        kernel.info(device).unwrap();
        kernel.resident_groups(device, [32, 1, 1], 100_000).unwrap();
        assert_has(&message(program.global(device, "absent")), "no global `absent`");
        fake.destroy_graph(fake.end_capture(handle_of(&stream)).unwrap());
    });
}
