//! Runs a test again in a process of its own, for what a whole process does or suffers.

use std::fmt;
use std::process::{Command, ExitStatus};

use crate::Outcome;

const ROLE: &str = "KERNPAK_TEST_ROLE";

/// The test runner names each thread after its test.
pub(crate) fn test_name() -> String {
    std::thread::current().name().unwrap_or_default().into()
}

/// The role that [`rerun`] gave this process, if that started it.
pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// How a child ended.
#[derive(Debug)]
pub struct Ended {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output, then its standard error.
    pub output: String,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the child ended with {}, after:\n{}", self.status, self.output)
    }
}

/// Runs the calling test in a child that has `role` and these variables.
pub fn rerun(role: &str, variables: &[(&str, &str)]) -> Outcome<Ended> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--exact", &test_name(), "--nocapture"]).env(ROLE, role).envs(variables.iter().copied());
    let child = command.output()?;
    let output = String::from_utf8_lossy(&[child.stdout, child.stderr].concat()).into_owned();
    let ended = Ended { status: child.status, output };
    assert!(ended.output.contains("running 1 test"), "the test did not run: {ended}");
    Ok(ended)
}
