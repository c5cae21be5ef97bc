//! The object stores: where a bucket is, and which credentials sign for it. object_store does the signing.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use http::header::AUTHORIZATION;
use object_store::aws::{
    AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential,
};
use object_store::azure::{
    AzureAccessKey, AzureAuthorizer, AzureConfigKey, AzureCredential, MicrosoftAzure,
    MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::multipart::MultipartStore;
use object_store::{ObjectStore, RetryConfig};

use super::adapter::{Connector, credential_provider, from_store_error};
use super::address::ParsedUrl::{self, InBucket, Web};
use super::address::{key_in, plain_name, region_in, web_url};
use super::network::secret_header;
use crate::config::{RemoteSettings, parse};
use crate::error::{Error, Result};
use crate::process::PerProcess;
use crate::storage::remote::{Credentials, Endpoint, Identity, RemoteOptions};

/// Everything that decides how a bucket is reached, except credentials from the application.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    store: Provider,
    /// An object's URL is this, a slash, and its key.
    pub root: String,
    variables: Variables,
    pub is_signed: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Provider {
    S3 { region: String },
    Gcs { server: String, bucket: String },
    Azure { server: String, account: String, container: String },
}

/// One provider's environment variables, as they were at the open.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Variables(BTreeMap<String, String>);

impl Variables {
    fn starting_with(prefix: &str) -> Self {
        let all = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let wanted =
            all.filter(|(name, value)| name.starts_with(prefix) && !value.trim().is_empty());
        Self(wanted.map(|(name, value)| (name, value.trim().to_owned())).collect())
    }

    /// Returns `option`, or else the first of the variables that is set.
    fn choose<'a>(&'a self, option: &'a Option<String>, names: &[&str]) -> Option<&'a str> {
        option.as_deref().or_else(|| Some(names.iter().find_map(|name| self.0.get(*name))?))
    }

    fn server(&self, options: &RemoteOptions, names: &[&str]) -> Result<Option<String>> {
        let url = self.choose(&options.server, names).map(web_url).transpose()?;
        Ok(url.map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/')))
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Returns each variable whose name an object_store builder knows, as that builder's key.
    fn config<K: std::str::FromStr>(&self) -> impl Iterator<Item = (K, &String)> {
        let key = |name: &str| name.to_ascii_lowercase().parse().ok();
        self.0.iter().filter_map(move |(name, value)| Some((key(name)?, value)))
    }
}

impl Bucket {
    /// Returns a URL's bucket and key. Without credentials, requests are unsigned, unless the
    /// settings let object_store ask the instance metadata service.
    pub fn of(
        parsed: &ParsedUrl,
        endpoint: Endpoint,
        options: &RemoteOptions,
        settings: &RemoteSettings,
    ) -> Result<(Self, String)> {
        let mut bucket = match (parsed, endpoint) {
            (InBucket { bucket, .. }, Endpoint::Gcs) => Self::of_google(bucket, options),
            (InBucket { bucket, .. }, Endpoint::Azure) => Self::of_azure(bucket, options),
            _ => Self::of_s3(parsed, options),
        }?;
        let key = match parsed {
            InBucket { key, .. } => key.to_string(),
            Web(url) => key_in(url)?,
        };
        bucket.is_signed |= settings.uses_instance_metadata || options.identity.is_some();
        bucket.is_signed &= endpoint != Endpoint::S3Public;
        Ok((bucket, key))
    }

    fn of_s3(parsed: &ParsedUrl, options: &RemoteOptions) -> Result<Self> {
        let variables = Variables::starting_with("AWS_");
        let of_host = if let Web(url) = parsed { region_in(url) } else { None };
        let region =
            of_host.or(variables.choose(&options.region, &["AWS_DEFAULT_REGION", "AWS_REGION"]));
        let region = plain_name(region.unwrap_or("us-east-1"), "region")?;
        let root = match parsed {
            Web(url) => url.origin().ascii_serialization(),
            InBucket { bucket, .. } => {
                match variables.server(options, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])? {
                    Some(server) => format!("{server}/{bucket}"),
                    None => aws_root(bucket, region),
                }
            }
        };
        let named = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        let key = match options.identity {
            Some(_) => None,
            None => Credentials::new(named.map(|name| variables.choose(&None, &[name])))
                .map_err(|error| error.during(named.join(", ")))?
                .and_then(|credentials| credentials.key),
        };
        let is_signed = key.is_some()
            || (variables.has("AWS_WEB_IDENTITY_TOKEN_FILE") && variables.has("AWS_ROLE_ARN"));
        Ok(Self { store: Provider::S3 { region: region.into() }, root, is_signed, variables })
    }

    fn of_google(bucket: &str, options: &RemoteOptions) -> Result<Self> {
        let variables = Variables::starting_with("GOOGLE_");
        let server = variables.server(options, &["GOOGLE_BASE_URL"])?;
        let server = server.unwrap_or("https://storage.googleapis.com".into());
        let of_gcloud = std::env::var("HOME")
            .map(|home| home + "/.config/gcloud/application_default_credentials.json");
        let named = [
            "APPLICATION_CREDENTIALS",
            "BEARER_TOKEN",
            "SERVICE_ACCOUNT",
            "SERVICE_ACCOUNT_PATH",
            "SERVICE_ACCOUNT_KEY",
        ];
        let is_signed = named.iter().any(|name| variables.has(&format!("GOOGLE_{name}")))
            || of_gcloud.is_ok_and(|path| std::path::Path::new(&path).exists());
        let root = format!("{server}/{bucket}");
        let store = Provider::Gcs { server, bucket: bucket.into() };
        Ok(Self { store, root, is_signed, variables })
    }

    fn of_azure(container: &str, options: &RemoteOptions) -> Result<Self> {
        use AzureConfigKey as Key;
        let mut variables = Variables::starting_with("AZURE_");
        // These variables would make object_store choose another server, or the metadata service.
        variables.0.retain(|name, _| {
            !name.ends_with("_USE_EMULATOR") && !name.ends_with("_CREDENTIAL_TYPE")
        });
        let account = variables
            .choose(&options.user_name, &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]);
        let unnamed =
            || Error::invalid("no account is named").with_remedy("set AZURE_STORAGE_ACCOUNT_NAME");
        let account = plain_name(account.ok_or_else(unnamed)?, "account")?.to_owned();
        let server = variables.server(options, &["AZURE_STORAGE_ENDPOINT"])?;
        let server = server.unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
        let has = |wanted: Key| variables.config::<Key>().any(|(key, _)| key == wanted);
        let is_signed = [Key::AccessKey, Key::Token, Key::SasKey].into_iter().any(has)
            || (has(Key::ClientId)
                && has(Key::AuthorityId)
                && (has(Key::ClientSecret) || has(Key::FederatedTokenFile)));
        let root = format!("{server}/{container}");
        let store = Provider::Azure { server, account, container: container.into() };
        Ok(Self { store, root, is_signed, variables })
    }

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
        let anonymous = (!self.is_signed).then(|| Identity::Fixed(Arc::default()));
        let identity = anonymous.as_ref().or(identity);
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
                builder.with_skip_signature(!self.is_signed)
            }};
        }
        Ok(match &self.store {
            Provider::S3 { region } => {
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

fn aws_root(bucket: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    // AWS's certificate covers one more label, in lower case.
    let is_in_label = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    match bucket.bytes().all(is_in_label) {
        true => format!("https://{bucket}.s3.{region}.{domain}"),
        false => format!("https://s3.{region}.{domain}/{bucket}"),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_in_the_host_only_where_a_certificate_covers_that() {
        assert_eq!(aws_root("my-data", "eu-west-1"), "https://my-data.s3.eu-west-1.amazonaws.com");
        assert_eq!(
            aws_root("my.data", "cn-north-1"),
            "https://s3.cn-north-1.amazonaws.com.cn/my.data"
        );
    }
}
