//! A scripted HTTP server on loopback, with a thread for each connection.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

/// An HTTP request that a [`Server`] has received. Its path and query are still percent-encoded.
#[derive(Clone, Debug)]
pub struct Request {
    /// The number of requests that the server had received before this one.
    pub number: usize,
    pub method: String,
    pub path: String,
    pub query: String,
    headers: HashMap<String, String>,
    pub body: Arc<Vec<u8>>,
}

impl Request {
    /// Returns the header with this lower-case name, or "" if the request has no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Returns the value of a query parameter, still percent-encoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let pairs = self.query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.into_iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    /// Returns the ranges in the Range header, and panics if the request has no such header.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        let parse = |(first, last): (&str, &str)| {
            first.parse().unwrap()..last.parse::<usize>().unwrap() + 1
        };
        let ranges = self.header("range").strip_prefix("bytes=").unwrap().split(',');
        ranges.map(|range| parse(range.split_once('-').unwrap())).collect()
    }

    /// Returns the first range. Most scripts ignore the others, as some real servers do.
    pub fn range(&self) -> Range<usize> {
        self.ranges().remove(0)
    }

    /// Returns whether this is the read of one byte with which an open learns the size.
    pub fn is_probe(&self) -> bool {
        self.header("range") == "bytes=0-0"
    }

    pub fn read(from: &mut impl BufRead) -> Option<Self> {
        let mut lines = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let (method, target) = first.rsplit_once(' ')?.0.split_once(' ')?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let header = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
        };
        let headers: HashMap<_, String> = lines.filter_map(header).collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        from.read_exact(&mut body).ok()?;
        let [method, path, query] = [method, path, query].map(String::from);
        Some(Self { number: 0, method, path, query, headers, body: body.into() })
    }
}

/// How a reply marks its body's end: with Content-Length, with chunks, or by closing the
/// connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Length,
    Chunked,
    Close,
}

/// An HTTP reply that a script gives.
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    pub framing: Framing,
    /// If set, the connection is closed after this many bytes of the body.
    pub cut: Option<usize>,
}

impl Reply {
    /// Returns a reply with no headers but Content-Length.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), framing: Framing::Length, cut: None }
    }

    /// Returns a correct reply to the request's first range of `object`.
    pub fn ranged(request: &Request, object: &[u8]) -> Self {
        Self::of_range(request.range(), object)
    }

    /// Returns a reply with this range of `object`, or a 416. The ETag is the object's last byte.
    pub fn of_range(Range { start, end }: Range<usize>, object: &[u8]) -> Self {
        let (size, end) = (object.len(), end.min(object.len()));
        if start >= size {
            return Self::new(416, "").with("Content-Range", format!("bytes */{size}"));
        }
        Self::new(206, &object[start..end])
            .with("Content-Range", format!("bytes {start}-{}/{size}", end - 1))
            .with("ETag", format!("\"{}\"", object[size - 1]))
    }

    /// Returns a redirect to the URL or path `to`.
    pub fn redirect(status: u16, to: &str) -> Self {
        Self::new(status, "<html>It has moved.</html>").with("Location", to)
    }

    /// Sets a header, in place of any with the same name.
    pub fn with(self, name: &'static str, value: impl ToString) -> Self {
        let mut reply = self.without(name);
        reply.headers.push((name, value.to_string()));
        reply
    }

    /// Removes a header.
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|header| header.0 != name);
        self
    }

    /// Sends the reply, and returns whether the connection stays open.
    pub fn send(self, to: &mut TcpStream) -> std::io::Result<bool> {
        let mut bytes = format!("HTTP/1.1 {} Scripted\r\n", self.status);
        self.headers.iter().for_each(|(name, value)| bytes += &format!("{name}: {value}\r\n"));
        bytes += &match self.framing {
            Framing::Length => format!("Content-Length: {}\r\n\r\n", self.body.len()),
            Framing::Chunked => {
                format!("Transfer-Encoding: chunked\r\n\r\n{:x}\r\n", self.body.len())
            }
            Framing::Close => "Connection: close\r\n\r\n".into(),
        };
        to.write_all(bytes.as_bytes())?;
        to.write_all(&self.body[..self.cut.unwrap_or(usize::MAX).min(self.body.len())])?;
        if self.framing == Framing::Chunked && self.cut.is_none() {
            to.write_all(b"\r\n0\r\n\r\n")?;
        }
        Ok(self.cut.is_none() && self.framing != Framing::Close)
    }
}

/// A running server, which lasts until the process ends.
#[derive(Clone)]
pub struct Server {
    /// The server's address and port.
    pub host: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Starts a server on a free port, which answers each request with `script`.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // The standard library's accept queue is too short for all of a batch's connections.
        unsafe { libc::listen(std::os::fd::AsRawFd::as_raw_fd(&listener), 1024) };
        let server =
            Self { host: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let (script, seen) = (Arc::new(script), server.seen.clone());
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let (script, seen) = (script.clone(), seen.clone());
                std::thread::spawn(move || {
                    connection.set_nodelay(true).unwrap();
                    while let Some(mut request) =
                        Request::read(&mut BufReader::new(Read::by_ref(&mut connection)))
                    {
                        let mut seen = seen.lock().unwrap();
                        request.number = seen.len();
                        seen.push(Request { body: Arc::default(), ..request.clone() });
                        drop(seen);
                        if !script(&request).send(&mut connection).unwrap_or(false) {
                            break;
                        }
                    }
                });
            }
        });
        server
    }

    /// Starts a server that serves `object` correctly, under every path.
    pub fn serving(object: &[u8]) -> Self {
        let object = object.to_vec();
        Self::start(move |request| Reply::ranged(request, &object))
    }

    /// Returns the URL of a path on this server.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    /// Returns the requests that have arrived so far, without their bodies.
    pub fn requests(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    /// Points the variables of every object store and metadata service at this server, so that no
    /// request leaves the machine.
    pub fn mock_cloud(self) -> Self {
        let stores = ["AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT"];
        let services = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AZURE_MSI_ENDPOINT"];
        stores.iter().chain(&services).for_each(|name| set_variable(name, &self.url("")));
        ["GCE_METADATA_HOST", "GCE_METADATA_IP"]
            .iter()
            .for_each(|name| set_variable(name, &self.host));
        set_variable("AZURE_STORAGE_ACCOUNT_NAME", "account");
        self
    }
}

/// Sets an environment variable of this process.
pub fn set_variable(name: &str, value: &str) {
    unsafe { std::env::set_var(name, value) };
}

/// A latch that holds a script's replies back until the test opens it.
#[derive(Default)]
pub struct Gate(Mutex<bool>, Condvar);

impl Gate {
    /// Returns a closed gate that is never freed, so that a server's threads can share it.
    pub fn new() -> &'static Self {
        Box::leak(Box::default())
    }

    /// Blocks until the gate is open.
    pub fn wait(&self) {
        drop(self.1.wait_while(self.0.lock().unwrap(), |is_open| !*is_open));
    }

    /// Lets all present and later waiters pass.
    pub fn open(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify_all();
    }
}
