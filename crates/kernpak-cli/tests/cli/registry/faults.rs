//! What goes over the wire, and what happens when that fails.

use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, thread};

use super::mock::{Fault, Mock};
use super::{BASIC, command, kpk, log_in, pinned};
use crate::sandbox::Sandbox;

/// With `ops.kpk` pushed, and `out/ops.kpk` to be replaced. The last is the reference.
fn pushed() -> (Sandbox, Mock, String) {
    let (sandbox, mock) = (Sandbox::with_ops(), Mock::start());
    let reference = format!("{}/ops:1", mock.host);
    kpk(&sandbox, &format!("push ops.kpk {reference}")).succeeds();
    sandbox.write("out/ops.kpk", "old");
    (sandbox, mock, reference)
}

#[track_caller]
fn assert_untouched(sandbox: &Sandbox) {
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 1);
    assert_eq!(sandbox.read("out/ops.kpk"), b"old");
}

#[test]
fn one_target_of_eight_takes_at_most_a_quarter_of_the_bytes() {
    if env::var_os("KERNPAK_NVRTC").is_none() {
        return super::say_skipped("KERNPAK_NVRTC");
    }
    let (sandbox, mock) = (Sandbox::new(), Mock::start());
    kpk(&sandbox, &format!("push data/matmul.toml {}/ops", mock.host)).succeeds().prints("pushed 9 layers");
    let pushed = mock.state().received;
    for target in ["p100", "p40", "v100", "t4", "a100", "a10", "l4", "h100"] {
        mock.state().served = 0;
        let line = format!("pull {}/ops --target {target} -o one.kpk", mock.host);
        kpk(&sandbox, &line).succeeds().prints("pulled 2 of 9 layers");
        let pulled = mock.state().served;
        eprintln!("{target}: pulled {pulled} of {pushed} bytes");
        assert!(pulled * 4 <= pushed, "{target} took {pulled} of {pushed} bytes");
        sandbox.kpk(&format!("check one.kpk --target {target}")).succeeds();
    }
}

#[test]
fn layers_that_the_registry_has_are_not_sent_again() {
    let (sandbox, mock, _) = pushed();
    mock.state().received = 0;
    kpk(&sandbox, &format!("push ops.kpk {}/ops:2", mock.host)).succeeds().prints("sent 0 bytes");
    let state = mock.state();
    assert_eq!((state.received, &state.stored["2"]), (state.stored["1"].len(), &state.stored["1"]));
}

#[test]
fn passing_faults_are_retried() {
    let (sandbox, mock) = (Sandbox::with_ops(), Mock::start());
    mock.fail("HEAD", "/blobs/", &[Fault::Status(502)]);
    mock.fail("PUT", "/blobs/", &[Fault::Spare, Fault::Cut, Fault::Status(500)]);
    mock.fail("PUT", "/manifests/", &[Fault::Status(503)]);
    mock.fail("GET", "/manifests/", &[Fault::Status(429), Fault::Corrupt]);
    mock.fail("GET", "/blobs/", &[Fault::Cut, Fault::Spare, Fault::Corrupt, Fault::Status(503)]);
    kpk(&sandbox, &format!("push ops.kpk {}/ops", mock.host)).succeeds();
    kpk(&sandbox, &format!("pull {}/ops -o back.kpk", mock.host)).succeeds();
    assert!(sandbox.read("back.kpk") == sandbox.read("ops.kpk") && !mock.has_faults_left());
}

#[test]
fn a_blob_that_stays_wrong_is_refused() {
    let (sandbox, mock, reference) = pushed();
    mock.fail("GET", "/blobs/", &[&[Fault::Spare][..], &[Fault::Corrupt; 5]].concat());
    let outcome = kpk(&sandbox, &format!("pull {reference} --target h100 -o out/ops.kpk"));
    outcome.fails(1, "fetching the code for sm_90 failed 5 times").notes("digest");
    assert_untouched(&sandbox);
}

#[test]
fn a_manifest_is_held_to_the_digest_that_was_asked_for() {
    let (sandbox, mock, reference) = pushed();
    let by_digest = pinned(kpk(&sandbox, &format!("pull {reference} -o back.kpk")));
    mock.state().stored.get_mut(by_digest.split_once('@').unwrap().1).unwrap().push(b' ');
    kpk(&sandbox, &format!("pull {by_digest} -o out/ops.kpk")).fails(1, "digest");
    assert_untouched(&sandbox);
}

#[test]
fn lasting_faults_fail_at_once_with_their_cause() {
    let (sandbox, mock, reference) = pushed();
    let pull = || kpk(&sandbox, &format!("pull {reference} -o out/ops.kpk"));
    mock.fail("GET", "/blobs/", &[Fault::Status(404)]);
    pull().fails(1, "fetching the records failed: ").notes("status 404");
    let manifest = String::from_utf8(mock.state().stored["1"].clone()).unwrap();
    for (old, new, cause) in [
        ("vnd.kernpak", "vnd.other", "its type is application/vnd.other.package.v1"),
        ("\"sm_90\"", "\"sm_91\"", "no layer of code for sm_90"),
        ("sha256:", "md5:", "digest is malformed"),
        ("{", "", "its manifest is malformed"),
    ] {
        mock.state().stored.insert("1".into(), manifest.replace(old, new).into());
        pull().fails(1, cause);
    }
    assert_untouched(&sandbox);
}

#[test]
fn a_pull_that_is_killed_leaves_nothing() {
    let (sandbox, mock, reference) = pushed();
    mock.fail("GET", "/blobs/", &[Fault::Spare, Fault::Spare, Fault::Stall]);
    let line = format!("pull {reference} --plain-http -o out/ops.kpk");
    let mut pull = command(&sandbox, &line).stdout(Stdio::null()).spawn().unwrap();
    while !mock.state().is_stalled {
        assert_eq!(pull.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(10));
    }
    pull.kill().and_then(|()| pull.wait()).unwrap();
    assert_untouched(&sandbox);
    kpk(&sandbox, &format!("pull {reference} -o out/ops.kpk")).succeeds();
    assert!(sandbox.read("out/ops.kpk") == sandbox.read("ops.kpk"));
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 1);
}

#[test]
fn a_password_is_exchanged_for_a_token() {
    let (sandbox, mock, reference) = pushed();
    mock.state().wants_token = true;
    let pull = || kpk(&sandbox, &format!("pull {reference} -o back.kpk"));
    sandbox.write("docker/config.json", "{");
    pull().fails(1, "wants credentials").notes("config.json: it is malformed");
    log_in(&sandbox, &mock.host, BASIC);
    mock.fail("GET", "/token", &[Fault::Status(503)]);
    pull().succeeds();
    kpk(&sandbox, &format!("push data/ramp.spv {reference}")).succeeds();
}
