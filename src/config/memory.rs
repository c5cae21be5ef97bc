//! How much of the node's memory this process may call its own.

use std::path::Path;

use super::ranks;
use crate::process::page_size;

/// Returns the default of the setting SNAPSHOT_BUDGET: an eighth of the job's memory, divided among its ranks.
pub(super) fn default_snapshot_budget() -> usize {
    static BUDGET: once_cell::race::OnceBox<usize> = once_cell::race::OnceBox::new();
    *BUDGET.get_or_init(|| {
        // SAFETY: the call has no preconditions.
        let installed =
            unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }.max(0) as usize * page_size();
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let usable = limits(Path::new("/sys/fs/cgroup"), &groups).fold(installed, usize::min);
        Box::new((usable / 8 / ranks::on_node()) >> 20 << 20)
    })
}

/// Returns the limits of the process's control groups, of either version, and of those above them.
fn limits(root: &Path, groups: &str) -> impl Iterator<Item = usize> {
    let folder_and_file = move |line: &str| match line.split_once(':')?.1.split_once(":/")? {
        ("", path) => Some((root.join(path), "memory.max")),
        ("memory", path) => Some((root.join("memory").join(path), "memory.limit_in_bytes")),
        _ => None,
    };
    groups.lines().filter_map(folder_and_file).flat_map(move |(folder, file)| {
        let limit =
            |folder: &Path| std::fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok();
        Vec::from_iter(folder.ancestors().take_while(|it| it.starts_with(root)).filter_map(limit))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_counts_at_any_level_and_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "500\n"),
            ("memory/old/memory.limit_in_bytes", "700\n"),
        ] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(
            Vec::from_iter(limits(root.path(), "3:cpu:/old\n2:memory:/old\n0::/job/step\n")),
            [700, 500]
        );
    }
}
