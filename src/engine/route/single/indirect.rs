//! A request whose range is read from memory, and whose result is stored there, in stream order.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::router::{FileCall, Router};
use super::work::SingleWork;
use crate::engine::checks::check_range;
use crate::engine::file::File;
use crate::engine::request::{Outcome, RequestTarget, Routes, Work};
use crate::error::{Error, Kind, Native, Result};
use crate::staging::Transfer;
use crate::storage::Piece;

/// The host addresses of an indirect call's arguments, which stay valid until it completes.
#[derive(Clone, Copy)]
pub struct IndirectArguments {
    pub size: usize,
    pub offset: usize,
    pub buffer_offset: usize,
    pub result: usize,
}

/// A range that is read from memory when the stream gets to its request.
#[derive(Clone)]
pub(crate) struct IndirectRange {
    /// The address that the buffer offset is counted from.
    pub buffer: usize,
    pub arguments: IndirectArguments,
    /// The addresses that the range may have.
    pub allocation: Range<usize>,
}

impl IndirectRange {
    fn current_range(&self) -> Result<Piece> {
        // SAFETY: the addresses are valid. Earlier work on the stream may have written there.
        let read = |place: usize| unsafe { (place as *const isize).read_volatile() };
        let IndirectArguments { size, offset, buffer_offset, .. } = self.arguments;
        let (size, offset) = (read(size) as usize, read(offset) as u64);
        check_range(offset, size as u64)?;
        let start = self.buffer.checked_add_signed(read(buffer_offset));
        let fits = |&start: &usize| {
            self.allocation.start <= start
                && start.checked_add(size).is_some_and(|end| end <= self.allocation.end)
        };
        let address = start.filter(fits).ok_or_else(|| {
            Error::invalid(format!("{size} bytes from there leave the buffer's allocation"))
        })?;
        Ok(Piece { offset, address, size })
    }
}

/// The work of an indirect call. Each task is one thread's share of the actual work's tasks.
pub(crate) struct IndirectWork {
    pub range: IndirectRange,
    pub file: Arc<File>,
    pub call: FileCall,
    /// The work of `call`, for the buffer's first byte. It serves where the range does not matter.
    pub first_byte: SingleWork,
    /// The work for the real range. It starts empty, and is made when the stream gets here.
    pub actual: OnceLock<Result<SingleWork>>,
}

impl IndirectWork {
    fn actual(&self) -> Option<&SingleWork> {
        let make = || {
            let call = FileCall { whole: self.range.current_range()?, ..self.call.clone() };
            let (storage, resources) = (self.file.storage()?, self.file.context.resources());
            let router = Router { call, storage, resources };
            Ok(router.work(self.transfer().copy_path.clone(), false, false))
        };
        self.actual.get_or_init(make).as_ref().ok()
    }
}

impl Work for IndirectWork {
    fn transfer(&self) -> &Transfer {
        self.first_byte.transfer()
    }

    fn tasks(&self) -> u64 {
        self.threads() as u64
    }

    fn threads(&self) -> usize {
        self.call.settings.nthreads
    }

    fn describe(&self) -> String {
        format!("indirect {} of {}", self.direction().verb(), self.file.name())
    }

    fn routes(&self) -> Routes {
        self.first_byte.routes()
    }

    /// Monitors see the range as it is at the call.
    fn target(&self) -> RequestTarget {
        let (offset, size) =
            self.range.current_range().map_or((0, 0), |range| (range.offset, range.size));
        RequestTarget { offset, size, ..self.first_byte.target() }
    }

    unsafe fn run(&self, lanes: &mut dyn Iterator<Item = u64>) {
        let actual = self.actual();
        let count = actual.map_or(0, Work::tasks);
        let is_useful = |task: &u64| actual.is_some_and(|work| work.next_useful(*task) == *task);
        let mut tasks =
            lanes.flat_map(|lane| (lane..count).step_by(self.threads()).take_while(is_useful));
        match actual {
            // SAFETY: the range lies in the buffer's allocation, which the caller keeps valid.
            Some(work) => unsafe { work.run(&mut tasks) },
            None => tasks.for_each(drop),
        }
    }

    fn next_useful(&self, lane: u64) -> u64 {
        lane
    }

    fn interrupt(&self, cause: &Error) {
        if self.transfer().retry.is_some()
            && let Ok(work) = self.actual.get_or_init(|| Err(cause.clone()))
        {
            work.interrupt(cause);
        }
    }

    fn fail_remaining(&self, cause: Error) {
        if let Ok(work) = self.actual.get_or_init(|| Err(cause.clone())) {
            work.fail_remaining(cause);
        }
    }

    fn moved(&self) -> usize {
        self.actual.get().into_iter().flatten().map(|work| work.moved()).sum()
    }

    fn conclude(&self) -> Outcome {
        let outcome = match self.actual.get().expect("the work has run or failed") {
            Ok(work) => work.conclude(),
            Err(error) => error.clone().during(self.describe()).into(),
        };
        let result =
            outcome.error.as_ref().map_or(outcome.done as i64, |error| -i64::from(errno_of(error)));
        // SAFETY: the result's address is valid until the request completes.
        unsafe { (self.range.arguments.result as *mut i64).write_volatile(result) };
        outcome
    }
}

fn errno_of(error: &Error) -> i32 {
    match (error.native, error.kind) {
        (Native::Errno(errno), _) => errno,
        (_, Kind::InvalidArgument) => libc::EINVAL,
        (_, Kind::Cancelled) => libc::ECANCELED,
        _ => libc::EIO,
    }
}
