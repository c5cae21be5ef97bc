//! NVRTC, the compiler of CUDA C++. It needs no driver.

mod architecture;
mod installation;
mod program;
mod search;
mod signals;
mod table;
mod visit;

pub use architecture::Architecture;
pub use installation::Installation;
pub use program::{Code, Header, Program};
