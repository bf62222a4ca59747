//! One repository of a registry, with retries and progress.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError as Oci;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use tokio::runtime::{Builder, Runtime};
use tokio_util::io::ReaderStream;

use super::artifact::{Blob, MANIFEST_TYPE};
use super::{Remote, credentials};
use crate::terminal::Progress;

/// The waits between attempts.
const PAUSES_MS: [u64; 4] = [200, 600, 1800, 5400];
/// An attempt that moves no bytes for this long has failed. A registry may hash a large blob before it answers.
const STALL: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const UPLOAD_PIECE_BYTES: usize = 256 << 10;
/// Kinds other than ours are accepted so that the error can say what is there, and not that nothing is.
const ACCEPTED: [&str; 4] = [
    MANIFEST_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

pub struct Repository {
    runtime: Runtime,
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
    plain_http: bool,
    /// The bytes that the present attempt has moved.
    moved: Arc<AtomicU64>,
}

/// Why an attempt failed.
enum Failure {
    Registry(Oci),
    /// The connection broke or stalled, or the bytes were wrong.
    Transfer(io::Error),
    Disk(io::Error),
}

impl From<Oci> for Failure {
    fn from(error: Oci) -> Self {
        Self::Registry(error)
    }
}

impl Failure {
    fn status(&self) -> Option<u16> {
        match self {
            Self::Registry(Oci::ServerError { code, .. }) => Some(*code),
            Self::Registry(Oci::UnauthorizedError { .. } | Oci::AuthenticationFailure(_)) => Some(401),
            Self::Registry(Oci::RequestError(error)) => error.status().map(|status| status.as_u16()),
            Self::Registry(Oci::RegistryError { envelope, .. }) => {
                use oci_client::errors::OciErrorCode::{Denied, Toomanyrequests};
                envelope.errors.iter().find_map(|error| match error.code {
                    Toomanyrequests => Some(429),
                    Denied => Some(403),
                    _ => None,
                })
            }
            _ => None,
        }
    }

    fn is_transient(&self) -> bool {
        match self.status() {
            Some(status) => matches!(status, 408 | 429 | 500 | 502..=504),
            None => {
                matches!(self, Self::Transfer(_) | Self::Registry(Oci::RequestError(_) | Oci::DigestError(_)))
            }
        }
    }
}

impl Repository {
    pub fn new(remote: &Remote) -> Result<Self> {
        let runtime =
            Builder::new_current_thread().enable_all().build().context("cannot start networking")?;
        let client = Client::try_from(ClientConfig {
            protocol: if remote.plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            // Every registry takes a blob in one request, and some take it in no other way.
            use_monolithic_push: true,
            connect_timeout: Some(CONNECT_TIMEOUT),
            user_agent: concat!("kpk/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        })?;
        let (reference, auth) = (remote.reference.clone(), credentials::find(remote.reference.registry()));
        runtime.block_on(client.store_auth_if_needed(reference.resolve_registry(), &auth));
        Ok(Self { runtime, client, reference, auth, plain_http: remote.plain_http, moved: Arc::default() })
    }

    /// Its bytes, checked against the digest in the reference and the one that the registry gives.
    pub fn manifest(&self, progress: &Progress) -> Result<Vec<u8>> {
        self.persist("fetching the manifest", 0, progress, async || {
            Ok(self.client.pull_manifest_raw(&self.reference, &self.auth, &ACCEPTED).await?.0.into())
        })
    }

    pub fn put_manifest(&self, bytes: &[u8], progress: &Progress) -> Result<()> {
        let kind = http::HeaderValue::from_static(MANIFEST_TYPE);
        self.persist("sending the manifest", 0, progress, async || {
            self.client.push_manifest_raw(&self.reference, bytes.to_vec(), kind.clone()).await?;
            Ok(())
        })
    }

    /// Fills `file` with the blob, checked against its digest and size.
    pub fn download(&self, blob: &Blob, mut file: &File, progress: &Progress) -> Result<()> {
        self.persist(&format!("fetching {}", blob.title()), blob.size, progress, async || {
            file.set_len(0).and_then(|()| file.rewind()).map_err(Failure::Disk)?;
            let mut pieces = self.client.pull_blob_stream(&self.reference, blob.digest.as_str()).await?;
            let mut size = 0;
            while size <= blob.size
                && let Some(piece) = pieces.try_next().await.map_err(Failure::Transfer)?
            {
                file.write_all(&piece).map_err(Failure::Disk)?;
                size += piece.len() as u64;
                self.moved.store(size, Ordering::Relaxed);
            }
            let wrong =
                || io::Error::other(format!("it does not have the {} bytes that it should", blob.size));
            if size == blob.size { Ok(()) } else { Err(Failure::Transfer(wrong())) }
        })
    }

    /// Sends `file` as the blob, unless the registry has it. Says whether it was sent.
    pub fn upload(&self, blob: &Blob, mut file: &File, progress: &Progress) -> Result<bool> {
        let mut is_sent = false;
        self.persist(&format!("sending {}", blob.title()), blob.size, progress, async || {
            match self.client.blob_exists(&self.reference, &blob.digest).await.map_err(Failure::from) {
                Ok(true) => return Ok(()),
                Err(failure) if failure.is_transient() => return Err(failure),
                // Some registries refuse to tell of a repository that does not exist yet.
                Ok(false) | Err(_) => {}
            }
            let source = file.rewind().and_then(|()| file.try_clone()).map_err(Failure::Disk)?;
            let moved = Arc::clone(&self.moved);
            let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(source), UPLOAD_PIECE_BYTES)
                .inspect_ok(move |piece| _ = moved.fetch_add(piece.len() as u64, Ordering::Relaxed))
                .map_err(Oci::from);
            is_sent = true;
            self.client.push_blob_stream(&self.reference, pieces, &blob.digest, Some(blob.size)).await?;
            Ok(())
        })?;
        Ok(is_sent)
    }

    /// Makes attempts until one succeeds, fails for good, or is the last.
    fn persist<T>(
        &self,
        activity: &str,
        size: u64,
        progress: &Progress,
        mut attempt: impl AsyncFnMut() -> Result<T, Failure>,
    ) -> Result<T> {
        let mut failures = 0;
        loop {
            progress.bytes(0, size);
            progress.set(if failures == 0 { activity.into() } else { format!("{activity} again") });
            let failure = match self.runtime.block_on(self.watch(attempt(), size, progress)) {
                Ok(result) => return Ok(result),
                Err(failure) => failure,
            };
            // The client hides a failure to get a token, which then looks like a refusal.
            let may_pass = failure.is_transient() || failures == 0 && failure.status() == Some(401);
            match PAUSES_MS.get(failures).filter(|_| may_pass) {
                Some(pause) => std::thread::sleep(Duration::from_millis(*pause)),
                None if may_pass => {
                    return Err(self
                        .explain(failure)
                        .context(format!("{activity} failed {} times", failures + 1)));
                }
                None => return Err(self.explain(failure).context(format!("{activity} failed"))),
            }
            failures += 1;
        }
    }

    /// Shows how far an attempt is, and ends it if it stalls.
    async fn watch<T>(
        &self,
        attempt: impl Future<Output = Result<T, Failure>>,
        size: u64,
        progress: &Progress,
    ) -> Result<T, Failure> {
        const TICK: Duration = Duration::from_millis(100);
        self.moved.store(0, Ordering::Relaxed);
        let (mut attempt, mut seen, mut idle) = (pin!(attempt), 0, Duration::ZERO);
        while idle < STALL {
            progress.bytes(seen, size);
            if let Ok(result) = tokio::time::timeout(TICK, &mut attempt).await {
                return result;
            }
            let moved = self.moved.load(Ordering::Relaxed);
            (seen, idle) = (moved, if moved == seen { idle + TICK } else { Duration::ZERO });
        }
        Err(Failure::Transfer(io::Error::other(format!("nothing moved for {} seconds", STALL.as_secs()))))
    }

    fn explain(&self, failure: Failure) -> anyhow::Error {
        let host = self.reference.registry();
        match (failure.status(), failure) {
            (Some(401 | 403), _) => match &self.auth {
                RegistryAuth::Basic(user, _) => {
                    anyhow!("{host} refuses the credentials of `{user}` for this")
                }
                _ => anyhow!("{host} wants credentials; give them with `docker login {host}`"),
            },
            (_, Failure::Registry(Oci::RegistryError { envelope, .. })) => {
                anyhow!(
                    "{host} says: {}",
                    crate::text::list(envelope.errors.iter().map(|error| &error.message))
                )
            }
            (_, Failure::Registry(Oci::ServerError { code, message, .. })) => {
                anyhow!("{host} answers with status {code}: {:.300}", message.trim())
            }
            (_, Failure::Registry(Oci::RequestError(error))) if error.is_connect() => {
                let cause = anyhow!(error).root_cause().to_string();
                let is_http = !self.plain_http && cause.contains("corrupt message");
                let hint = if is_http { "; if it speaks HTTP and not HTTPS, give --plain-http" } else { "" };
                anyhow!("cannot connect to {host}: {cause}{hint}")
            }
            // The address of an upload holds a token.
            (_, Failure::Registry(Oci::RequestError(error))) => error.without_url().into(),
            (_, Failure::Registry(error)) => anyhow!("{error}"),
            (_, Failure::Transfer(error)) => error.into(),
            (_, Failure::Disk(error)) => anyhow!(error).context("cannot use a temporary file"),
        }
    }
}
