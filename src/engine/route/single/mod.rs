//! Requests for one range, or one strided selection, of one file.

pub mod indirect;
pub mod on_stream;
pub mod router;
pub mod work;
