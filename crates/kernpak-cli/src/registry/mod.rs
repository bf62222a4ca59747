//! `kpk push` and `kpk pull`: a package as an OCI artifact. `docs/registries.md` gives its layout.

mod artifact;
mod client;
mod credentials;
mod pull;
mod push;
mod scratch;

use oci_client::Reference;

pub use self::pull::Pull;
pub use self::push::Push;

/// Where an artifact is.
#[derive(clap::Args)]
struct Remote {
    /// HOST/NAME or HOST:PORT/NAME, and then :TAG or, to pull, @sha256:DIGEST [default tag: latest]
    #[arg(value_name = "REF", value_parser = reference)]
    reference: Reference,
    /// Use HTTP in place of HTTPS. Any password is then sent in the clear
    #[arg(long)]
    plain_http: bool,
}

/// Other tools take a name with no host to be on one public registry, where a private package must not go
/// by mistake.
fn reference(text: &str) -> Result<Reference, String> {
    const FORM: &str = "as in registry.example/team/ops:1.0";
    if text.contains("://") {
        return Err(format!("a reference has no scheme, {FORM}; for HTTP, give --plain-http"));
    }
    if !text.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost") {
        return Err(format!("a reference starts with its registry's host, {FORM}"));
    }
    text.parse().map_err(|error| format!("{error}; wanted a lowercase name and a tag or a digest, {FORM}"))
}
