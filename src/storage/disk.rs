//! Finds the disk that holds a file.

use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::config::local_path;
use crate::error::{Error, Result};

/// A whole disk, or an NVMe controller, with its kernel name and device numbers.
pub(crate) struct Disk {
    pub name: String,
    pub major: u32,
    pub minor: u32,
}

/// Returns the disk's folder in /sys, which is equal for all partitions. Without a disk, no such
/// folder exists.
pub(crate) fn sysfs_folder(file: &Metadata) -> PathBuf {
    let id = if file.file_type().is_block_device() { file.rdev() } else { file.dev() };
    let link = PathBuf::from(format!("/sys/dev/block/{}:{}", libc::major(id), libc::minor(id)));
    whole_disk(link.canonicalize().unwrap_or(link))
}

fn whole_disk(mut folder: PathBuf) -> PathBuf {
    if folder.join("partition").exists() {
        folder.pop();
    }
    folder
}

impl Disk {
    /// Finds the disk that holds `path`. Fails if the file system has no single block device.
    pub fn of(path: &Path) -> Result<Self> {
        let find = || {
            Self::in_folder(sysfs_folder(&local_path(path).metadata()?))
                .map_err(|error| error.with_remedy("its file system has no one block device"))
        };
        find().map_err(|error| error.during(format!("find the disk of {}", path.display())))
    }

    /// Reads a disk's folder in /sys. All namespaces of an NVMe drive give the drive's controller.
    fn in_folder(folder: PathBuf) -> Result<Self> {
        let name_of =
            |folder: &Path| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let controller = folder.join("device").canonicalize().ok();
        let controller =
            controller.filter(|at| name_of(at).starts_with("nvme") && at.join("dev").exists());
        let folder = controller.unwrap_or(folder);
        let numbers = fs::read_to_string(folder.join("dev"))?;
        let parse = |(major, minor): (&str, &str)| major.parse().ok().zip(minor.parse().ok());
        let parsed = numbers.trim().split_once(':').and_then(parse);
        let (major, minor) =
            parsed.ok_or_else(|| Error::unavailable(format!("{numbers:?} is no device number")))?;
        Ok(Self { name: name_of(&folder), major, minor })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_belongs_to_its_disk_and_a_namespace_to_its_controller() {
        let root = tempfile::tempdir().unwrap();
        for (folder, numbers) in [
            ("sda", "8:0"),
            ("sda/sda1", "8:1"),
            ("nvme0", "241:0"),
            ("nvme0/nvme0n1", "259:0"),
            ("nvme0/nvme0n1/p2", "259:2"),
        ] {
            fs::create_dir(root.path().join(folder)).unwrap();
            fs::write(root.path().join(folder).join("dev"), format!("{numbers}\n")).unwrap();
        }
        std::os::unix::fs::symlink("..", root.path().join("nvme0/nvme0n1/device")).unwrap();
        for (partition, expected) in
            [("sda/sda1", ("sda", 8, 0)), ("nvme0/nvme0n1/p2", ("nvme0", 241, 0))]
        {
            fs::write(root.path().join(partition).join("partition"), "1").unwrap();
            let disk = Disk::in_folder(whole_disk(root.path().join(partition))).unwrap();
            assert_eq!((disk.name.as_str(), disk.major, disk.minor), expected);
        }
    }
}
