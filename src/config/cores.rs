//! Chooses the default number of threads from this process's share of the node.

use std::collections::BTreeSet;

use super::ranks;

/// This many threads saturate a PCIe 5 link from the page cache.
const MAX_USEFUL: usize = 16;

/// Returns the default of `KVIKIO_NTHREADS`: this rank's share of the cores, from 1 to 16.
pub(crate) fn default_threads() -> usize {
    // The smaller of the affinity mask and the cgroup quota.
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    // SAFETY: sysconf has no preconditions.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize;
    let own = affinity(0).unwrap_or_else(|| (0..online).collect());
    // A job may have only some of the node's cores. A launcher that is bound elsewhere tells nothing.
    let job_cores = ranks::launcher().and_then(affinity).filter(|cores| cores.is_superset(&own));
    share(usable, own.len(), job_cores.map_or(online, |cores| cores.len()), ranks::on_node())
}

/// Divides a cgroup quota, or else the job's cores, among the ranks. A narrower mask is one rank's own.
fn share(usable: usize, affinity: usize, job_cores: usize, ranks: usize) -> usize {
    let shared = if usable < affinity { usable } else { job_cores };
    usable.min(shared / ranks).clamp(1, MAX_USEFUL)
}

fn affinity(process: libc::pid_t) -> Option<BTreeSet<usize>> {
    // SAFETY: an all-zero set is valid, its size is passed with it, and each core is within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let known = libc::sched_getaffinity(process, size_of_val(&set), &mut set) == 0;
        let cores = 0..8 * size_of_val(&set);
        known.then(|| cores.filter(|&core| libc::CPU_ISSET(core, &set)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_the_node_or_the_quota_but_keep_their_own_mask() {
        assert_eq!(share(128, 128, 128, 1), 16);
        assert_eq!(share(32, 32, 32, 8), 4);
        assert_eq!(share(4, 4, 32, 8), 4);
        assert_eq!(share(8, 64, 64, 4), 2);
        assert_eq!(share(2, 2, 2, 8), 1);
    }
}
