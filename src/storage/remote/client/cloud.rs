//! The clients of the object stores. object_store does the signing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::header::AUTHORIZATION;
use object_store::aws::{
    AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential,
};
use object_store::azure::{
    AzureAccessKey, AzureAuthorizer, AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::multipart::MultipartStore;
use object_store::{ObjectStore, RetryConfig};

use super::adapter::{Connector, credential_provider, from_store_error};
use super::bucket::{Bucket, Provider};
use super::credential_process::CredentialProcess;
use super::network::secret_header;
use crate::config::parse;
use crate::error::{Error, Result};
use crate::process::PerProcess;
use crate::storage::remote::{Credentials, Identity};

impl Bucket {
    /// Returns a client. Clients that use the environment's credentials are shared, with their tokens.
    pub fn connect(&self, identity: Option<&Identity>) -> Result<Arc<CloudClient>> {
        const MAX_CACHED: usize = 64;
        static CACHE: PerProcess<Mutex<HashMap<Bucket, Arc<CloudClient>>>> = PerProcess::new();
        let step = "use the store's variables and credential files";
        let build = || {
            self.build(identity).map(Arc::new).map_err(|error| from_store_error(error).during(step))
        };
        if identity.is_some() {
            return build();
        }
        let mut cache = CACHE.lock();
        if let Some(cloud) = cache.get(self) {
            return Ok(cloud.clone());
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        Ok(cache.entry(self.clone()).or_insert(build()?).clone())
    }

    fn build(&self, identity: Option<&Identity>) -> object_store::Result<CloudClient> {
        // Without a provider, a GCS upload asks the metadata service even if it is told not to sign.
        let anonymous = (!self.is_signed()).then(|| Identity::Fixed(Arc::default()));
        let of_process = match &self.store {
            Provider::S3 { process, .. } => process.clone().map(CredentialProcess::identity),
            _ => None,
        };
        let identity = anonymous.as_ref().or(identity).or(of_process.as_ref());
        // object_store's own retries know neither `Retry-After` nor the settings.
        let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        // The three builders have these methods in common, but no trait for them.
        macro_rules! configured {
            ($builder:ty, $convert:expr) => {{
                let mut builder = <$builder>::new();
                for (key, value) in self.variables.config() {
                    builder = builder.with_config(key, value);
                }
                if let Some(identity) = identity {
                    builder = builder.with_credentials(credential_provider(identity, $convert));
                }
                let builder = builder.with_http_connector(Connector).with_retry(no_retries);
                builder.with_skip_signature(!self.is_signed())
            }};
        }
        Ok(match &self.store {
            Provider::S3 { region, .. } => {
                let mut builder = configured!(AmazonS3Builder, for_s3);
                if let Some(service) = self.variables.0.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
                    builder = builder.with_metadata_endpoint(service.trim_end_matches('/'));
                }
                // With the whole root as its host, the bucket's name is not used.
                let builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, &self.root);
                let builder =
                    builder.with_bucket_name("unused").with_virtual_hosted_style_request(true);
                let pays = self.variables.0.get("AWS_REQUEST_PAYER").is_some_and(|value| {
                    value.eq_ignore_ascii_case("requester") || parse::switch(value) == Some(true)
                });
                CloudClient::S3(builder.with_region(region).build()?, region.clone(), pays)
            }
            Provider::Gcs { server, bucket } => {
                let builder = configured!(GoogleCloudStorageBuilder, for_google);
                CloudClient::Gcs(builder.with_base_url(server).with_bucket_name(bucket).build()?)
            }
            Provider::Azure { server, account, container } => {
                let builder = configured!(MicrosoftAzureBuilder, for_azure).with_account(account);
                let builder = builder.with_endpoint(server.clone()).with_container_name(container);
                CloudClient::Azure(builder.build()?, account.clone())
            }
        })
    }
}

fn for_s3(given: &Credentials) -> Result<AwsCredential> {
    let (key_id, secret_key) =
        given.key.clone().ok_or_else(|| Error::invalid("S3 needs a key, with its secret"))?;
    Ok(AwsCredential { key_id, secret_key, token: given.token.clone() })
}

fn for_google(given: &Credentials) -> Result<GcpCredential> {
    if given.key.is_some() && given.token.is_none() {
        return Err(Error::invalid("Google Cloud Storage needs a token"));
    }
    Ok(GcpCredential { bearer: given.token.clone().unwrap_or_default() })
}

fn for_azure(given: &Credentials) -> Result<AzureCredential> {
    let Some((_, secret)) = &given.key else {
        return Ok(AzureCredential::BearerToken(given.token.clone().unwrap_or_default()));
    };
    let key = AzureAccessKey::try_new(secret)
        .map_err(|_| Error::invalid("an account's key must be Base64"))?;
    Ok(AzureCredential::AccessKey(key))
}

/// An object_store client that can list, put, and upload in parts.
pub(crate) trait MultipartClient: ObjectStore + MultipartStore {}
impl<T: ObjectStore + MultipartStore> MultipartClient for T {}

/// An object_store client for one bucket, with what signing a request needs.
pub(crate) enum CloudClient {
    /// The client, the region, and whether the requester pays.
    S3(AmazonS3, String, bool),
    Gcs(GoogleCloudStorage),
    /// The client and the account's name.
    Azure(MicrosoftAzure, String),
}

impl CloudClient {
    /// Returns the client, for uploads and listings.
    pub fn client(&self) -> &dyn MultipartClient {
        match self {
            Self::S3(store, ..) => store,
            Self::Gcs(store) => store,
            Self::Azure(store, _) => store,
        }
    }

    /// Signs a request that this library has built, fetching credentials first if needed.
    pub async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let failed = |error| from_store_error(error).during("get credentials");
        match self {
            Self::S3(store, region, pays) => {
                let credential = store.credentials().get_credential().await.map_err(failed)?;
                let signer =
                    AwsAuthorizer::new(&credential, "s3", region).with_request_payer(*pays);
                signer.try_authorize(request, None).map_err(from_store_error)
            }
            Self::Gcs(store) => {
                let credential = store.credentials().get_credential().await.map_err(failed)?;
                if !credential.bearer.is_empty() {
                    let value = secret_header("Bearer", &credential.bearer)?;
                    request.headers_mut().insert(AUTHORIZATION, value);
                }
                Ok(())
            }
            Self::Azure(store, account) => {
                let credential = store.credentials().get_credential().await.map_err(failed)?;
                let signer = AzureAuthorizer::new(&credential, account);
                signer.try_authorize(request).map_err(from_store_error)
            }
        }
    }
}
