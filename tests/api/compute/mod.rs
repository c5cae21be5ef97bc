//! The CUDA layer: devices, memory, streams, graphs, modules and kernels.

mod allocating;
mod allocators;
mod capturing;
mod copying;
mod devices;
mod events;
mod host_kernels;
mod kernel_results;
mod launching;
mod modules;
mod pageable_access;
mod pools;
mod profiling;
mod repeated_launches;
