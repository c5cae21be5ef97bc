//! The file driver through which libhdf5 works on a transaction, and never on the file itself.
//!
//! libhdf5 changes its structures in place, and cannot recover from a write that fails. So the
//! driver reports success to libhdf5, records the failure, and the transaction is dropped.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr;

use super::call::{DriverCall, call};
use super::library::{Hdf5Lib, Hid};
use crate::array::format::hdf5::file::{ALIGNED_FROM, ALIGNMENT, Transaction};
use crate::error::{Result, catch_panic};

/// Runs `calls`, during which any file that libhdf5 opens is the transaction, with its superblock
/// at `base`. Returns the size that libhdf5 has given the file.
pub(crate) fn with_transaction(
    _: &Hdf5Lib,
    transaction: &mut Transaction,
    base: u64,
    calls: impl FnOnce() -> Result<()>,
) -> Result<u64> {
    let (number, size) = (call().number + 1, transaction.committed_size());
    *call() = DriverCall {
        number,
        transaction: Some(transaction.into()),
        base,
        size,
        ..DriverCall::default()
    };
    let result = catch_panic(calls);
    let ended = std::mem::replace(&mut *call(), DriverCall { number, ..DriverCall::default() });
    ended.failure.map_or(result, Err)?;
    assert!(ended.open_files == 0, "libhdf5 has written all, and closed the file");
    Ok(ended.size)
}

#[repr(C)]
struct File {
    /// H5FD_t, with room to grow.
    base: [u64; 32],
    call_number: u64,
    /// The end of what libhdf5 has allocated.
    allocated: u64,
}

impl File {
    /// Runs `action` on this file's transaction. Records a failure, and returns false for it.
    fn transfer(
        &self,
        action: impl FnOnce(&mut DriverCall, &mut Transaction) -> Result<()>,
    ) -> bool {
        let call = &mut *call();
        let own = call.transaction.filter(|_| call.number == self.call_number);
        let Some(mut transaction) = own else { return false };
        // SAFETY: `with_transaction` has the transaction borrowed for as long as the pointer is set.
        let done = catch_panic(|| action(call, unsafe { transaction.as_mut() }));
        done.map_err(|failure| _ = call.failure.get_or_insert(failure)).is_ok()
    }
}

/// Registers the driver with libhdf5, and returns the file access properties that choose it.
pub(crate) fn register(hdf5: &Hdf5Lib) -> Result<Hid> {
    const ANY_UNRESERVED_NUMBER: usize = 40_000;
    // Each kind of metadata shares the free space of the first kind, and the heap that of raw data.
    const FREE_LISTS: [usize; 4] = [1 | 1 << 32, 1 | 3 << 32, 3 | 1 << 32, 1];
    macro_rules! words {
        ($($function:expr),*) => { [$($function as *const () as usize),*] };
    }
    // H5FD_class_t, all of whose fields take a word. 1.14 added some at three places.
    let has_more = hdf5.version >= [1, 14, 0];
    let added = |words: &[usize]| if has_more { words.to_vec() } else { Vec::new() };
    let class = [
        &added(&[1 | ANY_UNRESERVED_NUMBER << 32])[..],
        &[c"kvikio".as_ptr() as usize, i64::MAX as usize, 1],
        &[0; 11],
        &words![open, close, compare, query],
        &[0; 3],
        &words![get_allocated, set_allocated, get_size],
        &[0],
        &words![read, write],
        &added(&[0; 4]),
        &[0],
        &words![truncate],
        &[0; 2],
        &added(&[0; 2]),
        &FREE_LISTS,
    ]
    .concat();
    let access = hdf5.properties("FILE_ACCESS")?;
    // SAFETY: the class is laid out as this release expects, and is copied.
    unsafe {
        let driver = hdf5.H5FDregister(class.as_ptr().cast())?.keep();
        hdf5.H5Pset_driver(*access, driver, ptr::null())?;
        hdf5.H5Pset_alignment(*access, ALIGNED_FROM, ALIGNMENT)?;
    }
    Ok(access.keep())
}

extern "C" fn open(_: *const c_char, _: c_uint, _: Hid, _: u64) -> Box<File> {
    let mut call = call();
    call.open_files += 1;
    Box::new(File { base: [0; 32], call_number: call.number, allocated: 0 })
}

extern "C" fn close(file: Box<File>) -> c_int {
    file.transfer(|call, _| {
        call.open_files -= 1;
        Ok(())
    });
    0
}

extern "C" fn compare(one: &File, other: &File) -> c_int {
    one.call_number.cmp(&other.call_number) as c_int
}

extern "C" fn query(_: *const File, flags: &mut c_ulong) -> c_int {
    const AGGREGATES: c_ulong = 0x1 | 0x10;
    *flags = AGGREGATES;
    0
}

extern "C" fn get_allocated(file: &File, _: c_int) -> u64 {
    file.allocated
}

extern "C" fn set_allocated(file: &mut File, _: c_int, end: u64) -> c_int {
    file.allocated = end;
    0
}

extern "C" fn get_size(_: &File, _: c_int) -> u64 {
    call().size
}

unsafe extern "C" fn read(
    file: &File,
    _: c_int,
    _: Hid,
    offset: u64,
    size: usize,
    into: *mut c_void,
) -> c_int {
    // SAFETY: libhdf5 passes a buffer of that size.
    let into = unsafe { std::slice::from_raw_parts_mut(into.cast::<u8>(), size) };
    if file.transfer(|_, transaction| transaction.read(offset, into)) { 0 } else { -1 }
}

unsafe extern "C" fn write(
    file: &File,
    _: c_int,
    _: Hid,
    offset: u64,
    size: usize,
    from: *const c_void,
) -> c_int {
    // SAFETY: libhdf5 passes a buffer of that size.
    let from = unsafe { std::slice::from_raw_parts(from.cast::<u8>(), size) };
    file.transfer(|call, transaction| {
        // What lies past the file's end can be written at once, and may be a whole dataset's fill values.
        let committed = transaction.committed_size().saturating_sub(offset).min(size as u64);
        let (old, new) = from.split_at(committed as usize);
        if !old.is_empty() {
            transaction.write(offset, old, (offset != call.base).into());
        }
        call.size = call.size.max(offset + size as u64);
        let end = offset + committed;
        if call.failure.is_some() { Ok(()) } else { transaction.store.write_all(end, new) }
    });
    0
}

extern "C" fn truncate(file: &File, _: Hid, _: u8) -> c_int {
    file.transfer(|call, _| {
        call.size = file.allocated;
        Ok(())
    });
    0
}
