//! The C API and the `kvikio` command, as users meet them. Each test has a process of its own.

// The tests play the part of a C program, so nearly every line is `unsafe` for the same reason.
#![allow(clippy::undocumented_unsafe_blocks)]

mod support;

mod arguments;
mod command;
mod cufile;
mod direct;
mod faults;
mod files;
mod futures;
mod lifetime;
mod memory;
mod middle_sized;
mod ordering;
mod scheduling;
mod settings;
mod transfers;
