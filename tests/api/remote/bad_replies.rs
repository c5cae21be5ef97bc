//! Whatever a server does, a read gives the right bytes or an error.

use std::sync::{Arc, Mutex};

use crate::support::*;

const SIZE: usize = 300 * KIB;

type Script = fn(&Request, &[u8]) -> Reply;

fn half_of(request: &Request) -> std::ops::Range<usize> {
    let range = request.range();
    range.start..range.start + range.len().div_ceil(2)
}

fn resized(mut reply: Reply, change: isize, framing: Framing) -> Reply {
    reply.body.resize(reply.body.len().saturating_add_signed(change).max(1), 0);
    Reply { framing, ..reply }
}

/// Replies that must fail a read, each with words that its error must contain.
const FATAL: [(Script, &str); 14] = [
    (|_, object| Reply::new(200, object), "does not support ranges"),
    (|request, object| Reply { status: 200, ..Reply::ranged(request, object) }, "Content-Range"),
    (|request, object| Reply::ranged(request, object).without("Content-Range"), "Content-Range"),
    (
        |request, object| {
            Reply::of_range(request.range().start - 1..request.range().end - 1, object)
        },
        "and not",
    ),
    (
        |request, object| Reply::of_range(request.range().start..request.range().end + 1, object),
        "and not",
    ),
    (|request, object| resized(Reply::ranged(request, object), 1, Framing::Length), "disagree"),
    (|request, object| resized(Reply::ranged(request, object), 1, Framing::Chunked), "longer"),
    (
        |request, object| Reply::ranged(request, object).with("Content-Encoding", "gzip"),
        "Content-Encoding",
    ),
    (|request, object| Reply::ranged(request, object).with("ETag", "\"other\""), "has changed"),
    (|request, object| Reply::ranged(request, object).without("ETag"), "has changed"),
    (
        |request, object| Reply::ranged(request, &[object, &object[object.len() - 1..]].concat()),
        "has changed",
    ),
    (|request, object| Reply::ranged(request, &object[..1]), "has changed"),
    (|_, _| Reply::new(204, ""), "204"),
    (|_, _| Reply::redirect(302, "file:///etc/hostname"), "other than an HTTP URL"),
];

/// Unusual replies with which a read must still succeed.
const SURVIVABLE: [Script; 7] = [
    |request, object| Reply::of_range(half_of(request), object),
    |request, object| Reply { cut: Some(half_of(request).len()), ..Reply::ranged(request, object) },
    |request, object| Reply { framing: Framing::Chunked, ..Reply::ranged(request, object) },
    |request, object| Reply { framing: Framing::Close, ..Reply::ranged(request, object) },
    |request, object| {
        let range = request.range();
        Reply::ranged(request, object)
            .with("Content-Range", format!("bytes {}-{}/*", range.start, range.end - 1))
    },
    |request, object| Reply::ranged(request, object).with("Content-Encoding", "identity"),
    |request, object| match request.path.as_str() {
        "/moved" => Reply::ranged(request, object),
        _ => Reply::redirect([301, 302, 303, 307, 308][request.number % 5], "/moved"),
    },
];

/// Reads from a server that answers with `script`. Returns the result, and whether the bytes are
/// right.
fn read_from(script: Script) -> (Result<usize>, bool) {
    let (bytes, buffer) = (random_bytes(SIZE, 1), Buffer::pageable(SIZE - 20));
    let object = bytes.clone();
    let server = Server::start(move |request| {
        if request.is_probe() { Reply::ranged(request, &object) } else { script(request, &object) }
    });
    (open(&server.url("/a"), "r").read(buffer, 10), buffer.bytes() == bytes[10..SIZE - 10])
}

#[test]
fn a_wrong_reply_is_an_error_that_says_what_is_wrong() {
    no_driver().with("KVIKIO_HTTP_MAX_ATTEMPTS", "1").run(|| {
        let more: [(Script, _); 3] = [
            (
                |request, object| resized(Reply::ranged(request, object), -1, Framing::Chunked),
                "shorter",
            ),
            (
                |request, object| resized(Reply::ranged(request, object), -1, Framing::Close),
                "shorter",
            ),
            (|_, _| Reply::redirect(307, "/again"), "more than 10 times"),
        ];
        for (script, words) in FATAL.into_iter().chain(more) {
            assert_eq!(fails(read_from(script).0, KVIKIO_ERROR_IO, &[words, "/a"]).done, 0);
        }
    });
}

