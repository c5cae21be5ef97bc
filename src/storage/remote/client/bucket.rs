//! Finds where a bucket is, and which credentials sign for it, from the options, the environment
//! and the files of each cloud's own tools.

use std::collections::HashMap;
use std::sync::Mutex;

use object_store::azure::AzureConfigKey;

use super::address::ParsedUrl::{self, InBucket, Web};
use super::address::{key_in, origin_in_region, plain_name, region_in, web_url};
use super::aws_profile::{KEY_VARIABLES, Profile};
use super::credential_process::CredentialProcess;
use super::variables::Variables;
use crate::config::{RemoteSettings, local_path, parse};
use crate::error::{Error, Result};
use crate::process::PerProcess;
use crate::storage::remote::{Credentials, Endpoint, RemoteOptions};

/// Everything that decides how a bucket is reached, except credentials from the application.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    pub(super) store: Provider,
    /// An object's URL is this, a slash, and its key.
    pub root: String,
    pub(super) variables: Variables,
    pub(super) signing: Signing,
}

/// The kind of store, with what its client needs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Provider {
    S3 { region: String, process: Option<CredentialProcess> },
    Gcs { server: String, bucket: String },
    Azure { server: String, account: String, container: String },
}

/// Whether a bucket's requests are signed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Signing {
    Signed,
    NoCredentials,
    /// There are credentials, which cannot be used for this reason.
    Unusable(String),
}

impl Signing {
    fn of(has_credentials: bool) -> Self {
        if has_credentials { Self::Signed } else { Self::NoCredentials }
    }
}

/// The regions that S3 has named, by the root that was tried first.
static REGIONS: PerProcess<Mutex<HashMap<String, String>>> = PerProcess::new();

impl Bucket {
    /// Returns a URL's bucket and key. Without credentials, requests are unsigned, unless the
    /// settings let object_store ask the instance metadata service.
    pub fn of(
        parsed: &ParsedUrl,
        endpoint: Endpoint,
        options: &RemoteOptions,
        settings: &RemoteSettings,
    ) -> Result<(Self, String)> {
        let is_public = endpoint == Endpoint::S3Public;
        let mut bucket = match (parsed, endpoint) {
            (InBucket { bucket, .. }, Endpoint::Gcs) => Self::of_google(bucket, options),
            (InBucket { bucket, .. }, Endpoint::Azure) => Self::of_azure(bucket, options),
            _ => Self::of_s3(parsed, options, settings),
        }?;
        let key = match parsed {
            InBucket { key, .. } => key.to_string(),
            Web(url) => key_in(url)?,
        };
        // object_store would stumble over Google's unusable file before it got to the metadata service.
        let asks_machine = settings.uses_instance_metadata
            && (bucket.signing == Signing::NoCredentials || endpoint != Endpoint::Gcs);
        if is_public || asks_machine || options.identity.is_some() {
            bucket.signing = Signing::of(!is_public);
        }
        Ok((bucket, key))
    }

    /// Returns whether requests are signed.
    pub fn is_signed(&self) -> bool {
        self.signing == Signing::Signed
    }

