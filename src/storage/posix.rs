//! Files, through system calls.

use std::ffi::{CString, c_int};
use std::fs::{self, File, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::remote::RetryControl;
use super::spares::Spares;
use super::{DeviceRoute, Direction, Mapping, OpenMode, Piece, Storage, disk, uring};
use crate::config::CompatMode;
use crate::error::{Error, Kind, Result};
use crate::process::MadeOnce;

pub struct PosixFile {
    /// First, so that cuFile lets go of a descriptor before it is closed.
    route: MadeOnce<DeviceRoute>,
    buffered: File,
    /// A second descriptor with `O_DIRECT`, opened on first use. Closing a spare one would release
    /// the process's locks on the file.
    direct: MadeOnce<Result<File>>,
    direct_refused: AtomicBool,
    spares: Spares,
    mapping: OnceBox<Mapping>,
    disk: MadeOnce<PathBuf>,
    name: String,
    mode: OpenMode,
    compat_mode: CompatMode,
    at_open: Metadata,
}

/// Makes a system call, again if a signal interrupts it.
pub(super) fn retrying(mut call: impl FnMut() -> isize) -> Result<usize> {
    loop {
        if let Ok(result) = usize::try_from(call()) {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error.into());
        }
    }
}

pub(super) fn c_path(path: &Path) -> Result<CString> {
    CString::new(path.as_os_str().as_bytes())
        .map_err(|_| Error::invalid("the path holds a NUL byte"))
}

fn open(path: &Path, flags: c_int, permissions: u32) -> Result<File> {
    let path = c_path(path)?;
    let flags = flags | libc::O_CLOEXEC | libc::O_NOCTTY;
    // SAFETY: `path` is a C string, and the new descriptor has no other owner.
    unsafe {
        let fd = retrying(|| libc::open64(path.as_ptr(), flags, permissions) as isize)?;
        Ok(File::from_raw_fd(fd as RawFd))
    }
}

/// Names the very file that `fd` refers to, even after a rename or an unlink.
pub(super) fn path_of(fd: RawFd) -> PathBuf {
    format!("/proc/self/fd/{fd}").into()
}

/// A file that is missing is where its folder is.
fn is_on_nfs(path: &Path) -> bool {
    let file_system = |path: &Path| {
        let (path, mut info) = (c_path(path).ok()?, MaybeUninit::<libc::statfs>::uninit());
        // SAFETY: `path` is a C string, and `info` is read only after the call has filled it.
        unsafe {
            (libc::statfs(path.as_ptr(), info.as_mut_ptr()) == 0).then(|| info.assume_init().f_type)
        }
    };
    file_system(path).or_else(|| file_system(&path.with_file_name(".")))
        == Some(libc::NFS_SUPER_MAGIC)
}

fn control(fd: RawFd, command: c_int, argument: c_int) -> Result<c_int> {
    // SAFETY: the commands used here take an integer, and fail on a bad descriptor.
    retrying(|| unsafe { libc::fcntl(fd, command, argument) as isize }).map(|flags| flags as c_int)
}

impl PosixFile {
    pub fn open(path: &Path, mode: OpenMode, permissions: u32, compat: CompatMode) -> Result<Self> {
        DeviceRoute::check_before_open(compat, mode)?;
        // cuFile may yet refuse the file, and a failed open must lose no data.
        let flags = if compat == CompatMode::Off { mode.without_truncation() } else { mode }.0;
        // NFS's client otherwise sends whole pages, with stale bytes over those that other nodes have written.
        let may_be_shared = mode.writes() && !mode.truncates() && !mode.appends();
        let exact = if may_be_shared && is_on_nfs(path) { libc::O_DSYNC } else { 0 };
        // Without O_NONBLOCK, opening a named pipe would wait for its other end.
        let file = match open(path, flags | exact | libc::O_NONBLOCK, permissions) {
            Err(leased) if leased.is_errno(libc::EWOULDBLOCK) => {
                open(path, flags | exact, permissions)
            }
            Err(pipe) if pipe.is_errno(libc::ENXIO) => Err(pipe.with_remedy("is it a pipe?")),
            outcome => outcome,
        }?;
        control(file.as_raw_fd(), libc::F_SETFL, flags & libc::O_APPEND)?;
        let kept = flags & (libc::O_ACCMODE | libc::O_APPEND);
        let opened = Self::new(file, path.display().to_string(), OpenMode(kept), compat)
            .inspect_err(|_| {
                // The file is this call's own, and would make a second attempt fail.
                if flags & libc::O_EXCL != 0 {
                    let _ = fs::remove_file(path);
                }
            })?;
        if mode.0 != flags {
            opened.empty()?;
        }
        Ok(opened)
    }

