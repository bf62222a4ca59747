//! How compilers are found and called. Real ones are run in `tests/packing/sources.rs`.

use super::*;

const TOOLKIT: &str = "tests/toolkit";
const NVCC: &str = "tests/toolkit/bin/nvcc";

/// The output and the log, or the error.
fn compile(variables: &[(&str, &str)], file: &str, goal: Option<&str>) -> String {
    let environment =
        Environment(variables.iter().map(|(name, value)| (name.into(), value.into())).collect());
    let compilers = Compilers { environment, ..Compilers::default() };
    let path = Path::new("tests/sources").join(file);
    let goal = goal.map(|goal| goal.parse().unwrap());
    let job = Job { goal, ..Job::new(&path, Language::of(&path).unwrap()) };
    match compilers.find(&job).and_then(|driver| driver.compile(&job)) {
        Ok(Output { image, log, .. }) => format!("{} / {log}", String::from_utf8(image).unwrap()),
        Err(error) => error.to_string(),
    }
}

#[test]
fn nvcc_is_found_in_each_usual_place_and_sees_no_full_path() {
    let places = [
        ("PATH", "tests/toolkit/bin"),
        ("CUDA_HOME", TOOLKIT),
        ("CUDA_PATH", TOOLKIT),
        ("KERNPAK_NVCC", NVCC),
    ];
    for place in places {
        assert_eq!(
            compile(&[place], "saxpy4.cu", Some("sm90")),
            "sources: -cubin -arch=sm_90 -Xcicc=--orig_src_path_name=source.cu -I. -x cu saxpy4.cu / a warning"
        );
    }
}

#[test]
fn the_default_is_ptx_for_the_oldest_architecture_that_nvcc_has() {
    assert_eq!(
        compile(&[("CUDA_HOME", TOOLKIT)], "-k.cu", None),
        "sources: -ptx -arch=compute_80 -Xcicc=--orig_src_path_name=source.cu -I. -x cu ./-k.cu / a warning"
    );
}

#[test]
fn a_failure_shows_what_the_compiler_said() {
    let failure = |goal| compile(&[("CUDA_HOME", TOOLKIT)], "k.cu", Some(goal));
    let intro = "nvcc could not compile tests/sources/k.cu:";
    assert_eq!(failure("sm_52"), format!("{intro}\nnvcc fatal   : Unsupported gpu architecture 'sm_52'"));
    assert_eq!(failure("sm_90a"), format!("{intro}\nit wrote no code and no message (exit status: 3)"));
}

#[test]
fn a_named_compiler_wins_even_when_it_is_missing() {
    assert_eq!(
        compile(&[("CUDA_HOME", TOOLKIT), ("KERNPAK_NVCC", "none/nvcc")], "k.cu", None),
        "cannot compile tests/sources/k.cu: KERNPAK_NVCC is none/nvcc, which is not a program"
    );
    // The rest is the system's own wording.
    let error = compile(&[("CUDA_HOME", TOOLKIT), ("KERNPAK_NVRTC", "none/lib.so")], "k.cu", None);
    let wanted = "k.cu: KERNPAK_NVRTC is none/lib.so, which does not load as NVRTC: none/lib.so: ";
    assert!(error.contains(wanted), "{error}");
}

#[test]
fn a_missing_compiler_is_named_with_how_to_get_it() {
    assert_eq!(
        compile(&[], "saxpy.comp", None),
        "cannot compile tests/sources/saxpy.comp: glslang is not on PATH; install it (`apt install \
         glslang-tools`, or the Vulkan SDK), or name it in KERNPAK_GLSLANG"
    );
    assert_eq!(
        compile(&[], "pair.slang", None),
        "cannot compile tests/sources/pair.slang: slangc is not on PATH; it comes with Slang's releases, \
         the Vulkan SDK and the Python package `slangtorch`, and KERNPAK_SLANGC can name it"
    );
}

#[test]
fn opencl_says_which_tool_is_missing() {
    let missing = |goal| compile(&[], "k.cl", goal).replace("cannot compile tests/sources/k.cl: ", "");
    assert!(missing(None).starts_with("found neither clang with llvm-spirv nor ocloc; install one ("));
    assert!(
        missing(Some("dg2")).starts_with("ocloc, which Intel's targets need, is not on PATH; install it (")
    );
}
