//! Each parser gets mutations of valid input. The command's own tests cover its selections.

use std::ptr::{null, null_mut};

use fastrand::Rng;

use crate::support::kernel::Kernel;
use crate::support::*;

#[rustfmt::skip]
const FRAGMENTS: [&str; 30] = [
    "", " ", "\t", "\n", "-", "+", ".", ",", ":", "/", "//", "..", "%", "%2", "%00", "@", "#", "?",
    "&", "=", "[", "]", "\\", "\"", "é", "\u{feff}", "0", "1e999", "18446744073709551616", "9223372036854775807",
];

fn mutated(random: &mut Rng, seeds: &[&str]) -> String {
    let mut letters: Vec<char> = random.choice(seeds).unwrap().chars().collect();
    for _ in 0..random.usize(..4) {
        let at = random.usize(..=letters.len());
        let end = (at + random.usize(..3)).min(letters.len());
        let new: Vec<_> = match random.u8(..4) {
            0 => random
                .choice(seeds)
                .unwrap()
                .chars()
                .skip(random.usize(..9))
                .take(random.usize(..9))
                .collect(),
            1 => vec![random.char('\u{1}'..'\u{180}')],
            _ => random.choice(FRAGMENTS).unwrap().chars().collect(),
        };
        letters.splice(at..end, new);
    }
    letters.into_iter().collect()
}

/// Calls `attempt` with many seeds. Some inputs must be accepted, and some must be refused, each
/// with a status in `refusals`.
fn fuzz(refusals: &[kvikio_status], mut attempt: impl FnMut(&mut Rng) -> Result<()>) {
    let mut outcomes = [0; 2];
    for seed in 0..env_number("FUZZ_ROUNDS", 2000) {
        let result = attempt(&mut Rng::with_seed(seed));
        outcomes[usize::from(result.is_ok())] += 1;
        assert!(
            result.as_ref().err().is_none_or(|it| refusals.contains(&it.status)),
            "seed {seed}: {result:?}"
        );
    }
    assert!(!outcomes.contains(&0), "{outcomes:?}");
}

#[test]
fn a_mutated_mode_is_refused_or_opens_the_file_as_it_says() {
    no_driver().run(|| {
        fuzz(&[INVALID, KVIKIO_ERROR_EXISTS], |random| {
            std::fs::write("data", "old").unwrap();
            let mode = mutated(random, &["r", "w+", "ab", "wx", "r+be"]);
            let opened = File::open("data", &mode).and_then(File::close);
            assert!(
                opened.is_err() || mode.chars().all(|letter| "rwa+xbe".contains(letter)),
                "{mode:?}"
            );
            assert_file("data", if opened.is_ok() && mode.starts_with('w') { b"" } else { b"old" });
            opened
        });
    });
}

#[test]
fn a_mutated_setting_is_refused_or_can_be_read_back_and_set_again() {
    no_driver().run(|| {
        let names = (0..)
            .map(|index| kvikio_setting_name(index))
            .take_while(|name| !name.is_null())
            .map(from_c_str);
        // The log and metadata settings have effects outside the process.
        let names: Vec<_> =
            names.filter(|name| !name.contains("LOG_") && !name.contains("METADATA")).collect();
        fuzz(&[INVALID], |random| {
            let (name, context) = (random.choice(&names).unwrap(), Context::create().unwrap());
            let value = mutated(
                random,
                &["4", "1.5 MiB", "64k", "on", "AUTO", "429, 500", "~/a", "MULTI_POLL"],
            );
            let (old, set) = (context.text(name), context.set(name, &value));
            let new = context.text(name);
            assert!(set.is_ok() || new == old, "{name}={value:?}");
            context.set(name, &new).unwrap();
            assert_eq!(context.text(name).trim(), new.trim(), "{name}={value:?}");
            context.free();
            set
        });
    });
}

#[test]
fn a_mutated_url_has_one_endpoint_or_is_refused_without_its_secret() {
    no_driver().run(|| {
        // `kvikio_path_endpoint` only parses, so no request is sent.
        fuzz(&[INVALID], |random| {
            let stems = [
                "s3://bucket/a b",
                "http://127.0.0.1:9/a/b",
                "https://[::1]/webhdfs/v1/a",
                "gs://b/k",
                "az://c/k",
            ];
            let stem = mutated(random, &stems);
            let is_web = stem.starts_with("http://") || stem.starts_with("https://");
            let url = c_string(&(stem + if is_web { "?X-Amz-Signature=hush" } else { "" }));
            let found =
                out_value(0, |out| unsafe { kvikio_path_endpoint(url.as_ptr(), null(), out) });
            assert!(
                found
                    .as_ref()
                    .map_or_else(|it| !it.message.contains("hush"), |it| it.is_power_of_two()),
                "{url:?}"
            );
            found.map(drop)
        });
    });
}

