//! NVRTC, the compiler of CUDA C++. It needs no driver.

mod architecture;
mod exit_handlers;
mod guard;
mod installation;
mod program;
mod search;
mod signals;
mod table;

pub use architecture::Architecture;
pub use installation::Installation;
pub(crate) use program::{CompiledCode, MemoryHeader, Program};