    fn of_s3(
        parsed: &ParsedUrl,
        options: &RemoteOptions,
        settings: &RemoteSettings,
    ) -> Result<Self> {
        let mut variables = Variables::starting_with("AWS_");
        let has_credentials = |variables: &Variables| -> Result<bool> {
            let key = Credentials::new(KEY_VARIABLES.map(|name| variables.first(&[name])))?;
            Ok(key.is_some_and(|found| found.key.is_some())
                || (variables.has("AWS_WEB_IDENTITY_TOKEN_FILE") && variables.has("AWS_ROLE_ARN")))
        };
        let is_given = options.identity.is_some()
            || has_credentials(&variables)
                .map_err(|error| error.during(KEY_VARIABLES.join(", ")))?;
        let mut profile = Profile::read(&variables, is_given || settings.uses_instance_metadata)?;
        let server = profile.server().and_then(|server| web_url(server).ok());
        if let (Web(url), Some(server)) = (parsed, server)
            && url.origin() != server.origin()
        {
            profile = Profile::default();
        }
        let added = if is_given { Ok(None) } else { profile.add_credentials(&mut variables) };
        let (signing, command) = match added {
            Err(reason) => (Signing::Unusable(reason), None),
            Ok(None) if !is_given => {
                let found = has_credentials(&variables);
                (Signing::of(found.map_err(|error| error.during("the AWS profile"))?), None)
            }
            Ok(command) => (Signing::Signed, command),
        };
        let timeout_seconds = settings.timeout_seconds;
        let process = command.map(|command| CredentialProcess { command, timeout_seconds });
        let ignores =
            variables.first(&["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"]).and_then(parse::switch);
        variables.fill("AWS_ENDPOINT_URL", profile.server().filter(|_| ignores != Some(true)));

        let of_host = if let Web(url) = parsed { region_in(url) } else { None };
        let of_variables = variables.first(&["AWS_DEFAULT_REGION", "AWS_REGION"]);
        let region =
            of_host.or(options.region.as_deref()).or(of_variables).or(profile.get("region"));
        let region = plain_name(region.unwrap_or("us-east-1"), "region")?.to_owned();
        let root = match parsed {
            Web(url) => url.origin().ascii_serialization(),
            InBucket { bucket, .. } => {
                match variables.server(options, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])? {
                    Some(server) => format!("{server}/{bucket}"),
                    None => aws_root(bucket, &region),
                }
            }
        };
        Ok(Self { store: Provider::S3 { region, process }, root, variables, signing })
    }

    /// Returns a name for the bucket that `key` is in. A root from a web URL may serve many buckets.
    fn name_with(&self, key: &str) -> String {
        let host = self.root.split_once("://").map_or("", |(_, rest)| rest);
        let is_shared =
            !host.contains('/') && (host.starts_with("s3.") || !host.contains(".amazonaws.com"));
        format!("{}/{}", self.root, key.split('/').next().filter(|_| is_shared).unwrap_or(""))
    }

    /// Returns the bucket of `key` in the region that S3 has named before, if it has.
    pub fn in_known_region(&self, key: &str) -> Option<Self> {
        let region = REGIONS.lock().get(&self.name_with(key)).cloned();
        self.in_region(&region?)
    }

    /// As [`Self::in_region`], and remembers that region for later opens of `key`'s bucket.
    pub fn follow_to_region(&self, key: &str, region: &str) -> Option<Self> {
        const MAX_KNOWN: usize = 4096;
        let moved = self.in_region(region)?;
        let mut known = REGIONS.lock();
        if known.len() == MAX_KNOWN {
            known.clear();
        }
        known.insert(self.name_with(key), region.into());
        Some(moved)
    }

    /// Returns the bucket in another region, or None if it is not S3's.
    fn in_region(&self, region: &str) -> Option<Self> {
        let Provider::S3 { process, .. } = &self.store else { return None };
        let url = web_url(&self.root).ok()?;
        let root = origin_in_region(&url, region) + url.path().trim_end_matches('/');
        let store = Provider::S3 { region: region.into(), process: process.clone() };
        Some(Self { store, root, ..self.clone() })
    }

    fn of_google(bucket: &str, options: &RemoteOptions) -> Result<Self> {
        const FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
        let mut variables = Variables::starting_with("GOOGLE_");
        let server = variables.server(options, &["GOOGLE_BASE_URL"])?;
        let server = server.unwrap_or("https://storage.googleapis.com".into());
        let folder = std::env::var("CLOUDSDK_CONFIG").unwrap_or("~/.config/gcloud".into());
        let of_gcloud = local_path(folder.as_ref()).join("application_default_credentials.json");
        variables.fill(FILE, of_gcloud.to_str().filter(|_| of_gcloud.exists()));
        let others =
            ["BEARER_TOKEN", "SERVICE_ACCOUNT", "SERVICE_ACCOUNT_PATH", "SERVICE_ACCOUNT_KEY"];
        let has_other = others.iter().any(|name| variables.has(&format!("GOOGLE_{name}")));
        let signing = match variables.0.get_mut(FILE).filter(|_| !has_other) {
            Some(path) => {
                *path = local_path(path.as_ref()).to_string_lossy().into();
                check_google_file(path).map_or_else(
                    |error| Signing::Unusable(error.during(path).to_string()),
                    |()| Signing::Signed,
                )
            }
            None => Signing::of(has_other),
        };
        let root = format!("{server}/{bucket}");
        Ok(Self {
            store: Provider::Gcs { server, bucket: bucket.into() },
            root,
            variables,
            signing,
        })
    }

    fn of_azure(container: &str, options: &RemoteOptions) -> Result<Self> {
        let mut variables = Variables::starting_with("AZURE_");
        // These variables would make object_store choose another server, or the metadata service.
        variables.0.retain(|name, _| {
            !name.ends_with("_USE_EMULATOR") && !name.ends_with("_CREDENTIAL_TYPE")
        });
        let account =
            options.user_name.as_deref().or(variables.first(&["AZURE_STORAGE_ACCOUNT_NAME"]));
        let account = take_azure_cli_variables(account.map(String::from), &mut variables);
        let unnamed =
            || Error::invalid("no account is named").with_remedy("set AZURE_STORAGE_ACCOUNT");
        let account = plain_name(&account.ok_or_else(unnamed)?, "account")?.to_owned();
        let server = variables.server(options, &["AZURE_STORAGE_ENDPOINT"])?;
        let server = server.unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
        let signing = Signing::of(has_azure_credentials(&variables));
        let root = format!("{server}/{container}");
        let store = Provider::Azure { server, account, container: container.into() };
        Ok(Self { store, root, variables, signing })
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

/// Fails unless a file of Google's credentials is of a kind that object_store can use.
fn check_google_file(path: &str) -> Result<()> {
    let found: serde_json::Value = serde_json::from_slice(&std::fs::read(path)?)
        .map_err(|_| Error::invalid("it is not JSON"))?;
    match found["type"].as_str() {
        Some("service_account" | "authorized_user") => Ok(()),
        _ => Err(Error::invalid("its type is neither service_account nor authorized_user")
            .with_remedy(
                "set GOOGLE_BEARER_TOKEN to what `gcloud auth print-access-token` prints",
            )),
    }
}

fn has_azure_credentials(variables: &Variables) -> bool {
    use AzureConfigKey as Key;
    let has = |wanted: Key| variables.config::<Key>().any(|(key, _)| key == wanted);
    [Key::AccessKey, Key::Token, Key::SasKey].into_iter().any(has)
        || (has(Key::ClientId)
            && has(Key::AuthorityId)
            && (has(Key::ClientSecret) || has(Key::FederatedTokenFile)))
}

/// Gives the Azure CLI's variables the names that object_store knows, and returns the account.
/// They are left alone if they are for another account than the `chosen` one, and replace no other credentials.
fn take_azure_cli_variables(chosen: Option<String>, variables: &mut Variables) -> Option<String> {
    let given = variables.clone();
    let connection = given.first(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default();
    let field = |wanted: &str| {
        let mut fields =
            connection.trim_matches('"').split(';').filter_map(|it| it.split_once('='));
        Some(fields.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?.1.trim())
    };
    let in_host = || field("BlobEndpoint")?.split_once("://")?.1.split(['.', '/', ':']).next();
    let (of_connection, of_cli) =
        (field("AccountName").or_else(in_host), given.first(&["AZURE_STORAGE_ACCOUNT"]));
    let account = chosen.or(of_cli.or(of_connection).map(String::from))?;
    let mut fill = |key, signature, server: Option<&str>| {
        if !has_azure_credentials(variables) {
            variables.fill("AZURE_STORAGE_ACCOUNT_KEY", key);
            variables.fill("AZURE_STORAGE_SAS_TOKEN", signature);
        }
        variables.fill("AZURE_STORAGE_ENDPOINT", server);
    };
    if of_cli.is_none_or(|named| named == account) {
        fill(
            given.first(&["AZURE_STORAGE_KEY"]),
            None,
            given.first(&["AZURE_STORAGE_SERVICE_ENDPOINT"]),
        );
    }
    if of_connection == Some(&account) {
        let scheme = field("DefaultEndpointsProtocol").unwrap_or("https");
        let in_cloud =
            field("EndpointSuffix").map(|cloud| format!("{scheme}://{account}.blob.{cloud}"));
        fill(
            field("AccountKey"),
            field("SharedAccessSignature"),
            field("BlobEndpoint").or(in_cloud.as_deref()),
        );
    }
    Some(account)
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
