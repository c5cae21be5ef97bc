//! Sweeps of jobs on arrays. A failed read must not look like a missing chunk, name or member.

use std::ptr::{null, null_mut};

use super::files::machine;
use super::{Job, sweep};
use crate::support::*;

fn compressed(shards: &[u64]) -> kvikio_array_spec {
    kvikio_array_spec {
        compression: KVIKIO_COMPRESSION_GZIP,
        shard_shape: leak_slice(shards),
        ..spec(KVIKIO_TYPE_UINT8, &[4000], &[2000])
    }
}

/// Returns a job that writes an array and reads it back. Its second write changes a part of a
/// chunk, and must keep the rest.
fn round_trip_job(path: &'static str, spec: kvikio_array_spec) -> Job {
    let bytes = random_bytes(4000, 1);
    let (from, into) = (Buffer::with_bytes(Memory::Pageable, &bytes), Buffer::pageable(4000));
    let act = move |context: Context| {
        let options = context.file_options();
        let create = |out| unsafe {
            kvikio_array_create(leak_str(path), leak_str("a"), &spec, &options, out)
        };
        let array = Array(out_value(null_mut(), create)?);
        let write = |at: usize, size| {
            array.write(from.part(at, size), &block(&[at as u64], &[size as u64]))
        };
        let written = write(0, 2500).and_then(|()| write(2500, 1500)).and_then(|()| array.sync());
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

/// Returns a job that lists the root, and reads the array "a" and its metadata.
fn list_and_read_job(path: &'static str, bytes: Vec<u8>) -> Job {
    let into = Buffer::pageable(bytes.len());
    let act = move |context: Context| {
        assert_eq!(list_group(path, "")?.1, ["a"]);
        let array = context.open_array(path, "a", "r")?;
        let name = out_value(null(), |out| unsafe { kvikio_array_dimension_name(array.0, 0, out) });
        assert_eq!(name.map(from_c_str).as_deref(), Ok("time"));
        assert!(array.attributes().contains("scale_factor"));
        array.read(into, null()).and(array.close())
    };
    Job(Box::new(act), Box::new(move |is_ok| assert!(!is_ok || into.bytes() == bytes)))
}

fn with_metadata(spec: kvikio_array_spec) -> kvikio_array_spec {
    let attributes = leak_str(r#"{"scale_factor": 0.5, "units": "K"}"#);
    kvikio_array_spec { dimension_names: leak_slice(&[leak_str("time")]), attributes, ..spec }
}

fn single_array_job(path: &'static str) -> Job {
    let bytes = random_bytes(4000, 2);
    store_array(path, "a", &with_metadata(compressed(&[])), &bytes);
    list_and_read_job(path, bytes)
}

#[test]
fn a_zarr_round_trip_fails_cleanly() {
    let expected = ["mkdir", "syncfs", "pread"];
    machine().run(|| sweep(&expected, || round_trip_job("a.zarr", compressed(&[]))));
}

#[test]
fn a_sharded_zarr_round_trip_fails_cleanly() {
    machine().run(|| sweep(&["pread"], || round_trip_job("a.zarr", compressed(&[4000]))));
}

#[test]
fn a_compressed_hdf5_round_trip_fails_cleanly() {
    let expected = ["flock", "ftruncate64", "pread"];
    machine().run(|| sweep(&expected, || round_trip_job("a.h5", compressed(&[]))));
}

#[test]
fn a_round_trip_through_libhdf5s_filters_fails_cleanly() {
    let checksummed = || kvikio_array_spec { flags: KVIKIO_CREATE_CHECKSUM, ..compressed(&[]) };
    machine().run(|| sweep(&["pread"], || round_trip_job("a.h5", checksummed())));
}

#[test]
fn an_unfiltered_hdf5_round_trip_fails_cleanly() {
    let plain = || spec(KVIKIO_TYPE_UINT8, &[4000], &[2000]);
    machine().run(|| sweep(&["pread"], || round_trip_job("a.h5", plain())));
}

#[test]
fn a_contiguous_hdf5_round_trip_fails_cleanly() {
    let contiguous = || spec(KVIKIO_TYPE_UINT8, &[4000], &[]);
    machine().run(|| sweep(&["pread"], || round_trip_job("a.h5", contiguous())));
}

#[test]
fn listing_and_reading_zarr_fails_cleanly() {
    machine().run(|| sweep(&["statx", "readdir64"], || single_array_job("a.zarr")));
}

#[test]
fn listing_and_reading_hdf5_fails_cleanly() {
    machine().run(|| sweep(&["pread"], || single_array_job("a.h5")));
}

#[test]
fn listing_and_reading_a_virtual_dataset_fails_cleanly() {
    let prepare = || {
        let bytes = random_bytes(8000, 3);
        for (path, half) in ["0.h5", "1.h5"].into_iter().zip(bytes.chunks(4000)) {
            store_array(path, "tile", &compressed(&[]), half);
        }
        let whole = with_metadata(spec(KVIKIO_TYPE_UINT8, &[8000], &[]));
        join_tiles("a.h5", "a", &whole, &[("0.h5", &[0]), ("1.h5", &[4000])]).unwrap();
        list_and_read_job("a.h5", bytes)
    };
    machine().run(|| sweep(&["pread"], prepare));
}

/// Returns a job that reads a block and a list of indices in one request, and then again, when parts are cached.
fn selections_job(path: &'static str, spec: kvikio_array_spec, memory: Memory) -> Job {
    const LIST: [u64; 4] = [3999, 7, 2000, 7];
    let name = if path.ends_with(".npy") { "" } else { "a" };
    let bytes = Vec::from_iter(random_bytes(4000, 4).iter().map(|byte| byte % 4 + 1));
    store_array(path, name, &spec, &bytes);
    let into = Buffer::with_bytes(memory, &[0; 6008]);
    let act = move |context: Context| {
        let array = context.open_array(path, name, "r")?;
        let listed =
            kvikio_selection { indices: leak_slice(&[leak_slice(&LIST)]), ..block(&[0], &[4]) };
        let read = |at| {
            let (block, into) = (block(&[500], &[3000]), into.part(at, 3004));
            read_many(&[(array, into.part(0, 3000), &block), (array, into.part(3000, 4), &listed)])?
                .finish()
        };
        read(0).and_then(|_| read(3004)).and(array.close())
    };
    let expected = [&bytes[500..3500], &LIST.map(|index| bytes[index as usize])].concat().repeat(2);
    Job(Box::new(act), Box::new(move |is_ok| assert!(!is_ok || into.bytes() == expected)))
}

#[test]
fn many_selections_fail_cleanly_and_leave_nothing_wrong_in_the_cache() {
    machine()
        .run(|| sweep(&["pread"], || selections_job("a.zarr", compressed(&[]), Memory::Pageable)));
}

#[test]
fn a_read_of_a_flat_format_fails_cleanly() {
    for path in ["a.npy", "a.safetensors"] {
        let plain = || spec(KVIKIO_TYPE_UINT8, &[4000], &[]);
        machine().run(|| sweep(&["pread"], || selections_job(path, plain(), Memory::Pageable)));
    }
}

#[test]
fn decoding_on_the_gpu_fails_cleanly() {
    let expected = ["cuMemAllocFromPoolAsync", "cuGraphLaunch"];
    let prepare = || selections_job("a.zarr", compressed(&[]), Memory::Device);
    machine().with("KVIKIO_GPU_DECODE", "ON").run(|| sweep(&expected, prepare));
}
