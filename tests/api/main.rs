//! Tests of the C API and the `kvikio` command. Each test has a process of its own.

// The tests play the part of a C program, so nearly every line is `unsafe` for the same reason.
#![allow(clippy::undocumented_unsafe_blocks)]

mod support;

mod arguments;
mod arrays;
mod batch_model;
mod batches;
mod busy_gpu;
mod command;
mod compute;
mod cufile;
mod cufile_requests;
mod direct_io;
mod faults;
mod files;
mod futures;
mod fuzzing;
mod graphs;
mod indirect_ranges;
mod lifetime;
mod mapping;
mod memory;
mod merged_reads;
mod monitors;
mod ordering;
mod path_batches;
mod publish;
mod real_nvrtc;
mod real_servers;
mod remote;
mod scheduling;
mod series;
mod settings;
mod shared_buffers;
mod snapshots;
mod soak;
mod stream_failures;
mod stream_steps;
mod stream_stress;
mod streams;
mod strided;
mod sweep;
mod system;
mod transfers;
