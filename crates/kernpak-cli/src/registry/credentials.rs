//! The credentials that `docker login` keeps.

use std::env;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError as Fault, DockerCredential};
use oci_client::secrets::RegistryAuth;

use crate::terminal;

/// Those for `host`. Any that cannot be had are only a warning, since a public repository needs none.
pub fn find(host: &str) -> RegistryAuth {
    let folder = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(env::home_dir()?.join(".docker"))) else {
        return RegistryAuth::Anonymous;
    };
    let path = folder.join("config.json");
    let found = match fs::read(&path) {
        Ok(config) => look_up(&kernpak_build::text::unmarked(&config), host),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(RegistryAuth::Anonymous),
        Err(error) => Err(error.to_string()),
    };
    found.unwrap_or_else(|problem| {
        terminal::warn(&[format!(
            "going on without credentials for {host} from {}: {problem}",
            path.display()
        )]);
        RegistryAuth::Anonymous
    })
}

/// The name that `docker login` keeps a host's credentials under.
fn server(host: &str) -> &str {
    if matches!(host, "docker.io" | "index.docker.io") { "https://index.docker.io/v1/" } else { host }
}

fn look_up(config: &[u8], host: &str) -> Result<RegistryAuth, String> {
    match docker_credential::get_credential_from_reader(config, server(host)) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(_)) => {
            Err("they are an identity token; log in with a password or an access token".into())
        }
        Err(Fault::NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        Err(Fault::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        // Its stdout is where a secret would be.
        Err(Fault::HelperFailure { helper, stderr, .. }) => {
            Err(format!("{helper} failed: {}", stderr.trim()))
        }
        Err(Fault::HelperCommunicationError) => Err("its credential helper does not start".into()),
        Err(Fault::ConfigReadError) => Err("it is malformed".into()),
        Err(fault) => Err(fault.to_string()),
    }
}
