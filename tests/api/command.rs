//! The `kvikio` command on plain files: `doctor`, `cat` and `bench`.

use std::io::Read;
use std::process::Stdio;

use crate::support::*;

#[test]
fn doctor_gives_each_fallback_a_reason_and_a_remedy() {
    let login_node = no_driver().with("KVIKIO_TASK_SIZE", "1m").with("KVIKIO_TASKSIZE", "1");
    let expected = ["libcuda.so.1", "GPU node", "LD_LIBRARY_PATH", "load the nvidia-fs module"];
    assert_prints(login_node.kvikio(&["doctor"]), 0, &expected);
    let command = login_node.kvikio(&["doctor"]);
    assert_prints(command, 0, &["1.00 MiB (from KVIKIO_TASK_SIZE)", "KVIKIO_TASKSIZE"]);
}

#[test]
fn doctor_describes_the_devices_and_a_files_route() {
    let machine = double().with_gds().with_file("data", "x");
    let expected =
        ["CUDA 13.0", "Test double 1, 16.00 GiB", "1.15", "through nvidia-fs", "cuFile (GDS is"];
    assert_prints(machine.kvikio(&["doctor", "data"]), 0, &expected);
}

#[test]
fn doctor_points_out_likely_mistakes_and_takes_a_folder() {
    let machine = no_driver()
        .with("KVIKIO_TASK_SIZE", "4")
        .with("kvikio_nthreads", "2")
        .with("KVIKIO_LOG_FILE", "no/log");
    let expected = [
        "is a unit missing?",
        "kvikio_nthreads",
        "no/log cannot be opened",
        "no GPU",
        "Direct I/O",
    ];
    assert_prints(machine.kvikio(&["doctor", "."]), 0, &expected);
}

#[test]
fn doctor_fails_when_programs_would() {
    let junk = no_driver().with("KVIKIO_NTHREADS", "lots").with("KVIKIO_TASK_SIZE", "big");
    assert_prints(junk.kvikio(&["doctor"]), 1, &["\"lots\"", "\"big\"", "KVIKIO_GDS_THRESHOLD"]);
    let off = no_driver().with("KVIKIO_COMPAT_MODE", "off");
    assert_prints(off.kvikio(&["doctor"]), 1, &["OFF needs cuFile"]);
    assert_prints(no_driver().kvikio(&["doctor", "missing"]), 1, &["missing", "No such file"]);
}

#[test]
fn doctor_opens_a_remote_file_or_store_and_bench_takes_no_url() {
    let machine = no_driver();
    let server = Server::start(|request| {
        match &*request.path {
            "/file" => Reply::ranged(request, b"data"),
            "/g/zarr.json" => Reply::ranged(
                request,
                br#"{"zarr_format": 3, "node_type": "group", "consolidated_metadata": {"metadata": {}}}"#,
            ),
            _ => Reply::new(404, ""),
        }
    });
    let run = |verb, path| machine.kvikio(&[verb, &server.url(path)]);
    assert_prints(run("doctor", "/file"), 0, &["4 B"]);
    assert_prints(run("doctor", "/g"), 0, &["a group"]);
    assert_prints(run("doctor", "/absent"), 1, &["404"]);
    assert_prints(run("bench", "/file"), 1, &["takes no URL"]);
}

#[test]
fn cat_prints_the_bytes_or_a_range_of_them() {
    let machine = no_driver();
    let bytes = random_file(&machine.path("data"), 40 * MIB + 3);
    let cat =
        |options: &[&str]| output_of(machine.kvikio(&[&["cat", "data"], options].concat()), 0).0;
    assert_same(&cat(&[]), &bytes);
    assert_same(&cat(&["--offset", "1k", "--size", "20M"]), &bytes[KIB..KIB + 20 * MIB]);
    assert_same(&cat(&["--offset", "1G"]), b"");
    let last = u64::MAX.to_string();
    assert_prints(machine.kvikio(&["cat", "data", "--offset", &last]), 1, &["largest file offset"]);
    assert_prints(machine.kvikio(&["cat", "missing"]), 1, &["missing", "No such file"]);
    assert_prints(machine.kvikio(&["cat", "data", "--size", "lots"]), 2, &["lots", "4MiB"]);
}

#[test]
fn a_closed_output_pipe_is_no_error_but_a_full_output_disk_is() {
    let machine = no_driver();
    let mut cat = machine
        .kvikio(&["cat", "/dev/zero"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    cat.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(cat.wait_with_output().unwrap().stderr, b"");

    for arguments in [&["cat", "/proc/version"][..], &["doctor"], &["bench", ".", "--size", "1"]] {
        let mut command = machine.kvikio(arguments);
        command.stdout(std::fs::File::create("/dev/full").unwrap());
        assert_prints(command, 1, &["standard output", "No space"]);
    }
}

#[test]
fn bench_leaves_a_folder_and_a_file_as_they_were() {
    for (machine, memory) in [(no_driver(), "host memory"), (any_driver(), "device memory")] {
        let machine = machine.with_file("disk/precious", "mine");
        let bytes = random_file(&machine.path("big"), 3 * MIB + 1);
        let rows = [memory, "GB/s", "read, cached", "read, direct"];
        let command = machine.kvikio(&["bench", "disk", "--size", "8M"]);
        assert_prints(command, 0, &[&rows[..], &["write"]].concat());
        let command = machine.kvikio(&["bench", "disk/new", "--size", "1M"]);
        assert_prints(command, 0, &["disk/new does not exist", "at disk,"]);
        assert_prints(machine.kvikio(&["bench", "big"]), 0, &rows);
        assert_eq!(std::fs::read_dir(machine.path("disk")).unwrap().count(), 1);
        assert_file(&machine.path("disk/precious"), b"mine");
        assert_file(&machine.path("big"), &bytes);
    }
    assert_prints(no_driver().kvikio(&["bench", "missing/"]), 1, &["missing/"]);
    assert_prints(no_driver().kvikio(&["bench", ".", "--size", "0"]), 2, &["--size"]);
    assert_prints(no_driver().kvikio(&["bench", "no/such/folder"]), 1, &["no/such"]);
    let machine = no_driver().with_file("empty", "");
    assert_prints(machine.kvikio(&["bench", "empty"]), 1, &["empty", "nothing"]);
}
