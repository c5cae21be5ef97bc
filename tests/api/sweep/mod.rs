//! Fails each system call and each driver call of a job in turn. Each trial is a forked process.

mod arrays;
mod files;
mod output;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::*;

/// A job to sweep. The first closure makes the library's calls, and frees what they create. The
/// second checks the bytes afterwards, and is told whether the calls succeeded.
pub struct Job(pub Box<dyn FnOnce(Context) -> Result<()>>, pub Box<dyn FnOnce(bool)>);

/// The process's open files, extra threads and pinned bytes, which no failure may leak.
type Resources = [usize; 3];

fn held_resources() -> Resources {
    let names = |folder| std::fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path());
    let double = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW) };
    // Sockets do not count, because the process keeps its idle connections and network threads.
    let is_file = |fd: &std::path::PathBuf| fd.read_link().is_ok_and(|target| target.is_absolute());
    [
        names("/proc/self/fd").filter(is_file).count(),
        // The checks use the default context, which starts as many workers as the timing asks for.
        worker_threads().len().saturating_sub(DEFAULT_CONTEXT.counter("workers")),
        cuda::call(double, "double_registered_bytes", &[]),
    ]
}

/// Returns the error code for a function's call with this number. Two codes alternate.
fn code_for(name: &str, number: usize) -> i32 {
    (match name {
        _ if name.starts_with("cuFile") => [5030, 5011],
        _ if name.starts_with("cu") => [999, 2],
        _ => [libc::EIO, libc::ENOMEM],
    })[number % 2]
}

/// Runs a job, with one call failed if `fault` names a function and the call's number. Returns how
/// often each function was called, and whether the job succeeded.
fn run(prepare: &dyn Fn() -> Job, fault: Option<(&str, usize)>) -> (BTreeMap<String, usize>, bool) {
    let (Job(act, check), before) = (prepare(), fault::all_calls());
    fault.inspect(|&(name, number)| fault::once(name, number, code_for(name, number)));
    fault::sweep(true);
    let result = Context::create().and_then(|context| {
        let result = act(context);
        context.free();
        result
    });
    fault::sweep(false);
    fault.inspect(|(name, _)| fault::clear(name));
    let mut calls = fault::all_calls();
    calls.iter_mut().for_each(|(name, count)| *count -= before.get(name).unwrap_or(&0));

    if let Err(failure) = &result {
        let misleading =
            [INVALID, KVIKIO_ERROR_NOT_FOUND, KVIKIO_ERROR_EXISTS, DAMAGED, KVIKIO_ERROR_INTERNAL];
        assert!(fault.is_some() && !misleading.contains(&failure.status), "{failure:?}");
        assert!(failure.message.contains(": "), "it names no operation: {failure:?}");
    }
    check(result.is_ok());
    (calls, result.is_ok())
}

/// Runs `body` in a forked child and an empty folder. Returns its text, or `None` if the child
/// fails.
fn in_trial(body: impl FnOnce() -> String) -> Option<String> {
    let folder = tempfile::tempdir_in(".").unwrap();
    let report = std::path::absolute(folder.path().join(".report")).unwrap();
    let trial = || {
        in_forked_child(|| {
            unsafe { libc::alarm(20) };
            std::env::set_current_dir(&folder).unwrap();
            std::fs::write(&report, body()).unwrap();
        })
    };
    catch_unwind(AssertUnwindSafe(trial)).ok().map(|()| std::fs::read_to_string(report).unwrap())
}

/// Runs the job that `prepare` makes once for each call that is to fail. The job must call the
/// `expected` functions, which shows that it takes the intended route. Every call of those is
/// failed, and `SWEEP_CALLS` calls of each other function.
pub fn sweep(expected: &[&str], prepare: impl Fn() -> Job) {
    let clean = in_trial(|| {
        let (calls, _) = run(&prepare, None);
        eventually(|| worker_threads().len() <= PERMANENT_THREADS);
        (0..4).for_each(|_| pause());
        serde_json::to_string(&(calls, held_resources())).unwrap()
    });
    let (mut calls, usual): (BTreeMap<String, usize>, Resources) =
        serde_json::from_str(&clean.unwrap()).unwrap();
    // These names are not functions. The doubles have them only for tests to stall or count.
    let markers = ["driver", "running kernel", "kernel command", "stream signal"];
    calls.retain(|name, count| *count > 0 && !markers.contains(&name.as_str()));
    expected
        .iter()
        .for_each(|&name| assert!(calls.contains_key(name), "{name} is not in {calls:?}"));

    let (most, mut wrong, mut failures) = (env_number("SWEEP_CALLS", 3) as usize, Vec::new(), 0);
    for (name, &count) in &calls {
        // The failed calls are spread evenly, from the first to the last.
        let trials = if expected.contains(&name.as_str()) { count } else { count.min(most) };
        for number in (0..trials).map(|trial| trial * (count - 1) / (trials - 1).max(1)) {
            let report = in_trial(|| {
                let (_, has_succeeded) = run(&prepare, Some((name, number)));
                eventually_within(
                    5,
                    || held_resources().iter().zip(usual).all(|(&now, usual)| now <= usual),
                    || format!("it holds {:?}, and not {usual:?}", held_resources()),
                );
                // The library must not remember the failure, so the same job must now succeed.
                std::fs::create_dir("again").unwrap();
                std::env::set_current_dir("again").unwrap();
                run(&prepare, None);
                has_succeeded.to_string()
            });
            failures += usize::from(report.as_deref() == Some("false"));
            wrong.extend(
                report
                    .is_none()
                    .then(|| format!("{name} {number}"))
                    .inspect(|it| eprintln!("The failed trial was {it}.")),
            );
        }
    }
    eprintln!("{} calls of {} kinds", calls.values().sum::<usize>(), calls.len());
    assert!(wrong.is_empty() && failures > 0, "{wrong:?}");
}
