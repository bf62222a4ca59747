//! `kpk pack` and its cache.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::sandbox::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.comp",
        "#version 450\n#include \"w.h\"\nlayout(local_size_x = W * N) in;\nvoid main() {}\n",
    );
    sandbox.write("w.h", "#define W 2\n");
    sandbox.write("k.toml", "[kernel.k]\nfile = 'k.comp'\nmatrix.N = [1, 2]\ndefines.N = '{N}'\nparams = ['n: i32']\nargs = []\nwhen = 'n == {N}'");
    sandbox
}

fn install(sandbox: &Sandbox, script: &str) {
    sandbox.write("compiler", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(sandbox.path("compiler"), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Packs with these variables set, and gives the counts.
fn pack(sandbox: &Sandbox, input: &str, variables: &[(&str, &str)]) -> String {
    let mut command = sandbox.command(&format!("pack {input} -j 1 -o k.kpk"));
    let output = command.envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().split_once("; ").unwrap().1.trim().into()
}

#[test]
fn packing_says_what_it_reused_and_nothing_on_stderr() {
    let sandbox = sandbox();
    let pack = |flags, counts| {
        let outcome = sandbox.kpk(&format!("pack k.toml -o k.kpk {flags}")).succeeds().prints(counts);
        assert_eq!(outcome.stderr, "");
        sandbox.read("k.kpk")
    };
    let bytes = pack("--no-cache", "; 2 compiled, 0 reused");
    assert_eq!(fs::read_dir(sandbox.cache.path()).unwrap().count(), 0);
    assert_eq!(pack("-j 2", "; 2 compiled, 0 reused"), bytes);
    assert_eq!(sandbox.kpk("cache --json").json()["entries"], 2);
    assert_eq!(pack("", "; 0 compiled, 2 reused"), bytes);
    assert_eq!(pack("--no-cache", "; 2 compiled, 0 reused"), bytes);
    sandbox.kpk("pack k.toml -o k.kpk -j 0").fails(2, "wanted a whole number from 1 up");
}

#[test]
fn asking_a_compiler_its_version_leaves_no_file_behind() {
    let sandbox = sandbox();
    install(&sandbox, "[ \"$1\" = --version ] && touch version.txt\nexec glslangValidator \"$@\"");
    pack(&sandbox, "k.toml", &[("KERNPAK_GLSLANG", sandbox.path("compiler").to_str().unwrap())]);
    assert!(!sandbox.path("version.txt").exists());
}

#[test]
fn another_compiler_or_other_flags_in_the_environment_compile_again() {
    let sandbox = sandbox();
    let named = [("KERNPAK_GLSLANG", "./compiler")];
    for script in ["exec glslangValidator \"$@\"", "exec glslangValidator -g \"$@\""] {
        install(&sandbox, script);
        assert_eq!(pack(&sandbox, "k.toml", &named), "2 compiled, 0 reused");
        assert_eq!(pack(&sandbox, "k.toml", &named), "0 compiled, 2 reused");
    }
    sandbox.write("k.cu", "__global__ void k() {}\n");
    for (flags, counts) in [("-DA", "1 compiled"), ("-DB", "1 compiled"), ("-DA", "0 compiled")] {
        assert!(pack(&sandbox, "k.cu", &[("NVCC_APPEND_FLAGS", flags)]).starts_with(counts), "{flags}");
    }
}

#[test]
fn output_is_not_kept_if_a_header_is_edited_while_it_compiles() {
    let sandbox = sandbox();
    let edit = "if [ \"$1\" != --version ] && [ -e later.h ]; then mv later.h w.h; fi";
    install(&sandbox, &format!("glslangValidator \"$@\" || exit\n{edit}"));
    sandbox.write("later.h", "#define W 3\n");
    let named = [("KERNPAK_GLSLANG", "./compiler")];
    pack(&sandbox, "k.toml", &named);
    let stale = sandbox.read("k.kpk");
    assert_eq!(pack(&sandbox, "k.toml", &named), "2 compiled, 0 reused");
    assert_ne!(sandbox.read("k.kpk"), stale);
}
