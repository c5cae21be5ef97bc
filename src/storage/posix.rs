//! The backend for local files and block devices.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::cufile::{DeviceRoute, check_gds};
use super::syscall::{fcntl, file_system, is_on_nfs, open, proc_path, retry_on_eintr, transfer};
use super::thread_descriptors::ThreadDescriptors;
use super::{Direction, Mapping, OpenMode, Piece, Retry, Storage, disk, uring};
use crate::config::CompatMode;
use crate::error::{Error, Kind, Result};
use crate::process::MadeOnce;

/// An open local file or block device, with the extra descriptors and the mapping that it gains in use.
pub struct PosixFile {
    /// This field is first, so that cuFile deregisters a descriptor before the descriptor is closed.
    route: MadeOnce<DeviceRoute>,
    buffered: File,
    /// A second descriptor with `O_DIRECT`, opened on first use. It stays open, since closing any
    /// descriptor would release the process's locks on the file.
    direct: MadeOnce<Result<File>>,
    direct_refused: AtomicBool,
    thread_descriptors: ThreadDescriptors,
    mapping: OnceBox<Mapping>,
    disk: MadeOnce<PathBuf>,
    name: String,
    mode: OpenMode,
    compat_mode: CompatMode,
    /// The metadata as it was at the open.
    metadata: Metadata,
}

impl PosixFile {
    /// Opens or creates `path`. In compat mode OFF, the open fails unless cuFile accepts the file.
    pub fn open(path: &Path, mode: OpenMode, permissions: u32, compat: CompatMode) -> Result<Self> {
        DeviceRoute::check_before_open(compat, mode)?;
        // cuFile may yet refuse the file, and a failed open must lose no data.
        let flags = if compat == CompatMode::Off { mode.without_truncation() } else { mode }.0;
        // Without O_DSYNC, NFS sends whole pages, with stale bytes over those that other nodes wrote.
        let may_be_shared = mode.writes() && !mode.truncates() && !mode.appends();
        let dsync = if may_be_shared && is_on_nfs(path) { libc::O_DSYNC } else { 0 };
        let open_with = |more| open(path, flags | dsync | more, permissions);
        // Without O_NONBLOCK, opening a named pipe would wait for its other end.
        let file = match open_with(libc::O_NONBLOCK) {
            Err(leased) if leased.is_errno(libc::EWOULDBLOCK) => open_with(0),
            Err(pipe) if pipe.is_errno(libc::ENXIO) => Err(pipe.with_remedy("is it a pipe?")),
            outcome => outcome,
        }?;
        fcntl(file.as_raw_fd(), libc::F_SETFL, flags & libc::O_APPEND)?;
        let kept = flags & (libc::O_ACCMODE | libc::O_APPEND);
        let opened = Self::new(file, path.display().to_string(), OpenMode(kept), compat);
        if opened.is_err() && flags & libc::O_EXCL != 0 {
            // This call created the file, which would make a second attempt fail.
            let _ = fs::remove_file(path);
        }
        let opened = opened?;
        if mode.0 != flags {
            opened.truncate_at_open()?;
        }
        Ok(opened)
    }

    /// Opens the file behind `fd` with a descriptor of its own; `fd` stays the caller's.
    pub fn from_descriptor(fd: RawFd, compat: CompatMode) -> Result<Self> {
        let flags = fcntl(fd, libc::F_GETFL, 0)?;
        if flags & libc::O_PATH != 0 {
            return Err(Error::invalid("it was opened with O_PATH, which allows no I/O"));
        }
        let mode = OpenMode(flags & (libc::O_ACCMODE | libc::O_APPEND | libc::O_SYNC));
        DeviceRoute::check_before_open(compat, mode)?;
        let file = if flags & libc::O_DIRECT == 0 {
            // SAFETY: the duplicate has no other owner.
            unsafe { File::from_raw_fd(fcntl(fd, libc::F_DUPFD_CLOEXEC, 3)?) }
        } else {
            // A duplicate would share O_DIRECT, which unaligned transfers cannot use.
            open(&proc_path(fd), mode.0, 0)?
        };
        let name = fs::read_link(proc_path(fd))
            .map_or_else(|_| format!("descriptor {fd}"), |path| path.display().to_string());
        Self::new(file, name, mode, compat)
    }