#[test]
fn a_short_or_cut_or_redirected_reply_is_followed_up_without_using_an_attempt() {
    no_driver().with("KVIKIO_HTTP_MAX_ATTEMPTS", "1").run(|| {
        SURVIVABLE
            .into_iter()
            .for_each(|script| assert_eq!(read_from(script), (Ok(SIZE - 20), true)));
    });
}

#[test]
fn a_cut_body_is_resumed_where_it_stopped() {
    no_driver().run(|| {
        let server =
            Server::start(|request| Reply { cut: Some(400), ..Reply::ranged(request, &[3; 1000]) });
        assert_eq!(open(&server.url("/a"), "r").read_and_close(), Ok(vec![3; 1000]));
        let actual = server.requests().iter().map(Request::range).collect::<Vec<_>>();
        assert_eq!(actual, [0..1, 0..1000, 400..1000, 800..1000]);
        assert!(
            server.requests().iter().all(|request| request.method == "GET"
                && request.header("accept-encoding") == "identity")
        );
    });
}

#[test]
fn without_ranges_or_etags_the_start_can_be_read_and_a_new_date_is_a_change() {
    no_driver().run(|| {
        let server = Server::start(|request| {
            Reply::new(200, "abcdef").with("Last-Modified", request.number / 2)
        });
        let (file, buffer) = (open(&server.url("/a"), "r"), Buffer::pageable(4));
        let actual = (file.size(), file.read(buffer, 0), buffer.bytes());
        assert_eq!(actual, (6, Ok(4), b"abcd".to_vec()));
        fails(file.read(buffer, 0), KVIKIO_ERROR_IO, &["has changed"]);
    });
}

#[test]
fn an_http_error_gives_the_matching_status_and_its_own_code() {
    no_driver().run(|| {
        let server = Server::start(|request| {
            Reply::new(request.path[1..].parse().unwrap(), "<Code>Why</Code>")
                .with("x-amz-bucket-region", "eu-north-1")
        });
        for (code, status, words) in [
            (404, KVIKIO_ERROR_NOT_FOUND, "404 Not Found (Why)"),
            (403, KVIKIO_ERROR_PERMISSION, "403"),
            (301, KVIKIO_ERROR_IO, "the bucket is in eu-north-1"),
        ] {
            let failure =
                fails(File::open(&server.url(&format!("/{code}")), "r"), status, &[words]);
            assert_eq!(failure.native, (KVIKIO_SOURCE_HTTP, code));
        }
    });
}

#[test]
fn a_refused_first_byte_means_an_empty_object_only_if_the_whole_is_empty() {
    no_driver().run(|| {
        let server = Server::start(|request| match (request.header("range"), &*request.path) {
            ("", "/empty") => Reply::new(200, ""),
            ("", "/full") => Reply::new(200, "data"),
            _ => Reply::new(416, ""),
        });
        assert_eq!(open(&server.url("/empty"), "r").read_and_close().unwrap(), b"");
        for path in ["/full", "/broken"] {
            fails(File::open(&server.url(path), "r"), KVIKIO_ERROR_IO, &["gives no size"]);
        }
    });
}

#[test]
fn under_random_bad_replies_every_counted_byte_is_right() {
    any_driver().with("KVIKIO_HTTP_MAX_ATTEMPTS", "1").with("KVIKIO_TASK_SIZE", "64K").run(|| {
        let bytes = Arc::new(random_bytes(4 * MIB, 2));
        let shared_random = Mutex::new(fastrand::Rng::with_seed(7));
        let object = bytes.clone();
        let server = Server::start(move |request| {
            let roll = shared_random.lock().unwrap().usize(..200);
            let good: Script = Reply::ranged;
            let script =
                FATAL.get(roll).map(|fatal| fatal.0).or(SURVIVABLE.get(roll % 20).copied());
            script.filter(|_| !request.is_probe()).unwrap_or(good)(request, &object)
        });
        let (file, mut random, mut failures) =
            (open(&server.url("/a"), "r"), fastrand::Rng::with_seed(8), 0);
        let buffers = Memory::HOST_AND_DEVICE.map(|memory| Buffer::new(memory, 5 * 200 * KIB));
        for round in 0..100 {
            let buffer = buffers[round % 2];
            let item = |at: usize| {
                (
                    file,
                    buffer.part(at * 200 * KIB, random.usize(1..200 * KIB)),
                    random.usize(1..3 * MIB),
                )
            };
            let items: Vec<_> = (0..5).map(item).collect();
            let future = batch(Read, &items).unwrap();
            let _ = future.wait();
            for (index, (_, into, offset)) in items.into_iter().enumerate() {
                let done = future.item(index).inspect(|&done| assert_eq!(done, into.size));
                failures += usize::from(done.is_err());
                let done = done.unwrap_or_else(|failure| failure.done);
                assert_same(&into.part(0, done).bytes(), &bytes[offset..][..done]);
            }
            future.free();
        }
        assert!((20..400).contains(&failures), "{failures}");
    });
}

