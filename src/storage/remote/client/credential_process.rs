//! Runs the program that an AWS profile names as its `credential_process`.
//! <https://docs.aws.amazon.com/sdkref/latest/guide/feature-process-credentials.html>

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::retry::{CURRENT_RETRY, RetryControl};
use crate::config::local_path;
use crate::error::{Error, Kind, Result};
use crate::process::PerProcess;
use crate::storage::remote::{Credentials, Identity, Refresher};

/// A command that prints credentials. Its arguments may hold a secret, so no message shows them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CredentialProcess {
    pub command: String,
    pub timeout_seconds: u32,
}

/// The time between two looks at a running command.
const POLL_MS: u8 = 5;

/// Fails once the time is up, or the request that waits for the command has been interrupted.
fn check_time(deadline: Instant) -> Result<()> {
    CURRENT_RETRY.try_with(RetryControl::check).unwrap_or(Ok(()))?;
    let late = || Error::invalid("it has not ended within KVIKIO_HTTP_TIMEOUT");
    (Instant::now() < deadline).then_some(()).ok_or_else(late)
}

/// A pipe whose reads end at a deadline.
struct Output(ChildStdout, Instant);

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let mut pipe = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        while check_time(self.1).is_ok() {
            // SAFETY: `pipe` is one valid entry.
            if unsafe { libc::poll(&mut pipe, 1, POLL_MS.into()) } == 1 {
                return self.0.read(buffer);
            }
        }
        Ok(0)
    }
}

/// Runs in the child, which would otherwise inherit the blocked signals of the library's thread.
fn unblock_signals() -> std::io::Result<()> {
    // SAFETY: zero bytes are an empty set, and the call is safe after a fork.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) };
    Ok(())
}

impl CredentialProcess {
    /// Returns an identity that runs the command when it first signs, and before its answer expires.
    pub fn identity(self) -> Identity {
        // The command may ask for a second factor, so all buckets share its answer.
        static KNOWN: PerProcess<Mutex<HashMap<CredentialProcess, Identity>>> = PerProcess::new();
        KNOWN.lock().entry(self.clone()).or_insert_with(|| self.new_identity()).clone()
    }

    fn new_identity(self) -> Identity {
        // Otherwise each chunk of a public array would wait for the command to fail again.
        const PAUSE: Duration = Duration::from_secs(5);
        let failure = PerProcess::<Mutex<Option<(Instant, Error)>>>::new();
        Identity::Refreshed(Refresher::new(Box::new(move || {
            let mut failure = failure.lock();
            if let Some((_, error)) = failure.as_ref().filter(|(at, _)| at.elapsed() < PAUSE) {
                return Err(error.clone());
            }
            self.run().and_then(|answer| credentials_in(&answer)).map_err(|error| {
                if error.kind == Kind::Cancelled {
                    return error;
                }
                let error = error.during("the AWS profile's credential_process");
                failure.insert((Instant::now(), error.with_kind(Kind::Permission))).1.clone()
            })
        })))
    }

    fn run(&self) -> Result<Value> {
        const MAX_OUTPUT: u64 = 1 << 20;
        let words = shlex::split(&self.command).filter(|words| !words.is_empty());
        let words = words.ok_or_else(|| Error::invalid("its quotes do not match"))?;
        let mut command = Command::new(&*local_path(words[0].as_ref()));
        // SAFETY: the function makes only a system call.
        unsafe { command.pre_exec(unblock_signals) };
        let mut child =
            command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().map_err(
                |error| Error::from(error).during(format!("run {}, without a shell", words[0])),
            )?;
        let deadline = Instant::now() + Duration::from_secs(self.timeout_seconds.into());
        let output = Output(child.stdout.take().expect("it is piped"), deadline);
        // The answer ends with its JSON: an agent that the command starts may keep the pipe open.
        let mut answers =
            serde_json::Deserializer::from_reader(BufReader::new(output.take(MAX_OUTPUT)))
                .into_iter();
        let answer = answers.next().and_then(Result::ok);
        let status = loop {
            match (child.try_wait(), check_time(deadline)) {
                (Ok(None), Ok(())) => std::thread::sleep(Duration::from_millis(POLL_MS.into())),
                (Ok(None), Err(error)) => {
                    let _ = (child.kill(), child.wait());
                    return Err(error);
                }
                // A program that ignores SIGCHLD leaves no status to get.
                (status, _) => break status.ok().flatten(),
            }
        };
        match status.filter(|status| !status.success()) {
            Some(status) => Err(Error::invalid(format!("it has failed, with {status}"))),
            None => answer.ok_or_else(|| Error::invalid("it has printed no JSON")),
        }
    }
}

fn credentials_in(answer: &Value) -> Result<(Credentials, Option<Duration>)> {
    let text = |name| answer[name].as_str().filter(|text| !text.is_empty());
    let credentials =
        Credentials::new(["AccessKeyId", "SecretAccessKey", "SessionToken"].map(text))?;
    let credentials = credentials.filter(|found| found.key.is_some() && answer["Version"] == 1);
    let problem = "its answer must have Version 1, AccessKeyId and SecretAccessKey";
    let lifetime = |time| {
        let end = chrono::DateTime::parse_from_rfc3339(time)
            .map_err(|_| Error::invalid("its Expiration is not a time with a zone"))?;
        let left = SystemTime::from(end).duration_since(SystemTime::now());
        left.map_err(|_| Error::invalid("its credentials have expired"))
    };
    let credentials = credentials.ok_or_else(|| Error::invalid(problem))?;
    Ok((credentials, text("Expiration").map(lifetime).transpose()?))
}