    fn new(buffered: File, name: String, mode: OpenMode, compat_mode: CompatMode) -> Result<Self> {
        let metadata = buffered.metadata()?;
        if metadata.is_dir() {
            return Err(Error::from_errno(libc::EISDIR));
        }
        if metadata.file_type().is_fifo() || metadata.file_type().is_socket() {
            return Err(Error::invalid("it is a pipe or a socket, which has no offsets"));
        }
        let file = Self {
            route: MadeOnce::new(),
            buffered,
            direct: MadeOnce::new(),
            direct_refused: AtomicBool::new(false),
            thread_descriptors: ThreadDescriptors::new(),
            mapping: OnceBox::new(),
            disk: MadeOnce::new(),
            name,
            mode,
            compat_mode,
            metadata,
        };
        if compat_mode == CompatMode::Off {
            // Since CUDA 12.2, cuFile also takes a descriptor without O_DIRECT.
            let fd = file.direct_descriptor().unwrap_or(file.descriptor());
            // SAFETY: the file drops its route before its descriptors.
            let route = unsafe { DeviceRoute::required(&file.name, fd) }?;
            file.route.get_or_init(|| route);
        }
        Ok(file)
    }

    /// Returns the path to show in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes messages show `path` in place of the path that was opened.
    pub fn with_name(self, path: &Path) -> Self {
        Self { name: path.display().to_string(), ..self }
    }

    /// Returns the device and inode numbers, which are equal for all handles of one file.
    pub fn identity(&self) -> (u64, u64) {
        (self.metadata.dev(), self.metadata.ino())
    }

    /// Truncates a regular file to zero bytes, as an open in mode "w" does.
    pub fn truncate_at_open(&self) -> Result<()> {
        if self.metadata.is_file() && self.metadata.len() > 0 { self.truncate(0) } else { Ok(()) }
    }

    /// Returns the access mode, without the flags that only matter during an open.
    pub fn mode(&self) -> OpenMode {
        self.mode
    }

    /// Returns the compat mode with which the file was opened.
    pub fn compat_mode(&self) -> CompatMode {
        self.compat_mode
    }

    /// Returns the route, chosen on first use so that I/O on host memory alone never loads cuFile.
    pub fn device_route(&self) -> &DeviceRoute {
        self.route.get_or_init(|| {
            if self.compat_mode == CompatMode::On {
                return DeviceRoute::new(&self.name, None, "compat mode is ON".into());
            }
            let direct =
                check_gds(self.mode, self.descriptor()).and_then(|()| self.direct_descriptor());
            // SAFETY: the file drops its route before its descriptors.
            unsafe { DeviceRoute::auto(&self.name, direct) }
        })
    }

    /// Returns whether cuFile's stream-ordered calls are safe for this transfer.
    pub fn suits_stream_call(&self, direction: Direction, piece: Piece) -> bool {
        const GPFS: u64 = 0x4750_4653;
        const WEKA: u64 = 0x1803_1977;
        // Past the end, cuFile overwrites the buffer, and some releases of Lustre crash.
        let is_within = || self.size().is_ok_and(|size| piece.end() <= size);
        !matches!(file_system(self.descriptor()), Some(GPFS | WEKA))
            && (direction == Direction::Write || is_within())
    }

    /// Returns the descriptor that goes through the page cache.
    pub fn descriptor(&self) -> RawFd {
        self.buffered.as_raw_fd()
    }

    /// Returns the `O_DIRECT` descriptor, opening it on first use. A failure is remembered.
    pub fn direct_descriptor(&self) -> Result<RawFd> {
        let reopen = || {
            if !self.metadata.is_file() && !self.metadata.file_type().is_block_device() {
                return Err(Error::unavailable("it is neither a regular file nor a block device"));
            }
            open(&proc_path(self.descriptor()), self.mode.0 | libc::O_DIRECT, 0)
        };
        let direct = self.direct.get_or_init(|| {
            let outcome = reopen().map_err(|error| error.during("direct I/O is not available"));
            outcome.inspect_err(|error| self.give_up_direct(error))
        });
        Ok(direct.as_ref().map_err(|error| error.clone().with_kind(Kind::Unavailable))?.as_raw_fd())
    }

    /// Runs `call` on the direct descriptor. None means to try again through the page cache.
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