#[test]
fn a_multipart_reply_is_used_only_if_it_is_wholly_correct() {
    fn multipart(ranges: &[std::ops::Range<usize>], object: &[u8]) -> Reply {
        let part = |range: &std::ops::Range<usize>| {
            let (first, last, size) = (range.start, range.end - 1, object.len());
            let head = format!("\r\n--B\r\nContent-Range: bytes {first}-{last}/{size}\r\n\r\n");
            [head.as_bytes(), &object[range.clone()]].concat()
        };
        let body = ranges.iter().flat_map(part).chain(*b"\r\n--B--\r\n").collect();
        Reply { body, ..Reply::of_range(0..1, object) }
            .without("Content-Range")
            .with("Content-Type", "multipart/byteranges; boundary=B")
    }
    fn inverted(object: &[u8]) -> Vec<u8> {
        object.iter().map(|byte| !byte).collect()
    }
    no_driver().run(|| {
        let scripts: [Script; 7] = [
            |request, object| multipart(&request.ranges(), object),
            |request, object| {
                multipart(&request.ranges().into_iter().rev().collect::<Vec<_>>(), object)
            },
            |request, object| multipart(&request.ranges()[1..], object),
            |request, object| multipart(&request.ranges(), &inverted(object)),
            |request, object| Reply { cut: Some(300), ..multipart(&request.ranges(), object) },
            |request, object| {
                let mut reply = multipart(&request.ranges(), object);
                reply.body.remove(80);
                reply
            },
            |_, object| Reply::new(200, object),
        ];
        let (bytes, buffer) = (random_bytes(MIB, 3), Buffer::pageable(800));
        for (index, script) in scripts.into_iter().enumerate() {
            let object = bytes.clone();
            let server = Server::start(move |request| match request.ranges().len() {
                1 => Reply::ranged(request, &object),
                _ => script(request, &object),
            });
            let file = open(&server.url("/a"), "r");
            let items: Vec<_> =
                (0..8).map(|at| (file, buffer.part(at * 100, 100), at * 100 * KIB)).collect();
            for _ in 0..2 {
                buffer.fill(&[0; 800]);
                assert_eq!(batch(Read, &items).unwrap().finish(), Ok(800));
                assert_same(
                    &buffer.bytes(),
                    &(0..8).map(|at| &bytes[at * 100 * KIB..][..100]).collect::<Vec<_>>().concat(),
                );
            }
            // After one bad reply, no request asks for several ranges again.
            assert_eq!(server.requests().len(), if index == 0 { 1 + 2 } else { 1 + 1 + 2 * 8 });
        }
    });
}

#[test]
fn a_short_object_may_come_whole_in_a_chunked_or_labelled_200_reply() {
    no_driver().run(|| {
        let whole = || Reply::new(200, "0123456789");
        let in_chunks = Server::start(move |_| Reply { framing: Framing::Chunked, ..whole() });
        let labelled = Server::start(move |_| whole().with("Content-Range", "bytes 0-9/10"));
        for server in [in_chunks, labelled] {
            assert_eq!(open(&server.url("/a"), "r").read_and_close().unwrap(), b"0123456789");
        }
    });
}

#[test]
fn a_weak_etag_does_not_hide_a_change() {
    no_driver().run(|| {
        let server = Server::start(|request| {
            let date = format!("Mon, 0{} Jan 2024 00:00:00 GMT", request.number + 1);
            Reply::ranged(request, b"abc").with("ETag", "W/\"same\"").with("Last-Modified", date)
        });
        fails(open(&server.url("/a"), "r").read_and_close(), KVIKIO_ERROR_IO, &["has changed"]);
    });
}
