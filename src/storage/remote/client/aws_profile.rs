//! A profile in AWS's shared files, `~/.aws/config` and `~/.aws/credentials`.
//! <https://docs.aws.amazon.com/sdkref/latest/guide/file-format.html>

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use configparser::ini::Ini;

use super::variables::Variables;
use crate::config::local_path;
use crate::error::{Error, Result};
use crate::process::PerProcess;

/// The variables of a key. A profile has the same names in lower case.
pub(super) const KEY_VARIABLES: [&str; 3] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// The settings of a section, by their names in lower case.
type Section = HashMap<String, String>;

/// One of the two files, with each section under the words of its heading.
struct SharedFile {
    path: PathBuf,
    changed: Option<SystemTime>,
    sections: HashMap<Vec<String>, Section>,
}

impl SharedFile {
    /// Returns the file that `variable` names, or else the usual one. An absent file is empty.
    fn find(variables: &Variables, variable: &str, usual: &str) -> Result<Arc<Self>> {
        // Each chunk of an array is an open, and the home folder is often on a file server.
        static CACHE: PerProcess<Mutex<Vec<Arc<SharedFile>>>> = PerProcess::new();
        let path = local_path(variables.first(&[variable]).unwrap_or(usual).as_ref()).into_owned();
        let changed = path.metadata().and_then(|found| found.modified()).ok();
        // A file that has just changed may do so again, and keep its time.
        let changed = changed.filter(|time| time.elapsed().is_ok_and(|age| age.as_secs() >= 2));
        let mut cache = CACHE.lock();
        if let Some(at) = cache.iter().position(|known| known.path == path) {
            if changed.is_some() && cache[at].changed == changed {
                return Ok(cache[at].clone());
            }
            cache.remove(at);
        }
        Self::read(path, changed).map(Arc::new).inspect(|file| cache.push(file.clone()))
    }

    fn read(path: PathBuf, changed: Option<SystemTime>) -> Result<Self> {
        let parse = || {
            let bytes = if path.is_file() { std::fs::read(&path)? } else { Vec::new() };
            if bytes.contains(&0) {
                return Err(Error::invalid("it is not UTF-8 text"));
            }
            let mut parser = Ini::new_cs();
            parser.set_multiline(true);
            parser.set_inline_comment_symbols(Some(&[]));
            let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into();
            parser.read(text).map_err(Error::invalid)
        };
        let found = parse().map_err(|error| error.during(format!("read {}", path.display())))?;
        let sections = found.into_iter().map(|(heading, settings)| {
            let settings = settings
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_lowercase(), value?)));
            (words_of(&heading), settings.collect())
        });
        Ok(Self { path, changed, sections: sections.collect() })
    }

    fn section(&self, heading: &str) -> Option<&Section> {
        self.sections.get(&words_of(heading))
    }
}

fn words_of(heading: &str) -> Vec<String> {
    heading.split_whitespace().map(|word| word.trim_matches(['"', '\'']).into()).collect()
}

/// Returns a value without the comment and the quotes that people add, or None if nothing is left.
fn bare(value: &str) -> Option<&str> {
    let comments = value.match_indices(['#', ';']).map(|(at, _)| &value[..at]);
    let value = comments.into_iter().find(|it| it.ends_with([' ', '\t'])).unwrap_or(value);
    Some(value.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
}

/// Returns `endpoint_url` from the indented lines under `s3 =`.
fn nested_server(section: &Section) -> Option<&str> {
    let mut settings = section.get("s3")?.lines().filter_map(|line| line.split_once('='));
    bare(settings.find(|(name, _)| name.trim().eq_ignore_ascii_case("endpoint_url"))?.1)
}

/// The chosen profile, merged from both files.
#[derive(Default)]
pub(super) struct Profile {
    name: String,
    settings: Section,
    service_server: Option<String>,
}

impl Profile {
    /// Reads the profile that the variables name, or else any default one. With credentials from
    /// elsewhere it may be absent, since a container often gets `AWS_PROFILE` without the files.
    pub fn read(variables: &Variables, has_credentials: bool) -> Result<Self> {
        let config = SharedFile::find(variables, "AWS_CONFIG_FILE", "~/.aws/config")?;
        let keys =
            SharedFile::find(variables, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
        let name = variables.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]).unwrap_or("default");
        let in_config = config.section(&format!("profile {name}")).or(config.section(name));
        let in_keys = keys.section(name).or(keys.section(&format!("profile {name}")));
        if in_config.or(in_keys).is_none() && name != "default" && !has_credentials {
            let [config, keys] = [config.path.display(), keys.path.display()];
            let problem = format!("the AWS profile {name:?} is in neither {config} nor {keys}");
            return Err(Error::invalid(problem).with_remedy("correct or unset AWS_PROFILE"));
        }
        let mut settings = in_config.cloned().unwrap_or_default();
        if in_keys.is_some_and(|keys| keys.contains_key("aws_access_key_id")) {
            // A token belongs to its own key.
            settings.remove("aws_session_token");
        }
        settings.extend(in_keys.cloned().unwrap_or_default());
        let services = settings.get("services").and_then(|name| bare(name));
        let services = services.and_then(|name| config.section(&format!("services {name}")));
        let service_server = services.and_then(nested_server).map(String::from);
        Ok(Self { name: name.into(), settings, service_server })
    }

    /// Returns the value of a setting.
    pub fn get(&self, name: &str) -> Option<&str> {
        bare(self.settings.get(name)?)
    }

    /// Returns the S3 server, if the profile names one.
    pub fn server(&self) -> Option<&str> {
        let for_s3 = self.service_server.as_deref().or(nested_server(&self.settings));
        for_s3.or(self.get("endpoint_url"))
    }

    /// Adds the profile's credentials to `variables`, or returns the command that gives them.
    /// Fails for a kind that the library cannot use, and then adds nothing.
    pub fn add_credentials(&self, variables: &mut Variables) -> Result<Option<String>, String> {
        let command = self.settings.get("credential_process").filter(|it| !it.is_empty());
        let has_key = self.get("aws_access_key_id").is_some();
        let kinds = ["role_arn", "sso_session", "sso_start_url", "login_session"];
        let names: &[&str] = match kinds.into_iter().find(|kind| self.get(kind).is_some()) {
            Some("role_arn") if self.get("web_identity_token_file").is_some() => {
                &["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_SESSION_NAME"]
            }
            // Beside a role, a key is only the means to assume it.
            Some(kind) if kind == "role_arn" || !(has_key || command.is_some()) => {
                let name = &self.name;
                return Err(format!(
                    "the AWS profile {name:?} has {kind}, which needs AWS's own tools: use a profile \
                     with credential_process = aws configure export-credentials --profile {name}"
                ));
            }
            _ if !has_key => return Ok(command.cloned()),
            _ => &KEY_VARIABLES,
        };
        for variable in names {
            let setting = variable.to_ascii_lowercase();
            let value = self.get(&setting).or(self.get(setting.trim_start_matches("aws_")));
            variables.0.remove(*variable);
            variables.fill(variable, value);
        }
        Ok(None)
    }
}
