//! `kvikio bench`: the speed of the user's own disk.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{BinaryBytes, ProgressBar, ProgressStyle};
use kvikio::internal::{
    Context, Device, Direction, Error, File, IoOptions, Kind, MemoryKind, Piece, Result, Stats,
    allocate, as_url, copy_memory, display_path,
};

use crate::target::Target;

const BLOCK: usize = 4 << 20;

/// Measures writes and reads of a scratch file in a folder, or only reads of an existing file.
pub fn run(path: &Path, size: u64, host_only: bool) -> Result<()> {
    if as_url(path).is_some() {
        return Err(Error::invalid("bench measures a disk, and takes no URL"));
    }
    let path = existing_or_folder(path);
    let shown = display_path(path);
    let Target { file, plain, is_scratch } = Target::open(path)?;
    let size = if is_scratch { size } else { size.min(file.size()?) } as usize;
    if size == 0 {
        return Err(Error::invalid(format!("there is nothing to measure in {shown}")));
    }
    let bench = Bench { buffer: Buffer::new(size, host_only)?, plain, file: Arc::new(file) };
    say!("{} at {shown}, with {}", BinaryBytes(size as u64), bench.buffer.description);
    if bench.buffer.host.is_none() {
        bench.file.route(|route| say!("Route: {route}"))?;
    }

    if is_scratch {
        bench.buffer.randomize(1)?;
        bench.measure("write and sync", Direction::Write)?;
    }
    bench.read("read, direct", true, false)?;
    bench.read("read, not cached", false, false)?;
    bench.read("read, cached", false, true)?;
    say!("All bytes were checked.");
    Ok(())
}

/// Returns the path, or its folder if the path names a file that does not exist.
fn existing_or_folder(path: &Path) -> &Path {
    let names_a_file = !path.as_os_str().as_bytes().ends_with(b"/");
    let Some(folder) = path.parent().filter(|_| names_a_file && !path.exists()) else {
        return path;
    };
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    if !folder.is_dir() {
        return path;
    }
    say!("{} does not exist, so its folder is measured.", display_path(path));
    folder
}

struct Bench {
    file: Arc<File>,
    /// The same file, opened without the library, to check the bytes.
    plain: fs::File,
    buffer: Buffer,
}

impl Bench {
    fn read(&self, label: &str, direct: bool, cached: bool) -> Result<()> {
        if direct && let Err(reason) = self.file.descriptor(true) {
            say!("{label:<18}skipped: {reason}");
            return Ok(());
        }
        Context::global()?.set_number("AUTO_DIRECT_IO_READ", direct.into())?;
        self.buffer.randomize(2)?;
        if !cached {
            let (fd, size) = (self.plain.as_raw_fd(), self.buffer.size as i64);
            // Dirty pages would stay cached.
            let _ = self.plain.sync_data();
            // SAFETY: the call takes plain values.
            unsafe { libc::posix_fadvise(fd, 0, size, libc::POSIX_FADV_DONTNEED) };
        }
        self.measure(label, Direction::Read)
    }

    fn measure(&self, label: &str, direction: Direction) -> Result<()> {
        let Buffer { address, size, .. } = self.buffer;
        let style = ProgressStyle::with_template("{msg:18}{wide_bar} {bytes}/{total_bytes}");
        let bar = ProgressBar::new(size as u64).with_message(label.to_owned());
        bar.set_style(style.expect("the template is valid"));

        let (start, whole) = (Instant::now(), Piece { offset: 0, address, size });
        // SAFETY: the buffer is not used, or freed, before the loop below has seen the end.
        let future = unsafe { self.file.submit(direction, whole, IoOptions::default()) }?;
        while future.wait_for(Duration::from_millis(50)).is_none() {
            bar.set_position(future.progress() as u64);
        }
        future.wait().into_result()?;
        if direction == Direction::Write {
            self.file.sync()?;
        }
        let seconds = start.elapsed().as_secs_f64();

        bar.set_message("checking");
        self.check(&bar)?;
        bar.finish_and_clear();
        say!("{label:<18}{:8.2} GB/s", size as f64 / seconds / 1e9);
        Ok(())
    }

    fn check(&self, bar: &ProgressBar) -> Result<()> {
        let (mut on_disk, mut in_memory) = (vec![0; BLOCK], vec![0; BLOCK]);
        for (at, size) in self.buffer.blocks() {
            bar.set_position(at as u64);
            self.plain.read_exact_at(&mut on_disk[..size], at as u64)?;
            // SAFETY: both ranges hold `size` bytes.
            unsafe { copy(in_memory.as_mut_ptr() as usize, self.buffer.address + at, size) }?;
            if on_disk[..size] != in_memory[..size] {
                let problem = format!("the file and the memory differ after byte {at}");
                return Err(Error::new(Kind::Io, problem).with_remedy("is the file being changed?"));
            }
        }
        Ok(())
    }
}

/// Copies between any two kinds of memory, and waits.
///
/// # Safety
/// Both ranges are valid.
unsafe fn copy(to: usize, from: usize, size: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { copy_memory(to, from, size, None, &Stats::default()) }
}

/// The memory that is measured. Device memory is never freed, since the process ends soon.
struct Buffer {
    address: usize,
    size: usize,
    description: String,
    host: Option<Vec<u8>>,
}

impl Buffer {
    fn new(size: usize, host_only: bool) -> Result<Self> {
        let too_large = |error: Error| {
            let action = format!("allocate {}", BinaryBytes(size as u64));
            error.during(action).with_remedy("lower --size")
        };
        if !host_only && let Ok(gpu) = Device::at(0) {
            let entered = gpu.primary_context()?.enter()?;
            let address = allocate(&entered, MemoryKind::Device, size.max(1)).map_err(too_large)?;
            let description = format!("device memory on {}", gpu.name()?);
            return Ok(Self { address, size, description, host: None });
        }
        const ALIGNMENT: usize = 64 << 10;
        let mut host = Vec::<u8>::new();
        (host.try_reserve_exact(size.saturating_add(ALIGNMENT)))
            .map_err(|_| too_large(Error::from_errno(libc::ENOMEM)))?;
        let address = (host.as_mut_ptr() as usize).next_multiple_of(ALIGNMENT);
        Ok(Self { address, size, description: "host memory".into(), host: Some(host) })
    }

    fn blocks(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.size).step_by(BLOCK).map(|at| (at, BLOCK.min(self.size - at)))
    }

    /// Fills the buffer with random bytes, which defeat compression, and expose an empty read.
    fn randomize(&self, seed: u64) -> Result<()> {
        let (mut random, mut block) = (fastrand::Rng::with_seed(seed), vec![0; BLOCK]);
        self.blocks().try_for_each(|(at, size)| {
            random.fill(&mut block);
            // SAFETY: both ranges hold `size` bytes.
            unsafe { copy(self.address + at, block.as_ptr() as usize, size) }
        })
    }
}
