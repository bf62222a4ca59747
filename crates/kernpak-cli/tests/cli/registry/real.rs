//! Against `docker-registry` and `skopeo`, which `scripts/test` provides.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, thread};

use super::{BASIC, command, kpk, log_in, pinned};
use crate::fleet::with_all;
use crate::sandbox::Sandbox;

/// The password is `secret`.
const HTPASSWD: &str = "user:$2b$04$jZu4wD.JIQcLORmRQsr6bOBSUDfWjSeDqIe1sUy5ZXqWmDAh3VcKK";

struct Registry {
    server: Child,
    host: String,
}

fn has(programs: &[&str]) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let missing = programs.iter().find(|name| !env::split_paths(&path).any(|own| own.join(name).is_file()));
    missing.inspect(|name| super::say_skipped(name)).is_none()
}

impl Registry {
    /// `http` is more keys for that table of its configuration, and `rest` more tables.
    fn start(sandbox: &Sandbox, http: &str, rest: &str) -> Self {
        let storage = "storage: { filesystem: { rootdirectory: storage } }";
        sandbox.write(
            "registry.yml",
            format!("version: 0.1\n{storage}\nhttp: {{ addr: '127.0.0.1:0', {http} }}\n{rest}"),
        );
        let log = File::create(sandbox.path("registry.log")).unwrap();
        let mut server = Command::new("docker-registry");
        server.args(["serve", "registry.yml"]).current_dir(sandbox.path(""));
        let server = server.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut registry = Self { server, host: String::new() };
        loop {
            let log = String::from_utf8(sandbox.read("registry.log")).unwrap();
            if let Some((host, _)) =
                log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(['"', ',']))
            {
                registry.host = host.into();
                return registry;
            }
            assert_eq!(registry.server.try_wait().unwrap(), None, "{log}");
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

fn run(sandbox: &Sandbox, program: &str, line: &str) {
    let mut command = Command::new(program);
    command.args(line.split(' ')).current_dir(sandbox.path("")).env("NO_PROXY", "*");
    command.env("HOME", sandbox.path("")).env("REGISTRY_AUTH_FILE", sandbox.path("no-auth.json"));
    let output = command.env("DOCKER_CONFIG", sandbox.path("docker")).output().unwrap();
    assert!(output.status.success(), "{program} {line}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_pull_gives_the_package_or_what_prune_would() {
    if !has(&["docker-registry"]) {
        return;
    }
    let sandbox = with_all();
    let registry = Registry::start(&sandbox, "", "");
    let tagged = format!("{}/team/ops:1.0", registry.host);
    let by_digest = pinned(kpk(&sandbox, &format!("push all.kpk {tagged}")).prints("pushed 6 layers"));
    for (devices, layers) in [("--target h100", 2), ("--this-machine", 2), ("--target t4,l4,vulkan", 4)] {
        let pulled = kpk(&sandbox, &format!("pull {tagged} {devices} -o pulled.kpk"));
        assert_eq!(pinned(pulled.prints(&format!("pulled {layers} of 6 layers"))), by_digest);
        sandbox.kpk(&format!("prune all.kpk {devices} -o pruned.kpk")).succeeds();
        assert!(sandbox.read("pulled.kpk") == sandbox.read("pruned.kpk"), "{devices}");
    }
    sandbox.kpk("test pulled.kpk").succeeds();

    // The tag moves, and the digest does not.
    kpk(&sandbox, &format!("push ops.kpk {tagged}")).succeeds();
    for (reference, original) in [(&by_digest, "all.kpk"), (&tagged, "ops.kpk")] {
        kpk(&sandbox, &format!("pull {reference} -o pulled.kpk")).succeeds();
        assert!(sandbox.read("pulled.kpk") == sandbox.read(original), "{reference}");
    }
    kpk(&sandbox, &format!("pull {tagged}.1 -o no.kpk")).fails(1, "manifest unknown");
    kpk(&sandbox, &format!("pull {tagged} --target dg2 -o no.kpk")).fails(1, "no code runs on `dg2`");
    let line = format!("pull {tagged} -o no.kpk");
    Sandbox::outcome(&line, &mut command(&sandbox, &line)).fails(1, "give --plain-http");
}

#[test]
fn a_password_comes_from_dockers_configuration_or_its_helper() {
    if !has(&["docker-registry"]) {
        return;
    }
    let sandbox = Sandbox::with_ops();
    sandbox.write("htpasswd", HTPASSWD);
    let registry = Registry::start(&sandbox, "", "auth: { htpasswd: { realm: test, path: htpasswd } }");
    let host = &registry.host;
    let (push, pull) = (format!("push ops.kpk {host}/ops"), format!("pull {host}/ops -o back.kpk"));
    kpk(&sandbox, &push).fails(1, &format!("docker login {host}"));
    log_in(&sandbox, host, "dXNlcjp3cm9uZw==");
    assert!(!kpk(&sandbox, &pull).fails(1, "refuses the credentials of `user`").stderr.contains("wrong"));
    log_in(&sandbox, host, BASIC);
    kpk(&sandbox, &push).succeeds();

    let helper = "#!/bin/sh\nread -r host\necho '{\"Username\": \"user\", \"Secret\": \"secret\"}'\n";
    sandbox.write("bin/docker-credential-test", helper);
    fs::set_permissions(sandbox.path("bin/docker-credential-test"), PermissionsExt::from_mode(0o755))
        .unwrap();
    for config in [format!(r#"{{"credHelpers": {{"{host}": "test"}}}}"#), r#"{"credsStore": "test"}"#.into()]
    {
        sandbox.write("docker/config.json", config);
        kpk(&sandbox, &pull).fails(1, "its credential helper does not start");
        Sandbox::outcome(
            &pull,
            command(&sandbox, &pull).arg("--plain-http").env("PATH", sandbox.path("bin")),
        )
        .succeeds();
    }
    assert!(sandbox.read("back.kpk") == sandbox.read("ops.kpk"));
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    if !has(&["docker-registry", "openssl"]) {
        return;
    }
    let sandbox = Sandbox::with_ops();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem";
    let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(&sandbox, "openssl", &format!("req -x509 {key} -subj /CN=test {extensions} -out cert.pem"));
    let registry = Registry::start(&sandbox, "tls: { certificate: cert.pem, key: key.pem }", "");
    let push = format!("push ops.kpk {}/ops", registry.host);
    Sandbox::outcome(&push, &mut command(&sandbox, &push)).fails(1, "certificate");
    for line in [push, format!("pull {}/ops -o back.kpk", registry.host)] {
        Sandbox::outcome(&line, command(&sandbox, &line).env("SSL_CERT_FILE", sandbox.path("cert.pem")))
            .succeeds();
    }
    assert!(sandbox.read("back.kpk") == sandbox.read("ops.kpk"));
}

#[test]
fn skopeo_copies_an_artifact_through_a_folder_with_its_digest() {
    if !has(&["docker-registry", "skopeo"]) {
        return;
    }
    let sandbox = Sandbox::with_ops();
    let registry = Registry::start(&sandbox, "", "");
    let host = &registry.host;
    let by_digest = pinned(kpk(&sandbox, &format!("push ops.kpk {host}/ops:1")));
    run(&sandbox, "skopeo", &format!("copy --src-tls-verify=false docker://{host}/ops:1 oci:layout:1"));
    run(&sandbox, "skopeo", &format!("copy --dest-tls-verify=false oci:layout:1 docker://{host}/mirror:1"));
    kpk(&sandbox, &format!("pull {} -o back.kpk", by_digest.replace("/ops@", "/mirror@"))).succeeds();
    assert!(sandbox.read("back.kpk") == sandbox.read("ops.kpk"));
}
