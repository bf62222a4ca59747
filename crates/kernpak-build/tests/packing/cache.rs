//! What is compiled again, and what a build script is told to watch.

use crate::*;

fn packer(folder: &Folder) -> Packer {
    let mut packer = Packer::new();
    packer.cache(kernpak_build::Cache::at(folder.path("cache")));
    packer
}

/// Packs `k.toml` through the cache, checks it against packing without, and gives (compiled, reused).
#[track_caller]
fn work(folder: &Folder) -> (usize, usize) {
    let (mut cached, plain) = (packer(folder), folder.packer(&["k.toml"]));
    cached.compression(Compression::None).add(folder.path("k.toml")).unwrap();
    assert!(cached.to_bytes().unwrap() == plain.to_bytes().unwrap(), "the cache changed the package");
    assert_eq!(cached.warnings(), plain.warnings());
    (cached.compilations().compiled, cached.compilations().reused)
}

/// A folder for each compiler that has includes, with a source that takes `W` from `lib b/deep/w.h`.
fn projects() -> Vec<Folder> {
    let mut sources = vec![
        ("glslang", SHADER.replace("layout", "#include \"outer.h\"\nlayout")),
        ("slang", "#include \"outer.h\"\n[shader(\"compute\")] [numthreads(W, 1, 1)] void k() {}\n".into()),
    ];
    let cuda = "#include \"outer.h\"\n__global__ void k(int *x) { int idle; *x = W; }\n";
    sources.extend(cuda_compilers().into_iter().map(|compiler| (compiler, cuda.into())));
    let project = |(compiler, source): (&str, String)| {
        let folder = Folder::new();
        folder.write("src/k.txt", source).write("a/outer.h", "#include \"deep/w.h\"\n");
        folder.write("lib b/deep/w.h", "#define W 2\n");
        folder.manifest(&format!("file = 'src/k.txt'\ncompiler = '{compiler}'\ninclude = ['a', 'lib b']\n"));
        folder
    };
    sources.into_iter().map(project).collect()
}

#[test]
fn an_edited_or_shadowed_header_is_compiled_again_and_nothing_else_is() {
    for folder in projects() {
        assert_eq!(work(&folder), (1, 0));
        assert_eq!(work(folder.write("a/unused.h", "").write("lib b/deep/w.h", "#define W 2\n")), (0, 1));
        assert_eq!(work(folder.edit("lib b/deep/w.h", "2", "3")), (1, 0));
        assert_eq!(work(folder.write("a/deep/w.h", "#define W 4\n")), (1, 0));
        assert_eq!(work(folder.write("src/outer.h", "#define W 5\n")), (1, 0));
        assert_eq!(work(folder.edit("k.toml", "include =", "defines.X = 1\ninclude =")), (1, 0));
        assert_eq!(work(&folder), (0, 1));
    }
}

#[test]
fn cuda_headers_that_are_asked_for_or_named_by_a_macro_count() {
    for compiler in cuda_compilers() {
        let folder = Folder::new();
        let source = "#if __has_include(\"w.h\")\n#define W 2\n#else\n#define W 1\n#endif\n#line 9 \"made.py\"\n\
                      template <int N> __global__ void k(int *x) { *x = W; }\n";
        folder
            .write("k.cu", source)
            .manifest(&format!("file = 'k.cu'\ncompiler = '{compiler}'\nentry = 'k<1 + 1>'"));
        assert_eq!([work(&folder), work(&folder), work(folder.write("w.h", ""))], [(1, 0), (0, 1), (1, 0)]);
        work(folder.write("k.cu", format!("#define NAME \"w.h\"\n#include NAME\n{source}")));
        assert_eq!(work(folder.write("w.h", "#define x y\n")), (1, 0));
    }
}

#[test]
fn a_wider_matrix_compiles_only_its_new_builds() {
    let folder = Folder::stocked();
    assert_eq!(work(folder.manifest("file = 'total.wgsl'\nmatrix.W = [8, 16]\nspec.WIDTH = '{W}'")), (2, 0));
    assert_eq!(work(folder.edit("k.toml", "16", "32, 16")), (1, 2));
}

#[test]
fn a_damaged_entry_is_a_miss_and_a_cache_that_cannot_be_written_is_none() {
    let folder = Folder::stocked();
    work(folder.manifest("file = 'total.wgsl'"));
    let mut files =
        fs::read_dir(folder.path("cache/kernpak-store")).unwrap().map(|file| file.unwrap().path());
    let entry = files.find(|path| path.extension().is_some_and(|end| end == "entry")).unwrap();
    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() / 2], &[]] {
        fs::write(&entry, damaged).unwrap();
        assert_eq!([work(&folder), work(&folder)], [(1, 0), (0, 1)]);
    }
    fs::remove_dir_all(folder.path("cache")).unwrap();
    folder.write("cache", "a file in the folder's place");
    assert_eq!([work(&folder), work(&folder)], [(1, 0), (1, 0)]);
}

/// The files in `folder` that the directives name, and the other lines.
fn directives(folder: &Folder, names: &[&str]) -> (String, String) {
    let mut packer = packer(folder);
    _ = packer.add_all(names.iter().map(|name| folder.path(name)));
    let text = packer.cargo_directives().to_string();
    let paths = text.lines().filter_map(|line| line.strip_prefix("cargo::rerun-if-changed="));
    let paths = paths.map(|path| folder.relative(fs::canonicalize(path).unwrap().display()));
    let files: std::collections::BTreeSet<_> = paths.filter(|path| !path.starts_with('/')).collect();
    (join(files), join(text.lines().filter(|line| !line.contains("rerun-if-changed"))))
}

#[test]
fn cargo_is_told_of_every_header_on_a_miss_a_hit_and_a_failure() {
    for folder in projects() {
        let first = directives(&folder, &["k.toml"]);
        assert_eq!(first.0, "a/outer.h, k.toml, lib b/deep/w.h, src/k.txt");
        assert!(first.1.contains("cargo::rerun-if-env-changed=KERNPAK_"), "{}", first.1);
        let is_cuda = first.1.contains("cargo::rerun-if-env-changed=NVCC_APPEND_FLAGS");
        assert_eq!(first.1.contains("cargo::warning=k.txt(2): warning"), is_cuda, "{}", first.1);
        assert_eq!(directives(&folder, &["k.toml"]), first);
        assert_eq!(directives(folder.edit("lib b/deep/w.h", "2", "?"), &["k.toml"]).0, first.0);
    }
}

#[test]
fn cargo_is_told_of_images_folders_and_packages() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_80", "k", "")).write("more/a.ptx", ptx("sm_80", "a", ""));
    folder.write("old.kpk", folder.bytes(&["more"])).manifest("file = 'k.ptx'");
    let wanted = "k.ptx, k.toml, more, more/a.ptx, old.kpk";
    assert_eq!(directives(&folder, &["k.toml", "more", "old.kpk"]), (wanted.into(), String::new()));
}
