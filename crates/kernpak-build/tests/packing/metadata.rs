//! Limits and public names that a manifest adds to code.

use crate::extract::round_trip;
use crate::*;

fn stocked() -> Folder {
    let folder = Folder::stocked();
    folder
        .write("k.ptx", ptx("sm_80", "k", "").replace("{ ret", ".maxntid 512 { ret"))
        .write("other.ptx", ptx("sm_90", "k", ""));
    folder
}

#[test]
fn keys_and_tags_say_the_same() {
    let folder = stocked();
    let file = "file = ['k.ptx', 'other.ptx']\nthreads = [1024]";
    let keys = folder.kernel(&format!(
        "{file}\nrequired_block = [8, 4]\nmax_block = [64, 8, 2]\nmax_threads = 768\nglobals.count = '_Z1c'"
    ));
    let entries: Vec<_> = keys.variants[0]
        .code
        .iter()
        .map(|code| (code.entry.block, code.entry.max_block, code.entry.max_threads))
        .collect();
    assert_eq!(entries, [512, 768].map(|most| (Some([8, 4, 1]), Some([64, 8, 2]), Some(most))));
    assert_eq!(keys.variants[0].globals["count"], "_Z1c");
    let tags = format!(
        "{file}\n[kernel.k.metadata]\n'k@reqd_work_group_size' = [8, 4]\n'k@max_work_group_size' = [64, 8, 2]\n\
         'k@max_linear_work_group_size' = 768\n'count@global_id_mapping' = '_Z1c'"
    );
    assert_eq!(folder.kernel(&tags), keys);
    let kernel = folder.kernel(&format!("{tags}\n'k@reqd_sub_group_size' = 32"));
    assert_eq!(kernel.variants[0].code[1].entry.subgroup_size, Some(32));
    round_trip(&folder, &["k.toml"]);
}

#[test]
fn contradictions_point_at_their_key() {
    let folder = stocked();
    for (keys, wanted) in [
        ("required_block = 1024", "3:18: block has 1024 threads, but the code allows at most 512"),
        ("max_block = [0]", "3:13: a size is 0"),
        ("max_block = [1, 1, 1, 1]", "3:13: a size has one to three axes, not 4"),
        (
            "metadata.'k@reqd_sub_group_size' = [8]",
            "3:36: `k@reqd_sub_group_size` takes an integer, not a list",
        ),
        (
            "metadata.k = 8",
            "3:10: a key of `metadata` is `name@tag`, as in `\"saxpy@reqd_work_group_size\" = [64]`",
        ),
        (
            "block = [128]\nmax_threads = 64",
            "3:10: variant `k` of kernel `k`: block has 128 threads, but the code allows at most 64",
        ),
    ] {
        assert_eq!(folder.fault(&format!("file = 'k.ptx'\n{keys}")), wanted);
    }
}

#[test]
fn an_entry_that_applies_to_nothing_is_a_warning() {
    let folder = stocked();
    folder.manifest(
        "file = 'kernels.ptx'\nentry = 'saxpy'\n[kernel.k.metadata]\n'blur@reqd_sub_group_size' = 32\n\
         'saxpi@reqd_sub_group_size' = 32\n'saxpy@reqd_subgroup_size' = 32",
    );
    assert_eq!(
        folder.warnings(&["k.toml"]),
        [
            "k.toml:6:1: the code has no entry point `saxpi`, so this is passed over; did you mean `saxpy`?",
            "k.toml:7:1: `saxpy@reqd_subgroup_size` has no known tag, so it is passed over; did you mean `reqd_sub_group_size`?"
        ]
    );
}
