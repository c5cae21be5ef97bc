//! The C API and the `kvikio` command, as users meet them. Each test has a process of its own.

// The tests play the part of a C program, so nearly every line is `unsafe` for the same reason.
#![allow(clippy::undocumented_unsafe_blocks)]

mod support;

mod arguments;
mod arrays;
mod batch_model;
mod batches;
mod command;
mod compute;
mod cufile;
mod cufile_requests;
mod direct;
mod faults;
mod files;
mod futures;
mod fuzzing;
mod graphs;
mod indirect;
mod lifetime;
mod mapping;
mod memory;
mod merging;
mod middle_sized;
mod monitors;
mod ordering;
mod paths;
mod publish;
mod real_nvrtc;
mod real_servers;
mod remote;
mod scheduling;
mod settings;
mod soak;
mod stream_failures;
mod stream_stress;
mod streams;
mod strided;
mod sweep;
mod system;
mod transfers;
