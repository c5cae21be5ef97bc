//! Retries, timeouts and cancellation of remote requests.

use std::time::{Duration, Instant, SystemTime};

use crate::support::*;

/// Opens a file on a server that answers the open correctly, and all else with `script`.
fn open_scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> (Server, File) {
    let object = vec![1; 8 * MIB];
    let server = Server::start(move |request| {
        if request.is_probe() { Reply::ranged(request, &object) } else { script(request) }
    });
    let file = open(&server.url("/a"), "r");
    (server, file)
}

fn stall(_: &Request) -> Reply {
    Gate::new().wait();
    unreachable!()
}

#[test]
fn the_settings_of_each_request_choose_its_attempts_and_its_statuses() {
    no_driver().run(|| {
        let (server, file) = open_scripted(|_| Reply::new(503, ""));
        let buffer = Buffer::pageable(9);
        let requests_of = |words| {
            let before = server.requests().len();
            fails(file.read(buffer, 0), KVIKIO_ERROR_IO, &["503", words]);
            server.requests().len() - before
        };
        assert_eq!(requests_of("attempt 3 of 3"), 3);
        DEFAULT_CONTEXT.set("HTTP_MAX_ATTEMPTS", "2").unwrap();
        assert_eq!(requests_of("attempt 2 of 2"), 2);
        DEFAULT_CONTEXT.set("HTTP_STATUS_CODES", "429").unwrap();
        assert_eq!(requests_of(""), 1);
    });
}

#[test]
fn a_retry_comes_no_sooner_than_the_server_asks() {
    no_driver().run(|| {
        let server = Server::start(|request| match request.number {
            0 => Reply::new(429, "").with("Retry-After", 1),
            1 => Reply::new(429, "").with(
                "Retry-After",
                httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3)),
            ),
            2 => Reply::ranged(request, b"abc"),
            _ => Reply::new(429, "").with("Retry-After", 86400),
        });
        let start = Instant::now();
        let file = open(&server.url("/a"), "r");
        assert!(start.elapsed() >= Duration::from_secs(3));
        fails(file.read_and_close(), KVIKIO_ERROR_IO, &["asks for 86400 s"]);
    });
}

#[test]
fn a_silent_server_times_out() {
    no_driver().with("KVIKIO_HTTP_TIMEOUT", "1").with("KVIKIO_HTTP_MAX_ATTEMPTS", "1").run(|| {
        let failure = fails(
            open_scripted(stall).1.read_and_close(),
            KVIKIO_ERROR_IO,
            &["in 1 s", "KVIKIO_HTTP_TIMEOUT"],
        );
        assert_eq!(failure.native, (KVIKIO_SOURCE_ERRNO, libc::ETIMEDOUT));
    });
}

#[test]
fn a_cancellation_ends_a_stall_or_a_retry_delay_and_releases_the_stream() {
    any_driver().with("KVIKIO_HTTP_TIMEOUT", "1000").run(|| {
        let (device, stream) = (Buffer::device(4 * MIB), cuda::new_stream(false));
        let pause: fn(&Request) -> Reply = |_| Reply::new(503, "").with("Retry-After", 900);
        for (script, options) in
            [(pause, io_options()), (stall, io_options()), (stall, on_stream(stream))]
        {
            let (server, file) = open_scripted(script);
            let future = file.pread_with(device, 0, &options).unwrap();
            eventually(|| server.requests().len() >= 3);
            future.cancel();
            fails(future.finish(), KVIKIO_ERROR_CANCELLED, &["cancelled"]);
            cuda::synchronize(stream);
            file.close().unwrap();
        }
    });
}

#[test]
fn an_exit_does_not_wait_for_a_stalled_server() {
    no_driver().with("KVIKIO_LOG_LEVEL", "ERROR").run_then(
        || {
            let (server, file) = open_scripted(stall);
            file.pread(Buffer::pageable(MIB), 0).detach();
            eventually(|| server.requests().len() == 2);
        },
        |_, log| assert_eq!(log, ""),
    );
}

#[test]
fn an_exit_handler_can_still_read() {
    static FILE: std::sync::OnceLock<File> = std::sync::OnceLock::new();
    extern "C" fn read_at_exit() {
        eprintln!("{:?}", FILE.get().unwrap().read_and_close());
    }
    no_driver().run_then(
        || {
            FILE.set(open(&Server::serving(&[7]).url("/a"), "r")).unwrap();
            unsafe { libc::atexit(read_at_exit) };
        },
        |_, stderr| assert_mentions(stderr, &["Ok([7])"]),
    );
}

#[test]
fn a_cancellation_ends_the_last_request_of_a_batchs_upload() {
    no_driver().with("KVIKIO_HTTP_TIMEOUT", "1000").run(|| {
        let server = Server::start(stall).mock_cloud();
        let future = path_batch("w", &[("s3://b/k", Buffer::pageable(9), 0)]).unwrap();
        eventually(|| server.requests().len() == 1);
        future.cancel();
        fails(future.finish(), KVIKIO_ERROR_CANCELLED, &["cancelled"]);
    });
}

#[test]
fn a_server_that_accepts_one_connection_at_a_time_gets_every_request_within_one_attempt() {
    // The kernel repeats dropped connections together, and so would get two through in each second.
    no_driver().with("KVIKIO_HTTP_MAX_ATTEMPTS", "1").with("KVIKIO_HTTP_TIMEOUT", "20").run(|| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        socket2::SockRef::from(&listener).listen(1).unwrap();
        let root = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                std::thread::sleep(Duration::from_millis(5));
                if let Some(request) = Request::read(&mut std::io::BufReader::new(&mut connection))
                {
                    let reply = Reply::ranged(&request, &request.path.as_bytes()[1..]);
                    let _ = reply.with("Connection", "close").send(&mut connection);
                }
            }
        });
        let urls = Vec::from_iter((100..228).map(|name| format!("{root}/{name}")));
        let items = Vec::from_iter(urls.iter().map(|url| (url.as_str(), Buffer::pageable(3), 0)));
        path_batch("r", &items).unwrap().finish().unwrap();
        assert!(items.iter().all(|(url, buffer, _)| url.as_bytes().ends_with(&buffer.bytes())));
    });
}
