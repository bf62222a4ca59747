//! `kpk bindgen`. `testing/bindings` compiles and runs what it writes.

use crate::sandbox::Sandbox;

#[test]
fn each_language_goes_to_stdout_or_a_file() {
    let sandbox = Sandbox::with_ops();
    sandbox.kpk("bindgen --help").succeeds().prints("Examples:\n  kpk bindgen");
    for (language, wrapper) in
        [("rust", "pub fn saxpy("), ("c", "*ops_launch_saxpy("), ("python", "def saxpy(")]
    {
        let printed = sandbox.kpk(&format!("bindgen ops.kpk --lang {language}")).succeeds().prints(wrapper);
        assert_eq!(
            sandbox.kpk(&format!("bindgen data/ops.toml --lang {language} -o out")).succeeds().stdout,
            ""
        );
        assert_eq!(sandbox.read("out"), printed.stdout.as_bytes());
    }
    sandbox.kpk("bindgen ops.kpk --lang c --prefix my-ops -o -").succeeds().prints("*my_ops_launch_saxpy(");
}

#[test]
fn mangled_kernels_go_by_their_demangled_names_and_are_unsafe() {
    let printed = Sandbox::new().kpk("bindgen samples/nvcc/kernels.sm_90.cubin --lang rust").succeeds();
    assert!(printed.stdout.contains("(\"_Z") && !printed.stdout.contains("fn z"), "{printed}");
    printed.prints("pub unsafe fn saxpy(");
}

#[test]
fn a_failure_changes_no_file() {
    let sandbox = Sandbox::with_ops();
    let package = sandbox.read("ops.kpk");
    sandbox.write("ops.h", "kept");
    sandbox.kpk("bindgen ops.kpk").fails(2, "--lang");
    sandbox.kpk("bindgen ops.kpk --lang go").fails(2, "rust, c, python");
    sandbox.kpk("bindgen ops.kpk --lang rust --prefix a").fails(2, "only for --lang c");
    sandbox.kpk("bindgen ops.kpk --lang c -o ./ops.kpk").fails(2, "is an input");
    sandbox.kpk("bindgen missing.kpk --lang c -o ops.h").fails(1, "missing.kpk");
    sandbox.kpk("bindgen ops.kpk --lang c -o no/folder.h").fails(1, "cannot write no/folder.h");
    assert_eq!((sandbox.read("ops.kpk"), sandbox.read("ops.h")), (package, b"kept".into()));
}
