//! The golden package, and packages with right hashes that no packer wrote.

use std::collections::BTreeSet;
use std::{env, fs};

use ciborium::Value;
use kernpak_golden::{Forged, V1, encode, record};

use crate::sandbox::Sandbox;

#[test]
fn the_golden_package_gives_its_stored_results() {
    let sandbox = Sandbox::hiding(&[]);
    sandbox.write("v1.kpk", V1);
    for backend in env::var("KERNPAK_TEST_BACKENDS").unwrap_or("vulkan".into()).split(',') {
        let report = sandbox.kpk(&format!("test v1.kpk --device {backend}")).succeeds();
        let passed =
            |name: &&str| report.stdout.lines().any(|line| line.starts_with(&format!("ok       {name}")));
        let (all, own) = (
            ["axpy", "matmul", "row_sums", "saxpy", "staged"],
            match backend {
                "cuda" => &["mlp", "blend"][..],
                "vulkan" => &["mlp"],
                _ => &["group_sum"],
            },
        );
        assert!(all.iter().chain(own).all(passed), "{report}");
    }
}

#[test]
fn the_golden_package_is_copied_and_extracted_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("v1.kpk", V1);
    sandbox.kpk("pack v1.kpk -o copy.kpk --fast").succeeds();
    sandbox.kpk("extract v1.kpk -o parts").succeeds();
    sandbox.kpk("pack parts/kernpak.toml -o again.kpk --fast").succeeds();
    assert!(sandbox.read("again.kpk") == sandbox.read("copy.kpk"));
    assert_eq!(sandbox.kpk("diff v1.kpk copy.kpk --json").json()["changes"], serde_json::json!([]));
}

fn replace(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::Text(text) if text == old => *text = new.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, old, new)),
        Value::Map(pairs) => {
            pairs.iter_mut().flat_map(|(key, value)| [key, value]).for_each(|item| replace(item, old, new))
        }
        _ => {}
    }
}

/// The golden package with a few of its kernels, and `new` wherever a name was `old`.
fn renamed(old: &str, new: &str) -> Vec<u8> {
    let mut forged = Forged::of(V1);
    let kept = ["linked", "saxpy", "staged", "group_sum", "assembly", "large", "joined"];
    forged.entries.retain_mut(|entry| {
        let Some(mut value) = record(entry) else { return true };
        replace(&mut value, old, new);
        let key = String::from_utf8(entry.0.clone()).unwrap();
        *entry = (
            key.strip_suffix(&format!("/{old}")).map_or(key.clone(), |kind| format!("{kind}/{new}")).into(),
            encode(&value),
        );
        key.split_once('/').is_none_or(|(_, name)| kept.contains(&name))
    });
    forged.entries.sort();
    let mut root = ciborium::from_reader(&forged.root[..]).unwrap();
    replace(&mut root, old, new);
    Forged { root: encode(&root), ..forged }.to_bytes()
}

/// The package, a kernel, an alias, a label, a library, a global, a function, a constant, a case, a microkernel
/// and its provider.
const NAMES: [&str; 11] = [
    "golden",
    "linked",
    "joined",
    "link_main",
    "math",
    "counter",
    "staged",
    "large",
    "an odd length",
    "assembly",
    "kernpak",
];

#[test]
fn no_name_leads_out_of_the_folder() {
    let sandbox = Sandbox::new();
    let outside = sandbox.path("a/escaped").display().to_string();
    for (old, new) in NAMES.iter().flat_map(|old| ["../escaped", &outside].map(|new| (old, new))) {
        let bytes = renamed(old, new);
        assert!(bytes != renamed("", ""), "nothing is called {old}");
        sandbox.write("forged.kpk", bytes);
        let extracted = sandbox.kpk("extract forged.kpk -o a/out");
        if extracted.status != Some(0) {
            extracted.fails(1, "forged.kpk is damaged");
            continue;
        }
        let list = |folder| {
            BTreeSet::from_iter(
                fs::read_dir(sandbox.path(folder)).unwrap().map(|entry| entry.unwrap().path()),
            )
        };
        assert_eq!(list("a"), [sandbox.path("a/out")].into(), "{old}");
        assert_eq!(list("a/out"), extracted.stdout.lines().map(|path| sandbox.path(path)).collect(), "{old}");
        fs::remove_dir_all(sandbox.path("a")).unwrap();
    }
}

