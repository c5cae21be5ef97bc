//! Remote files, against scripted servers.

mod bad_replies;
mod credentials;
mod reading;
mod retries;
mod uploads;
mod urls;
mod webhdfs;