    /// Uses a descriptor of its own; `fd` stays the caller's.
    pub fn from_descriptor(fd: RawFd, compat: CompatMode) -> Result<Self> {
        let flags = control(fd, libc::F_GETFL, 0)?;
        if flags & libc::O_PATH != 0 {
            return Err(Error::invalid("it was opened with O_PATH, which allows no I/O"));
        }
        let mode = OpenMode(flags & (libc::O_ACCMODE | libc::O_APPEND | libc::O_SYNC));
        DeviceRoute::check_before_open(compat, mode)?;
        let file = if flags & libc::O_DIRECT == 0 {
            // SAFETY: the duplicate has no other owner.
            unsafe { File::from_raw_fd(control(fd, libc::F_DUPFD_CLOEXEC, 3)?) }
        } else {
            // A duplicate would share O_DIRECT, which unaligned transfers cannot use.
            open(&path_of(fd), mode.0, 0)?
        };
        let name = fs::read_link(path_of(fd))
            .map_or_else(|_| format!("descriptor {fd}"), |path| path.display().to_string());
        Self::new(file, name, mode, compat)
    }

    fn new(buffered: File, name: String, mode: OpenMode, compat_mode: CompatMode) -> Result<Self> {
        let at_open = buffered.metadata()?;
        if at_open.is_dir() {
            return Err(Error::from_errno(libc::EISDIR));
        }
        if at_open.file_type().is_fifo() || at_open.file_type().is_socket() {
            return Err(Error::invalid("it is a pipe or a socket, which has no offsets"));
        }
        let file = Self {
            route: MadeOnce::new(),
            buffered,
            direct: MadeOnce::new(),
            direct_refused: AtomicBool::new(false),
            spares: Spares::new(),
            mapping: OnceBox::new(),
            disk: MadeOnce::new(),
            name,
            mode,
            compat_mode,
            at_open,
        };
        if compat_mode == CompatMode::Off {
            let route = DeviceRoute::required(&file)?;
            file.route.get_or_init(|| route);
        }
        Ok(file)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes messages speak of another path than the one that was opened.
    pub fn named(self, path: &Path) -> Self {
        Self { name: path.display().to_string(), ..self }
    }

    /// Equal for all handles of one file.
    pub fn identity(&self) -> (u64, u64) {
        (self.at_open.dev(), self.at_open.ino())
    }

    /// What mode w does at an open.
    pub fn empty(&self) -> Result<()> {
        if self.at_open.is_file() && self.at_open.len() > 0 { self.truncate(0) } else { Ok(()) }
    }

    pub fn mode(&self) -> OpenMode {
        self.mode
    }

    pub fn compat_mode(&self) -> CompatMode {
        self.compat_mode
    }

    /// Chosen on first use, so that a file used only with host memory never loads cuFile.
    pub fn device_route(&self) -> &DeviceRoute {
        self.route.get_or_init(|| DeviceRoute::best_available(self))
    }

    pub fn descriptor(&self) -> RawFd {
        self.buffered.as_raw_fd()
    }

    pub fn direct_descriptor(&self) -> Result<RawFd> {
        let reopen = || {
            if !self.at_open.is_file() && !self.at_open.file_type().is_block_device() {
                return Err(Error::unavailable("it is neither a regular file nor a block device"));
            }
            open(&path_of(self.descriptor()), self.mode.0 | libc::O_DIRECT, 0)
        };
        let direct = self.direct.get_or_init(|| {
            let outcome = reopen().map_err(|error| error.during("direct I/O is not available"));
            outcome.inspect_err(|error| self.give_up_direct(error))
        });
        direct
            .as_ref()
            .map(File::as_raw_fd)
            .map_err(|error| error.clone().with_kind(Kind::Unavailable))
    }

    /// None if `call` must be made again through the page cache.
    fn try_direct(&self, call: impl FnOnce(RawFd) -> Result<usize>) -> Result<Option<usize>> {
        let Ok(fd) = self.direct_descriptor() else { return Ok(None) };
        match call(fd) {
            Err(error) if error.is_errno(libc::EINVAL) || error.is_errno(libc::EOPNOTSUPP) => {
                self.give_up_direct(&error.during("direct I/O was refused"));
                Ok(None)
            }
            // The kernel cannot pin every kind of memory that it can copy to.
            Err(error) if error.is_errno(libc::EFAULT) || error.is_errno(libc::ENOMEM) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn give_up_direct(&self, reason: &Error) {
        if !self.direct_refused.swap(true, Relaxed) {
            log::info!("{} uses the page cache: {reason}", self.name);
        }
    }

    /// The file system's magic number, as in `statfs`.
    pub(super) fn file_system(&self) -> Option<u64> {
        let mut info = MaybeUninit::<libc::statfs>::uninit();
        // SAFETY: `info` is read only after the call has filled it.
        unsafe {
            let known = libc::fstatfs(self.descriptor(), info.as_mut_ptr()) == 0;
            known.then(|| info.assume_init().f_type as u64)
        }
    }

    /// Equal for files on one disk, whichever partition they are on.
    pub fn disk(&self) -> &Path {
        self.disk.get_or_init(|| disk::folder_of(&self.at_open))
    }

    pub fn file(&self) -> &File {
        &self.buffered
    }

    pub fn mapping(&self) -> Option<&Mapping> {
        self.mapping.get()
    }

    pub fn map(&self, range: Range<u64>, populates: bool) -> Result<&Mapping> {
        let fresh = Box::new(Mapping::new(&self.buffered, range, populates)?);
        self.mapping.set(fresh).map_err(|_| Error::invalid("it is mapped already"))?;
        Ok(self.mapping().expect("it has just been set"))
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        Ok(self.buffered.set_len(size)?)
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        // Not posix_fallocate, whose emulation writes zeros and so races with other writers.
        match self.fallocate(0, size) {
            Err(error) if error.is_errno(libc::EOPNOTSUPP) => {
                Err(Error::unavailable("the file system cannot reserve space")
                    .with_native(error.native)
                    .with_remedy("kvikio_file_truncate sets the size without reserving"))
            }
            outcome => outcome,
        }
    }

    fn fallocate(&self, offset: u64, size: u64) -> Result<()> {
        let fd = self.descriptor();
        // SAFETY: the call takes plain values.
        retrying(|| unsafe { libc::fallocate64(fd, 0, offset as i64, size as i64) as isize })
            .map(drop)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.buffered.sync_all()?)
    }

    /// Unlike a drop, reports what network file systems only say at close.
    pub fn close(self) -> Result<()> {
        let Self { route, buffered, .. } = self;
        drop(route);
        // SAFETY: the descriptor is ours, and Linux closes it even when the call is interrupted.
        let failed = unsafe { libc::close(buffered.into_raw_fd()) } != 0;
        match io::Error::last_os_error() {
            error if failed && error.kind() != io::ErrorKind::Interrupted => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// # Safety
/// As for [`Storage::transfer`].
pub(super) unsafe fn transfer(fd: RawFd, direction: Direction, piece: Piece) -> Result<usize> {
    let Piece { offset, address, size } = piece;
    // SAFETY: the caller's promise; the kernel checks the address.
    retrying(|| unsafe {
        match direction {
            Direction::Read => libc::pread64(fd, address as _, size, offset as i64),
            Direction::Write => libc::pwrite64(fd, address as _, size, offset as i64),
        }
    })
}

impl Storage for PosixFile {
    fn size(&self) -> Result<u64> {
        if !self.at_open.file_type().is_block_device() {
            return Ok(self.buffered.metadata()?.len());
        }
        const BLKGETSIZE64: libc::Ioctl = libc::_IOR::<u64>(0x12, 114);
        let mut size = 0_u64;
        // SAFETY: this request writes one u64.
        retrying(|| unsafe { libc::ioctl(self.descriptor(), BLKGETSIZE64, &mut size) as isize })?;
        Ok(size)
    }

    unsafe fn transfer(
        &self,
        direction: Direction,
        piece: Piece,
        _: Option<&RetryControl>,
    ) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { transfer(self.descriptor(), direction, piece) }
    }

    unsafe fn transfer_direct(&self, direction: Direction, piece: Piece) -> Result<Option<usize>> {
        // SAFETY: the caller's promise.
        self.try_direct(|fd| unsafe { transfer(fd, direction, piece) })
    }

    unsafe fn write_both_direct(&self, neighbours: [Piece; 2]) -> Result<usize> {
        let parts = neighbours
            .map(|piece| libc::iovec { iov_base: piece.address as _, iov_len: piece.size });
        let offset = neighbours[0].offset as i64;
        // SAFETY: the caller's promise.
        let write = |fd| retrying(|| unsafe { libc::pwritev64(fd, parts.as_ptr(), 2, offset) });
        Ok(self.try_direct(write)?.unwrap_or(0))
    }

    fn for_this_thread(&self) -> Option<&dyn Storage> {
        let reopen = || open(&path_of(self.descriptor()), libc::O_RDONLY, 0);
        Some(self.at_open.is_file().then(|| self.spares.for_this_thread(reopen))??)
    }

    unsafe fn read_all_direct(&self, pieces: &[Piece]) -> Vec<usize> {
        // SAFETY: the caller's promise.
        self.direct_descriptor().map_or(Vec::new(), |fd| unsafe { uring::read_all(fd, pieces) })
    }

    fn prefetch(&self, offset: u64, size: usize) {
        let (fd, advice) = (self.descriptor(), libc::POSIX_FADV_WILLNEED);
        // A size of 0 would mean the rest of the file.
        // SAFETY: the call takes plain values.
        unsafe { libc::posix_fadvise64(fd, offset as i64, size.max(1) as i64, advice) };
    }

    fn may_go_direct(&self) -> bool {
        !self.direct_refused.load(Relaxed)
    }

    fn is_cached(&self, offset: u64) -> bool {
        let mut byte = 0_u8;
        let into = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        // SAFETY: `into` describes `byte`.
        let read =
            unsafe { libc::preadv2(self.descriptor(), &into, 1, offset as i64, libc::RWF_NOWAIT) };
        // tmpfs does not know the flag, and has no disk to wait for.
        read == 1 || self.file_system() == Some(libc::TMPFS_MAGIC as u64)
    }

    fn prepare_direct_write(&self, offset: u64, size: u64) {
        // These two run writes that extend a file one at a time, and reserve space quickly.
        const GAINS: [u64; 2] = [libc::EXT4_SUPER_MAGIC as u64, libc::XFS_SUPER_MAGIC as u64];
        if self.at_open.is_file()
            && self.size().is_ok_and(|current| current < offset + size)
            && self.file_system().is_some_and(|magic| GAINS.contains(&magic))
        {
            // If this fails, the writes will say why and where.
            let _ = self.fallocate(offset, size);
        }
    }
}
