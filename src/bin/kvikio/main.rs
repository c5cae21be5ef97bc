//! The `kvikio` command.

/// `println!`, but a full disk ends the command with a message and not a panic.
macro_rules! say {
    ($($text:tt)*) => { $crate::print_line(format_args!($($text)*)) };
}

mod bench;
mod cat;
mod doctor;
mod info;
mod select;
mod target;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use clap::builder::{PathBufValueParser, TypedValueParser};

use self::select::Select;

/// File I/O to and from GPU and host memory. Settings come from the KVIKIO_ variables.
#[derive(Parser)]
#[command(name = "kvikio", version)]
enum Command {
    /// Show the driver, the devices, cuFile, GDS and the settings, and explain each fallback
    Doctor {
        /// Also show how this file, or a new one in this folder, would be used, or try this URL
        #[arg(value_parser = path())]
        path: Option<PathBuf>,
    },
    /// Measure a disk, with GPU memory if there is a GPU
    Bench {
        /// A folder, to write and read a temporary file there; or a file, which is only read. A
        /// name that does not exist stands for its folder
        #[arg(value_parser = path())]
        path: PathBuf,
        /// How many bytes to move
        #[arg(long, value_parser = positive_size, default_value = "1GiB")]
        size: u64,
        /// Use host memory even if there is a GPU
        #[arg(long)]
        host: bool,
    },
    /// Write a file's bytes, or an array's elements in C order, to standard output
    Cat {
        /// A path or a URL
        #[arg(value_parser = path())]
        path: PathBuf,
        /// Start at this byte of a file
        #[arg(long, value_parser = size, conflicts_with_all = ["dataset", "select"])]
        offset: Option<u64>,
        /// Stop after this many bytes of a file
        #[arg(long, value_parser = size, conflicts_with_all = ["dataset", "select"])]
        size: Option<u64>,
        /// The array's name in an HDF5 file or a Zarr group
        #[arg(long, value_name = "NAME")]
        dataset: Option<String>,
        /// Which of its elements, as in Python: 0:10,5,::2
        #[arg(long, value_parser = Select::parse, allow_hyphen_values = true)]
        select: Option<Select>,
        /// Give the fill value for a missing tile of a virtual dataset
        #[arg(long, requires = "dataset")]
        sparse: bool,
    },
    /// Describe an array or a group, in Zarr, HDF5 or NetCDF-4
    Info {
        /// A path or a URL
        #[arg(value_parser = path())]
        path: PathBuf,
        /// The name of an array or a group in it
        #[arg(long, value_name = "NAME")]
        dataset: Option<String>,
    },
}

fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| kvikio::internal::local_path(&path).into_owned())
}

fn size(text: &str) -> Result<u64, &'static str> {
    kvikio::internal::parse_size(text).ok_or("expected a size such as 65536, 64K or 4MiB")
}

fn positive_size(text: &str) -> Result<u64, &'static str> {
    Some(size(text)?).filter(|&bytes| bytes > 0).ok_or("expected at least one byte")
}

fn print_line(text: std::fmt::Arguments) {
    if let Err(error) = writeln!(std::io::stdout(), "{text}") {
        eprintln!("kvikio: write to standard output: {error}");
        std::process::exit(1);
    }
}

fn main() -> ExitCode {
    // End quietly, as other commands do, when the reader of a pipe has left.
    // SAFETY: no other thread exists yet.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let outcome = match Command::parse() {
        Command::Doctor { path } => doctor::run(path.as_deref()),
        Command::Bench { path, size, host } => bench::run(&path, size, host),
        Command::Cat { path, offset, size, dataset: None, select: None, .. } => {
            cat::path(&path, offset, size)
        }
        Command::Cat { path, dataset, select, sparse, .. } => {
            cat::array(&path, &dataset.unwrap_or_default(), &select.unwrap_or(Select::ALL), sparse)
        }
        Command::Info { path, dataset } => info::run(&path, &dataset.unwrap_or_default()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("kvikio: {error}");
    ExitCode::FAILURE
}
