//! Typical jobs on arrays. A failed read must not pass for a missing chunk, name or member.

use std::ptr::{null, null_mut};

use super::jobs::machine;
use super::{Job, sweep};
use crate::support::*;

fn options_in(context: Context) -> kvikio_file_options {
    kvikio_file_options { context: context.0, ..sized() }
}

fn compressed(shards: &[u64]) -> kvikio_array_spec {
    kvikio_array_spec {
        compression: KVIKIO_COMPRESSION_GZIP,
        shard_shape: list(shards),
        ..spec(KVIKIO_TYPE_UINT8, &[4000], &[2000])
    }
}

/// The second write changes a part of a chunk, and must keep the rest.
fn round_trip(path: &'static str, spec: kvikio_array_spec) -> Job {
    let bytes = random_bytes(4000, 1);
    let (from, into) =
        (Buffer::holding(Memory::Pageable, &bytes), Buffer::new(Memory::Pageable, 4000));
    let act = move |context| {
        let options = options_in(context);
        let create =
            |out| unsafe { kvikio_array_create(text(path), text("a"), &spec, &options, out) };
        let array = Array(produced(null_mut(), create)?);
        let write = |at: usize, size| {
            array.write(from.part(at, size), &block(&[at as u64], &[size as u64]))
        };
        let sync = || checked(unsafe { kvikio_array_sync(array.0) });
        let written = write(0, 2500).and_then(|()| write(2500, 1500)).and_then(|()| sync());
        written.and_then(|()| array.read(into, null())).and(array.close())
    };
    let check = move |is_ok: bool| {
        let stored = || {
            Array::open(path, "a", "r")
                .and_then(|array| array.contents().and_then(|it| array.close().map(|()| it)))
        };
        assert!(!is_ok || (into.bytes() == bytes && stored() == Ok(bytes)));
    };
    Job(Box::new(act), Box::new(check))
}

/// Lists the root, and reads its array "a" with what describes it.
fn exploring(path: &'static str, bytes: Vec<u8>) -> Job {
    let into = Buffer::new(Memory::Pageable, bytes.len());
    let act = move |context| {
        assert_eq!(group(path, "")?.1, ["a"]);
        let options = options_in(context);
        let open =
            |out| unsafe { kvikio_array_open(text(path), text("a"), text("r"), &options, out) };
        let array = Array(produced(null_mut(), open)?);
        let name = produced(null(), |out| unsafe { kvikio_array_dimension_name(array.0, 0, out) });
        assert_eq!(name.map(text_at).as_deref(), Ok("time"));
        assert!(array.attributes().contains("scale_factor"));
        array.read(into, null()).and(array.close())
    };
    Job(Box::new(act), Box::new(move |is_ok| assert!(!is_ok || into.bytes() == bytes)))
}

fn described(spec: kvikio_array_spec) -> kvikio_array_spec {
    let attributes = text(r#"{"scale_factor": 0.5, "units": "K"}"#);
    kvikio_array_spec { dimension_names: list(&[text("time")]), attributes, ..spec }
}

fn exploring_one_array(path: &'static str) -> Job {
    let bytes = random_bytes(4000, 2);
    Array::holding(path, "a", &described(compressed(&[])), &bytes).close().unwrap();
    exploring(path, bytes)
}

#[test]
fn zarr() {
    let expected = ["mkdir", "syncfs", "pread"];
    machine().run(|| sweep(&expected, || round_trip("a.zarr", compressed(&[]))));
}

#[test]
fn zarr_with_shards() {
    machine().run(|| sweep(&["pread"], || round_trip("a.zarr", compressed(&[4000]))));
}

#[test]
fn hdf5() {
    let expected = ["flock", "ftruncate64", "pread"];
    machine().run(|| sweep(&expected, || round_trip("a.h5", compressed(&[]))));
}

#[test]
fn hdf5_through_the_library() {
    let checksummed = || kvikio_array_spec { flags: KVIKIO_CREATE_CHECKSUM, ..compressed(&[]) };
    machine().run(|| sweep(&["pread"], || round_trip("a.h5", checksummed())));
}

#[test]
fn hdf5_without_filters() {
    let plain = || spec(KVIKIO_TYPE_UINT8, &[4000], &[2000]);
    machine().run(|| sweep(&["pread"], || round_trip("a.h5", plain())));
}

#[test]
fn contiguous_hdf5() {
    let contiguous = || spec(KVIKIO_TYPE_UINT8, &[4000], &[]);
    machine().run(|| sweep(&["pread"], || round_trip("a.h5", contiguous())));
}

#[test]
fn exploring_zarr() {
    machine().run(|| sweep(&["statx", "readdir64"], || exploring_one_array("a.zarr")));
}

#[test]
fn exploring_hdf5() {
    machine().run(|| sweep(&["pread"], || exploring_one_array("a.h5")));
}

#[test]
fn exploring_tiles() {
    let prepare = || {
        let bytes = random_bytes(8000, 3);
        for (path, half) in ["0.h5", "1.h5"].into_iter().zip(bytes.chunks(4000)) {
            Array::holding(path, "tile", &compressed(&[]), half).close().unwrap();
        }
        let whole = described(spec(KVIKIO_TYPE_UINT8, &[8000], &[]));
        join("a.h5", "a", &whole, &[("0.h5", &[0]), ("1.h5", &[4000])]).unwrap();
        exploring("a.h5", bytes)
    };
    machine().run(|| sweep(&["pread"], prepare));
}
