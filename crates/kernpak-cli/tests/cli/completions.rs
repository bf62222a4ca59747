//! `kpk completions`.

use std::process::Command;

use crate::sandbox::Sandbox;

/// What bash offers for the last word of `line`, sorted.
fn offered(sandbox: &Sandbox, line: &str) -> Vec<String> {
    // `compopt` works only under a terminal's line editor.
    let script = r#"source kpk.bash; compopt() { :; }
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        [[ "$(complete -p kpk)" =~ -F\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" kpk "${@: -1}" "${@: -2:1}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    let mut bash = Command::new("bash");
    bash.args(["-c", script, "bash"]).args(line.split(' ')).current_dir(sandbox.path(""));
    let outcome = Sandbox::outcome(line, &mut bash).succeeds();
    assert_eq!(outcome.stderr, "");
    let mut words: Vec<_> =
        outcome.stdout.lines().filter(|word| !word.is_empty()).map(String::from).collect();
    words.sort();
    words
}

#[test]
fn bash_completes_commands_flags_values_and_files() {
    let sandbox = Sandbox::new();
    sandbox.write("kpk.bash", sandbox.kpk("completions bash").succeeds().stdout);
    sandbox.write("my ops.kpk", "");
    sandbox.write("more/ops.kpk", "");
    for (line, words) in [
        ("kpk in", &["init", "inspect"][..]),
        ("kpk cache cl", &["clear"]),
        ("kpk run ops.kpk saxpy --gr", &["--grid"]),
        ("kpk run ops.kpk saxpy --grid ", &[]),
        ("kpk micro shim --for", &["--for-provider"]),
        ("kpk completions z", &["zsh"]),
        ("kpk pack ops.toml -o m", &["more", "my ops.kpk"]),
    ] {
        assert_eq!(offered(&sandbox, line), words, "{line}");
    }
}

#[test]
fn other_shells_get_the_commands_and_what_their_values_are() {
    let sandbox = Sandbox::new();
    let script = |shell| sandbox.kpk(&format!("completions {shell}")).succeeds();
    script("zsh").prints("#compdef kpk").prints(":DIR:_files -/").prints(":OUT:_files'");
    script("fish").prints("complete -c kpk").prints("__fish_complete_directories");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        script(shell).prints("inspect").prints("all-variants");
    }
    sandbox.kpk("completions csh").fails(2, "bash, elvish, fish, powershell, zsh");
}
