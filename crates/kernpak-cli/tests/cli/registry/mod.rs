//! `push` and `pull`, with registries that the tests start on loopback.

mod faults;
mod mock;
mod real;

use std::io::{self, Write};
use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};

/// With the sandbox's own credentials, and no proxy.
fn command(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(line);
    command.env("DOCKER_CONFIG", sandbox.path("docker")).env("NO_PROXY", "*").env("no_proxy", "*");
    command
}

/// The test harness would hide what `eprintln!` says.
fn say_skipped(missing: &str) {
    _ = writeln!(io::stderr(), "skipped a registry test, since there is no {missing}");
}

/// Over HTTP.
fn kpk(sandbox: &Sandbox, line: &str) -> Outcome {
    Sandbox::outcome(line, command(sandbox, line).arg("--plain-http"))
}

/// `user:secret` in Base64.
const BASIC: &str = "dXNlcjpzZWNyZXQ=";

fn log_in(sandbox: &Sandbox, host: &str, basic: &str) {
    sandbox.write("docker/config.json", format!(r#"{{"auths": {{"{host}": {{"auth": "{basic}"}}}}}}"#));
}

/// The reference by digest that a push or a pull ends with.
fn pinned(outcome: Outcome) -> String {
    outcome.succeeds().stdout.lines().last().unwrap().into()
}

#[test]
fn a_malformed_reference_is_wrong_usage() {
    let sandbox = Sandbox::new();
    let by_digest = format!("push ops.kpk localhost:1/ops@sha256:{}", "0".repeat(64));
    // The folder is missing, so that none of these could get as far as a connection.
    for (line, cause) in [
        ("push gone/ops.kpk ops:1", "starts with its registry's host"),
        ("push gone/ops.kpk team/ops:1", "starts with its registry's host"),
        ("push gone/ops.kpk http://localhost:1/ops", "no scheme"),
        ("push gone/ops.kpk localhost:1/Ops", "lowercase"),
        (&by_digest, "push to a tag"),
    ] {
        kpk(&sandbox, line).fails(2, cause);
    }
}
