//! Requests for one range, or one strided selection, of one file.

pub(crate) mod bound;
pub(crate) mod indirect;
pub(crate) mod router;
pub(crate) mod work;