/// The sandbox fails on any control character.
#[test]
fn no_name_puts_a_control_character_on_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("old.kpk", renamed("", ""));
    for old in NAMES {
        sandbox.write("new.kpk", renamed(old, "a\u{1b}[2J\r\u{9b}\u{7}\u{202e}b"));
        for line in [
            "inspect new.kpk",
            "inspect new.kpk --json",
            "verify new.kpk",
            "check new.kpk --target sm_90",
            "diff old.kpk new.kpk",
            "bindgen new.kpk --lang rust",
            "micro list new.kpk",
            "extract new.kpk -o out",
            "test new.kpk",
        ] {
            let outcome = sandbox.kpk(line);
            assert!(matches!(outcome.status, Some(0 | 1)), "{outcome}");
            assert!(!outcome.to_string().contains('\u{202e}'), "{outcome}");
        }
    }
}

#[test]
fn records_of_a_later_release_are_never_dropped_in_silence() {
    let (sandbox, mut forged) = (Sandbox::new(), Forged::of(&renamed("", "")));
    forged.entries.push(("weights/w".into(), vec![1]));
    sandbox.write("later.kpk", forged.to_bytes());
    let cause = "the records under `weights/` are those of a later kernpak, and would be lost";
    sandbox.kpk("pack later.kpk -o out.kpk").fails(1, cause);
    sandbox.kpk("prune later.kpk --target sm_90 -o out.kpk").fails(1, cause);
    sandbox.kpk("extract later.kpk -o out").succeeds();
    assert!(sandbox.read("out/kernpak.toml").starts_with(b"# Left out: the records under `weights/`"));
}

/// A kernel's record in which `key` is an array of `count` times `item`.
fn repeated(key: &str, item: &[u8], count: usize) -> Forged {
    let record =
        [&b"\xa2\x64name\x61k"[..], &encode(&key.into()), b"\x9f", &item.repeat(count), b"\xff"].concat();
    Forged::with([("kernel/k", record)])
}

#[test]
fn what_passes_a_limit_is_refused_within_a_gigabyte() {
    let sandbox = Sandbox::new();
    let claiming = |bytes| {
        let mut forged = Forged::of(&renamed("", ""));
        forged.groups[0].1 = Some(bytes);
        forged
    };
    let pages = (0..200).map(|index| (format!("kernel/{index:03}{}", "k".repeat(2 << 20)), Vec::new()));
    let sum = format!("max({}1)", "1,".repeat(25 << 20));
    for (forged, line, cause) in [
        (repeated("aliases", b"\x60", 70 << 20), "verify", "claims more than the 67108864 bytes allowed"),
        (repeated("aliases", b"\x60", 60 << 20), "verify", "it has more than the 8388608 items allowed"),
        (repeated("variants", b"\xa0", 4_000_000), "inspect", "it has more than the 8388608 items allowed"),
        (
            repeated("variants", b"\x81\x81\x81\x81\x61a", 2 << 20),
            "verify",
            "it has more than the 8388608 items allowed",
        ),
        (repeated("variants", b"\x81", 100_000), "verify", "it nests deeper than the 256 levels allowed"),
        (
            repeated("variants", b"\x9b\x7f\xff\xff\xff\xff\xff\xff\xff", 1),
            "verify",
            "malformed or cut short",
        ),
        (
            repeated("require", &encode(&sum.into()), 1),
            "verify",
            "it has more than the 8388608 items allowed",
        ),
        (Forged { leaf_entries: 1, ..Forged::with(pages) }, "inspect", "allowed"),
        (claiming(3 << 30), "verify", "claims more than the 2147483648 bytes allowed"),
        (claiming(3 << 29), "verify", "no memory for 1610612736 bytes"),
        (claiming(100), "verify", "does not decompress"),
    ] {
        sandbox.write("large.kpk", forged.to_bytes());
        let refused = sandbox.kpk_after("ulimit -v 1000000", &format!("{line} large.kpk")).fails(1, cause);
        assert!(refused.stderr.len() < 1000, "{}", &refused.stderr[..1000]);
    }
    sandbox.write("large.toml", format!("[kernel.k]\nargs = [{}]", "1,".repeat(3_000_000)));
    sandbox
        .kpk_after("ulimit -v 1000000", "inspect large.toml")
        .fails(1, "tokens, the limit for a manifest of its size");
}
