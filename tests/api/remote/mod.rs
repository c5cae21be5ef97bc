//! Remote files, against scripted servers.

mod bad_replies;
mod cloud_files;
mod credentials;
mod reading;
mod retries;
mod s3_replies;
mod uploads;
mod urls;
mod webhdfs;
