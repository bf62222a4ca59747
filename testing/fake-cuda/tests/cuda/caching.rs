//! What the cache spares the driver, and what makes it start afresh.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use kernpak::{BuildOptions, Context};

use crate::linking::{FINISHED, LIBRARY, MAIN, PLAIN, assert_has, built, installed, linked, tools};
use crate::*;

const LTO: [&[u8]; 2] = [
    include_bytes!("../../../samples/nvcc/link_main.lto.fatbin"),
    include_bytes!("../../../samples/nvcc/link_lib.lto.fatbin"),
];

/// How many times a build and a link, with two checks, use a tool.
fn work(fake: &Fake, context: &Context, options: &BuildOptions) -> usize {
    built(context, PLAIN, options).unwrap().kernel("one").unwrap().preload().unwrap();
    linked(context, &[MAIN, LIBRARY], options).unwrap().kernel("apply").unwrap().preload().unwrap();
    tools(fake).len()
}

fn work_in(folder: &Path, config: Config) -> usize {
    installed(folder, config, |fake, context| work(fake, context, &BuildOptions::new()))
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn age(file: &Path) {
    fs::File::open(file).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1)).unwrap();
}

#[test]
fn a_second_context_compiles_nothing_and_has_the_same_log() {
    let folder = tempfile::tempdir().unwrap();
    for uses in [4, 0] {
        installed(folder.path(), Config::default(), |fake, context| {
            fake.inform(if uses > 0 { "24 registers" } else { "" });
            assert_eq!(work(fake, context, &BuildOptions::new()), uses);
            let program = built(context, PLAIN, &BuildOptions::new()).unwrap();
            assert_eq!(program.log(&context.devices()[0]).unwrap().info, "24 registers");
        });
    }
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(work_in(folder.path(), Config::default()), 4);
    for file in files(&folder.path().join("cache")) {
        let mut bytes = fs::read(&file).unwrap();
        bytes.last_mut().into_iter().for_each(|byte| *byte ^= 1);
        fs::write(file, bytes).unwrap();
    }
    assert_eq!([(); 2].map(|()| work_in(folder.path(), Config::default())), [4, 0]);
}

#[test]
fn the_device_the_drivers_version_and_build_and_the_options_are_each_in_the_key() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for config in [Config::default(), Config::new((13, 0), &[100]), Config::new((13, 1), &[90])] {
        assert_eq!([(); 2].map(|()| work_in(folder, config.clone())), [4, 0], "{config:?}");
    }
    age(&folder.join("libcuda.so.1"));
    assert_eq!(work_in(folder, Config::default()), 4);
    installed(folder, Config::default(), |fake, context| {
        assert_eq!(work(fake, context, &BuildOptions::new().max_registers(32)), 2);
    });
}

#[test]
fn neither_a_finished_cubin_nor_what_only_the_loader_compiled_is_stored() {
    let folder = tempfile::tempdir().unwrap();
    installed(folder.path(), Config::default(), |fake, context| {
        built(context, FINISHED, &BuildOptions::new()).unwrap();
        fake.fail("nvPTXCompilerCompile", 1, code::UNKNOWN);
        built(context, PLAIN, &BuildOptions::new()).unwrap();
        assert_eq!(tools(fake), ["nvPTXCompiler"]);
    });
    assert_eq!(files(&folder.path().join("cache")), Vec::<PathBuf>::new());
}

/// The answer of a new process of this test, with that driver and those variables.
fn in_child(folder: &Path, variables: &[(&str, &Path)]) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let child = command.env("KERNPAK_TEST_DRIVER", folder).envs(variables.iter().copied()).output().unwrap();
    assert!(child.status.success(), "{child:?}");
    fs::read_to_string(folder.join("answer")).unwrap()
}

/// Runs `body` if this process is such a child.
fn is_child(body: impl FnOnce(&Fake, &Context) -> String) -> bool {
    let folder = std::env::var_os("KERNPAK_TEST_DRIVER").map(PathBuf::from);
    folder
        .map(|folder| fs::write(folder.join("answer"), installed(&folder, Config::default(), body)).unwrap())
        .is_some()
}

#[test]
fn a_second_process_compiles_nothing_unless_a_jit_variable_differs() {
    if is_child(|fake, context| work(fake, context, &BuildOptions::new()).to_string()) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    assert_eq!([(); 2].map(|()| in_child(folder.path(), &[])), ["4", "0"]);
    // The lone PTX then goes straight to the loader.
    assert_eq!(in_child(folder.path(), &[("CUDA_FORCE_PTX_JIT", Path::new("1"))]), "3");
}

#[test]
fn nvjitlink_links_lto_ir_once_for_each_of_its_builds() {
    if is_child(|fake, context| {
        match linked(context, &LTO, &BuildOptions::new().max_registers(32).raw("-ftz=1")) {
            Ok(_) => tools(fake).join(", "),
            Err(error) => error.to_string(),
        }
    }) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (folder, driver) = (folder.path(), &folder.path().join("libcuda.so.1"));
    let with = |library: &Path| in_child(folder, &[("KERNPAK_NVJITLINK", library)]);
    let linking = "nvJitLink -maxrregcount=32 -ftz=1 -lto -arch=sm_90";
    assert_eq!([with(driver), with(driver)], [linking, ""]);
    assert_has(&with(Path::new("/absent/lib.so")), "KERNPAK_NVJITLINK is /absent/lib.so, which is not there");

    // Another file is another build, whose links are not in the cache.
    let other = &folder.join("libnvJitLink.so.13");
    fs::write(other, "not a library").unwrap();
    assert_has(&with(other), "libnvJitLink.so.13: ");
    fs::remove_file(other).unwrap();
    fs::hard_link(driver, other).unwrap();
    let on_path = || in_child(folder, &[("KERNPAK_NVJITLINK", Path::new("")), ("LD_LIBRARY_PATH", folder)]);
    assert_eq!([on_path(), on_path()], [linking, ""]);
}
