//! An HDF5 file in use: its lock, its cached metadata, its free space and its atomic commits.

mod lease;
mod lock;
mod space;
mod superblock;
mod transaction;
mod view;
mod waiting;

pub use self::lease::{Interruption, Lease};
pub use self::lock::LockPurpose;
pub use self::space::{ALIGNED_FROM, ALIGNMENT};
pub use self::transaction::{Transaction, WriteOrder};
pub use self::view::FileView;
