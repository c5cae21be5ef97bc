//! Remote files, and an object store in memory that a scripted server can answer from.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use super::*;

/// Opens a URL with these remote options.
pub fn open_remote(url: &str, mode: &str, remote: &kvikio_remote_options) -> Result<File> {
    File::open_with(url, mode, &kvikio_file_options { remote, ..sized() })
}

/// Returns `text` as a C string that is never freed.
pub fn leak_str(text: &str) -> *const std::ffi::c_char {
    c_string(text).into_raw()
}

/// Returns remote options that have these credentials. An empty part counts as not given.
pub fn with_credentials(key_id: &str, secret: &str, token: &str) -> kvikio_remote_options {
    let credentials = kvikio_credentials {
        key_id: leak_str(key_id),
        secret: leak_str(secret),
        token: leak_str(token),
        ..sized()
    };
    kvikio_remote_options { credentials: Box::leak(Box::new(credentials)), ..sized() }
}

impl File {
    /// Returns the file's `KVIKIO_ENDPOINT_` kind.
    pub fn endpoint(self) -> u32 {
        out_value(0, |out| unsafe { kvikio_file_endpoint(self.0, out) }).unwrap()
    }

    /// Reads the whole file, closes it, and returns its bytes.
    pub fn read_and_close(self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() + 1];
        let done = out_count(|done| unsafe {
            kvikio_file_read(self.0, bytes.as_mut_ptr().cast(), bytes.len(), 0, done)
        });
        self.close().unwrap();
        Ok(bytes[..done?].to_vec())
    }

    /// Writes `bytes` at offset 0 and closes the file. Returns the first failure of the two.
    pub fn write_and_close(self, bytes: &[u8]) -> Result<()> {
        let written = out_count(|done| unsafe {
            kvikio_file_write(self.0, bytes.as_ptr().cast(), bytes.len(), 0, done)
        });
        written.and(self.close())
    }
}

/// An object store that answers the reads and uploads of S3, GCS and Azure, as their documents
/// describe them. Only one upload may be under way at a time.
#[derive(Default)]
pub struct FakeStore {
    objects: Mutex<HashMap<String, Vec<u8>>>,
    parts: Mutex<BTreeMap<String, Vec<u8>>>,
}

impl FakeStore {
    /// Returns an empty store that is never freed, so that a server's threads can share it.
    pub fn new() -> &'static Self {
        Box::leak(Box::default())
    }

    /// Stores an object under a request path, such as "/bucket/key".
    pub fn put(&self, path: &str, bytes: &[u8]) {
        self.objects.lock().unwrap().insert(path.into(), bytes.into());
    }

    /// Returns the object under a request path, if there is one.
    pub fn get(&self, path: &str) -> Option<Vec<u8>> {
        self.objects.lock().unwrap().get(path).cloned()
    }

    /// Completes an upload from the parts that the request's body lists in `tag` elements.
    fn complete_upload(&self, request: &Request, tag: &str) {
        let list = String::from_utf8_lossy(&request.body);
        let mut parts = self.parts.lock().unwrap();
        let names = list
            .split(&format!("<{tag}>"))
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap())
            .collect::<Vec<_>>();
        self.put(
            &request.path,
            &names.iter().map(|name| parts.remove(*name).unwrap()).collect::<Vec<_>>().concat(),
        );
    }

    /// Carries out a request, and returns the store's reply.
    pub fn answer(&self, request: &Request) -> Reply {
        let done = |body: &str| Reply::new(200, body).with("ETag", "\"tag\"");
        let block = request
            .parameter("blockid")
            .map(|id| id.replace("%3D", "=").replace("%2B", "+").replace("%2F", "/"));
        match (request.method.as_str(), request.parameter("partNumber").map(String::from).or(block))
        {
            ("GET", _) => match self.objects.lock().unwrap().get(&request.path) {
                Some(object) => return Reply::ranged(request, object),
                None => return Reply::new(404, "<Error><Code>NoSuchKey</Code></Error>"),
            },
            ("POST", _) if request.parameter("uploads").is_some() => {
                return done(
                    "<InitiateMultipartUploadResult><UploadId>id</UploadId></InitiateMultipartUploadResult>",
                );
            }
            ("POST", _) => self.complete_upload(request, "PartNumber"),
            ("PUT", Some(part)) => {
                drop(self.parts.lock().unwrap().insert(part, request.body.to_vec()))
            }
            ("PUT", _) if request.parameter("comp") == Some("blocklist") => {
                self.complete_upload(request, "Uncommitted")
            }
            ("PUT", _) => self.put(&request.path, &request.body),
            _ => self.parts.lock().unwrap().clear(),
        }
        done("<CompleteMultipartUploadResult><ETag>tag</ETag></CompleteMultipartUploadResult>")
    }
}