    /// Returns a key that is equal for files on one disk, whichever partition they are on.
    pub fn disk(&self) -> &Path {
        self.disk.get_or_init(|| disk::sysfs_folder(&self.metadata))
    }

    /// Returns the file that [`Self::descriptor`] belongs to.
    pub fn file(&self) -> &File {
        &self.buffered
    }

    /// Returns the mapping, if [`Self::map`] has made one.
    pub fn mapping(&self) -> Option<&Mapping> {
        self.mapping.get()
    }

    /// Maps `range` for reading, and loads its pages if `populates`. A file has at most one mapping.
    pub fn map(&self, range: Range<u64>, populates: bool) -> Result<&Mapping> {
        let fresh = Box::new(Mapping::new(&self.buffered, range, populates)?);
        self.mapping.set(fresh).map_err(|_| Error::invalid("it is mapped already"))?;
        Ok(self.mapping().expect("it has just been set"))
    }

    /// Sets the file's size, which may also grow it.
    pub fn truncate(&self, size: u64) -> Result<()> {
        Ok(self.buffered.set_len(size)?)
    }

    /// Reserves disk space for the first `size` bytes, and grows a shorter file to that size.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        // `posix_fallocate` is avoided: its emulation writes zeros, and so races with other writers.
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
        retry_on_eintr(|| unsafe { libc::fallocate64(fd, 0, offset as i64, size as i64) }).map(drop)
    }

    /// Flushes data and metadata to the disk.
    pub fn sync(&self) -> Result<()> {
        Ok(self.buffered.sync_all()?)
    }

    /// Closes the file. Unlike a drop, this reports errors that network file systems delay until a close.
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

impl Storage for PosixFile {
    fn size(&self) -> Result<u64> {
        if !self.metadata.file_type().is_block_device() {
            return Ok(self.buffered.metadata()?.len());
        }
        const BLKGETSIZE64: libc::Ioctl = libc::_IOR::<u64>(0x12, 114);
        let mut size = 0_u64;
        // SAFETY: this request writes one u64.
        retry_on_eintr(|| unsafe { libc::ioctl(self.descriptor(), BLKGETSIZE64, &mut size) })?;
        Ok(size)
    }

    unsafe fn transfer(&self, direction: Direction, piece: Piece, _: Retry) -> Result<usize> {
        // SAFETY: the caller lends the memory to this call.
        unsafe { transfer(self.descriptor(), direction, piece) }
    }

    unsafe fn transfer_direct(&self, direction: Direction, piece: Piece) -> Result<Option<usize>> {
        // SAFETY: the caller lends the memory to this call.
        self.try_direct(|fd| unsafe { transfer(fd, direction, piece) })
    }

    unsafe fn write_pair_direct(&self, neighbours: [Piece; 2]) -> Result<usize> {
        let parts = neighbours
            .map(|piece| libc::iovec { iov_base: piece.address as _, iov_len: piece.size });
        let offset = neighbours[0].offset as i64;
        // SAFETY: the caller lends the memory to this call.
        let write =
            |fd| retry_on_eintr(|| unsafe { libc::pwritev64(fd, parts.as_ptr(), 2, offset) });
        Ok(self.try_direct(write)?.unwrap_or(0))
    }

    fn for_this_thread(&self) -> Option<&dyn Storage> {
        let reopen = || open(&proc_path(self.descriptor()), libc::O_RDONLY, 0);
        self.metadata.is_file().then(|| self.thread_descriptors.for_this_thread(reopen))?
    }

    unsafe fn read_all_direct(&self, pieces: &[Piece]) -> Vec<usize> {
        // SAFETY: the caller lends the memory to this call.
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
        read == 1 || file_system(self.descriptor()) == Some(libc::TMPFS_MAGIC as u64)
    }

    fn prepare_direct_write(&self, offset: u64, size: u64) {
        // ext4 and XFS serialize writes that extend a file, and can reserve space quickly.
        const BENEFITING: [u64; 2] = [libc::EXT4_SUPER_MAGIC as u64, libc::XFS_SUPER_MAGIC as u64];
        if self.metadata.is_file()
            && self.size().is_ok_and(|current| current < offset + size)
            && file_system(self.descriptor()).is_some_and(|magic| BENEFITING.contains(&magic))
        {
            // If this fails, the writes will say why and where.
            let _ = self.fallocate(offset, size);
        }
    }
}
