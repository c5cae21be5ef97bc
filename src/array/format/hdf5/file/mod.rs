//! An HDF5 file in use: its lock, its cached metadata, its free space and its atomic commits.

mod lease;
mod lock;
mod space;
mod superblock;
mod transaction;
mod view;
mod waiting;

pub(crate) use self::lease::{Interruption, Lease};
pub(crate) use self::lock::LockPurpose;
pub(crate) use self::space::{ALIGNED_FROM, ALIGNMENT};
pub(crate) use self::transaction::{Transaction, WriteOrder};
pub(crate) use self::view::FileView;
