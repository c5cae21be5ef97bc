//! The file driver through which libhdf5 works on a transaction, and never on the file itself.
//!
//! libhdf5 changes its structures in place, and cannot recover from a write that fails. So none fails
//! for it: the failure is noted, and the transaction is dropped.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard};

use super::library::{Hid, Table};
use crate::array::hdf5::file::{ALIGNED_FROM, ALIGNMENT, Transaction};
use crate::error::{Error, Result, catch_panic};
use crate::process::PerProcess;
use crate::sync::lock;

/// What the holder of libhdf5's lock shares with the driver.
#[derive(Default)]
struct Call {
    /// Tells its file from any that libhdf5 has failed to close earlier.
    number: u64,
    transaction: Option<NonNull<Transaction>>,
    /// The superblock's offset.
    base: u64,
    size: u64,
    open_files: usize,
    /// The first read or write that has failed.
    failure: Option<Error>,
}

// SAFETY: the transaction is used only by the thread that has lent it.
unsafe impl Send for Call {}

fn call() -> MutexGuard<'static, Call> {
    static CALL: PerProcess<Mutex<Call>> = PerProcess::new();
    lock(CALL.get_or_init(Mutex::default))
}

/// Fails from a failed read or write on. libhdf5 takes some failures to mean that a thing is absent.
pub fn check_transfers() -> Result<()> {
    call().failure.clone().map_or(Ok(()), Err)
}

/// Whatever file libhdf5 opens during `calls` is the transaction, whose superblock is at `base`. Returns
/// the size that libhdf5 has given it.
pub fn lend(
    _: &Table,
    transaction: &mut Transaction,
    base: u64,
    calls: impl FnOnce() -> Result<()>,
) -> Result<u64> {
    let (number, size) = (call().number + 1, transaction.committed_size());
    *call() = Call { number, transaction: Some(transaction.into()), base, size, ..Call::default() };
    let result = catch_panic(calls);
    let ended = std::mem::replace(&mut *call(), Call { number, ..Call::default() });
    ended.failure.map_or(result, Err)?;
    assert!(ended.open_files == 0, "libhdf5 has written all, and closed the file");
    Ok(ended.size)
}

#[repr(C)]
struct File {
    /// H5FD_t, with room to grow.
    libhdf5s: [u64; 32],
    call_number: u64,
    /// The end of what libhdf5 has allocated.
    allocated: u64,
}

impl File {
    /// Notes a failure. False after one.
    fn transfer(&self, action: impl FnOnce(&mut Call, &mut Transaction) -> Result<()>) -> bool {
        let call = &mut *call();
        let Some(mut transaction) = call.transaction.filter(|_| call.number == self.call_number)
        else {
            return false;
        };
        // SAFETY: `lend` has the transaction borrowed for as long as the pointer is set.
        let done = catch_panic(|| action(call, unsafe { transaction.as_mut() }));
        done.map_err(|failure| _ = call.failure.get_or_insert(failure)).is_ok()
    }
}

/// Makes the driver known, and returns the file access properties that choose it.
pub fn register(table: &Table) -> Result<Hid> {
    const ANY_UNRESERVED_NUMBER: usize = 40_000;
    // Each kind of metadata shares the free space of the first kind, and the heap that of raw data.
    const FREE_LISTS: [usize; 4] = [1 | 1 << 32, 1 | 3 << 32, 3 | 1 << 32, 1];
    macro_rules! words {
        ($($function:expr),*) => { [$($function as *const () as usize),*] };
    }
    // H5FD_class_t, all of whose fields take a word. 1.14 added some at three places.
    let has_more = table.version >= [1, 14, 0];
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
    let access = table.properties("FILE_ACCESS")?;
    // SAFETY: the class is laid out as this release expects, and is copied.
    unsafe {
        table.H5Pset_driver(
            *access,
            table.H5FDregister(class.as_ptr().cast())?.keep(),
            ptr::null(),
        )?;
        table.H5Pset_alignment(*access, ALIGNED_FROM, ALIGNMENT)?;
    }
    Ok(access.keep())
}

extern "C" fn open(_: *const c_char, _: c_uint, _: Hid, _: u64) -> Box<File> {
    let mut call = call();
    call.open_files += 1;
    Box::new(File { libhdf5s: [0; 32], call_number: call.number, allocated: 0 })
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
        let (old, new) =
            from.split_at(
                transaction.committed_size().saturating_sub(offset).min(size as u64) as usize
            );
        if !old.is_empty() {
            transaction.write(offset, old, (offset != call.base).into());
        }
        call.size = call.size.max(offset + size as u64);
        if call.failure.is_some() {
            Ok(())
        } else {
            transaction.store.write_all(offset + old.len() as u64, new)
        }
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
