//! Reads what a job launcher (MPI, torchrun, Slurm) says about the ranks on this node.
//!
//! Slurm's variables come last, since an mpirun inside a job leaves them as the job's script had them.

use crate::error::{Error, Result};

/// Each launcher's variables: the number of ranks on the node, and this process's index among them.
const VARIABLES: [(&str, &str); 6] = [
    ("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MPI_LOCALNRANKS", "MPI_LOCALRANKID"),
    ("MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PALS_LOCAL_SIZE", "PALS_LOCAL_RANKID"),
    ("LOCAL_WORLD_SIZE", "LOCAL_RANK"),
    ("SLURM_STEP_TASKS_PER_NODE", "SLURM_LOCALID"),
];

fn count_and_its_variable() -> Option<(usize, &'static str)> {
    let count = |&(variable, _)| Some((leading_count(&std::env::var(variable).ok()?)?, variable));
    VARIABLES.iter().find_map(count)
}

/// Returns the number of ranks on this node, which is 1 without a launcher.
pub(crate) fn on_node() -> usize {
    count_and_its_variable().map_or(1, |(count, _)| count)
}

/// Returns the process that started this rank and others: the nearest ancestor that is not itself
/// part of the rank, as a wrapper script is. None if the rank is alone.
pub(crate) fn launcher() -> Option<libc::pid_t> {
    let (_, variable) = count_and_its_variable().filter(|&(count, _)| count > 1)?;
    let entry = format!("{variable}=");
    let is_of_the_rank = |process: &libc::pid_t| {
        let environment = std::fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|it| it.starts_with(entry.as_bytes()))
    };
    let parent_of = |process: &libc::pid_t| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let parent = std::os::unix::process::parent_id() as libc::pid_t;
    let ancestors = std::iter::successors(Some(parent), parent_of);
    ancestors.take_while(|&process| process > 0).find(|process| !is_of_the_rank(process))
}

/// Parses the first positive count in `text`. Slurm writes counts such as `4(x2),3`.
fn leading_count(text: &str) -> Option<usize> {
    let digits = text.trim().split(|letter: char| !letter.is_ascii_digit()).next()?;
    digits.parse().ok().filter(|&count| count > 0)
}

/// Returns this process's index among the node's ranks, which is 0 without a launcher.
pub(crate) fn local_rank() -> Result<i32> {
    for (_, variable) in VARIABLES {
        let text = std::env::var_os(variable).unwrap_or_default();
        match text.to_string_lossy().trim() {
            "" => {}
            text => {
                let refusal = || Error::invalid(format!("{variable}={text:?} is not a rank"));
                return text.parse().ok().filter(|&rank| rank >= 0).ok_or_else(refusal);
            }
        }
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rank_counts_are_read_as_launchers_write_them() {
        assert_eq!(leading_count("4(x2),3"), Some(4));
        assert_eq!(leading_count(" 12 "), Some(12));
        assert_eq!(leading_count("0"), None);
        assert_eq!(leading_count(""), None);
    }
}