#[test]
fn mutated_kernel_parameters_are_refused_or_have_only_plain_characters() {
    no_driver().run(|| {
        fuzz(&[INVALID], |random| {
            let lists = [
                "float32 x, T y",
                "raw int32 table",
                "T z",
                "complex128 a,bool b",
                "raw T out, uint8 w",
            ];
            let (inputs, outputs) = (mutated(random, &lists), mutated(random, &lists));
            let kernel = Kernel::with(&[&inputs, &outputs, "z = x"], &sized())?;
            // No other character may reach the kernel's source.
            let is_plain = |letter: char| {
                letter.is_ascii_alphanumeric() || letter.is_whitespace() || "_,".contains(letter)
            };
            assert!(inputs.chars().chain(outputs.chars()).all(is_plain), "{inputs:?} {outputs:?}");
            kernel.free();
            Ok(())
        });
    });
}

fn any_number(random: &mut Rng, usual: u64) -> u64 {
    match random.u8(..8) {
        0 => (1_u64 << random.u8(..64)).wrapping_sub(random.u64(..2)),
        1 => random.u64(..usual).wrapping_neg(),
        _ => random.u64(..usual),
    }
}

#[test]
fn an_extreme_selection_is_refused_or_reads_the_right_elements() {
    no_driver().run(|| {
        let bytes: Vec<u8> = (1..=63).collect();
        let array =
            Array::with_bytes("a.zarr", "", &spec(KVIKIO_TYPE_UINT8, &[7, 9], &[4, 4]), &bytes);
        let buffer = Buffer::pageable(768);
        fuzz(&[INVALID], |random| {
            let mut pair = |usual| [(); 2].map(|()| any_number(random, usual));
            let (start, count, step, stride) =
                (pair(7), pair(4), pair(3).map(|it| it as i64), pair(20).map(|it| it as i64));
            let selection = kvikio_selection {
                rank: 2,
                start: start.as_ptr(),
                count: count.as_ptr(),
                step: step.as_ptr(),
                memory_stride: stride.as_ptr(),
                ..sized()
            };
            let mut expected = [0; 768];
            buffer.fill(&expected);
            let read = array.read(buffer.part(384, 256), &selection);
            if read.is_ok() && !count.contains(&0) {
                for at in (0..count[0] as i64)
                    .flat_map(|row| (0..count[1] as i64).map(move |column| [row, column]))
                {
                    let [row, column] =
                        [0, 1].map(|axis| start[axis] as i64 + at[axis] * step[axis]);
                    assert!((0..7).contains(&row) && (0..9).contains(&column));
                    expected[(384 + at[0] * stride[0] + at[1] * stride[1]) as usize] =
                        bytes[(9 * row + column) as usize];
                }
            }
            assert_eq!(buffer.bytes(), expected, "{start:?} {count:?} {step:?} {stride:?}");
            read
        });
    });
}

#[test]
fn a_mutated_shard_index_is_reported_as_damage_or_followed_exactly() {
    no_driver().run(|| {
        let sharded = kvikio_array_spec {
            shard_shape: leak_slice(&[32]),
            ..spec(KVIKIO_TYPE_UINT8, &[32], &[8])
        };
        store_array("a", "", &sharded, &Vec::from_iter(1..=32));
        // The index's checksum would stop nearly every mutation.
        edit_metadata("a", r#",{"name":"crc32c"}"#, "");
        let (array, shard) = (Array::open("a", "", "r").unwrap(), std::fs::read("a/c/0").unwrap());
        let buffer = Buffer::pageable(32);
        fuzz(&[DAMAGED], |random| {
            let mut shard = shard[..32 + 64].to_vec();
            for _ in 0..random.usize(1..3) {
                let at = 32 + 8 * random.usize(..8);
                shard[at..][..8].copy_from_slice(&any_number(random, 100).to_le_bytes());
            }
            std::fs::write("a/c/0", &shard).unwrap();
            array.start(Read, buffer, null(), null_mut())?.finish()?;
            for (chunk, entry) in buffer.bytes().chunks(8).zip(shard[32..].chunks(16)) {
                let offset = usize::from_le_bytes(entry[..8].try_into().unwrap());
                assert_eq!(chunk, if entry == [255; 16] { &[0; 8] } else { &shard[offset..][..8] });
            }
            Ok(())
        });
    });
}
