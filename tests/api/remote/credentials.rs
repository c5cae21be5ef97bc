//! Where credentials come from, and where they must not go.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

fn last_header(server: &Server, name: &str) -> String {
    server.requests().last().unwrap().header(name).into()
}

#[test]
fn without_credentials_requests_are_unsigned_and_no_metadata_service_is_asked() {
    no_driver()
        .with("AWS_ACCESS_KEY_ID", " ")
        .with("AZURE_CREDENTIAL_TYPE", "managed_identity")
        .run(|| {
            let store = FakeStore::new();
            let server = Server::start(|request| store.answer(request)).mock_cloud();
            for url in ["s3://bucket/key", "gs://bucket/key", "az://bucket/key"] {
                open(url, "w").write_and_close(url.as_bytes()).unwrap();
                assert_eq!(open(url, "r").read_and_close().unwrap(), url.as_bytes());
            }
            assert_eq!(open("s3://bucket/key", "r").endpoint(), KVIKIO_ENDPOINT_S3_PUBLIC);
            for request in server.requests() {
                assert_eq!([&request.path, request.header("authorization")], ["/bucket/key", ""]);
            }
        });
}

#[test]
fn with_the_setting_the_metadata_service_gives_credentials_once_for_all_files() {
    no_driver().with("KVIKIO_INSTANCE_METADATA", "ON").run(|| {
        let server = Server::start(|request| match request.path.rsplit('/').next().unwrap() {
            "token" | "" => Reply::new(200, "role"),
            "role" => Reply::new(
                200,
                r#"{"AccessKeyId": "machine", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}"#,
            ),
            _ => Reply::ranged(request, b"x"),
        });
        let server = server.mock_cloud();
        assert_eq!(["s3://bucket/a", "s3://bucket/b"].map(|url| open(url, "r").endpoint()), [KVIKIO_ENDPOINT_S3; 2]);
        assert_mentions(&last_header(&server, "authorization"), &["Credential=machine/"]);
        assert_eq!(server.requests().len(), 3 + 2);
    });
}

#[test]
fn options_come_before_the_environment_in_each_kind_of_server() {
    let machine =
        no_driver().with("AWS_ACCESS_KEY_ID", "ambient").with("AWS_SECRET_ACCESS_KEY", "s");
    machine
        .with("AWS_SESSION_TOKEN", "t")
        .with("AWS_DEFAULT_REGION", "eu-west-1")
        .with("AZURE_STORAGE_SAS_TOKEN", "sig=1")
        .run(|| {
            let server = Server::serving(b"x").mock_cloud();
            let sent = |url: &str, options| {
                open_remote(url, "r", &options).unwrap();
                let request = server.requests().pop().unwrap();
                [
                    request.header("authorization"),
                    request.header("x-amz-security-token"),
                    &request.query,
                ]
                .join("|")
            };
            assert_mentions(
                &sent("s3://b/k", sized()),
                &["Credential=ambient/", "/eu-west-1/s3/", "|t|"],
            );
            let options = kvikio_remote_options {
                region: leak_str("auto"),
                ..with_credentials("given", "s", "")
            };
            assert_mentions(&sent("s3://b/k", options), &["Credential=given/", "/auto/s3/", "||"]);
            assert_eq!(
                sent(
                    "s3://b/k",
                    kvikio_remote_options { endpoint: KVIKIO_ENDPOINT_S3_PUBLIC, ..sized() }
                ),
                "||"
            );
            assert_eq!(sent(&server.url("/k"), sized()), "||");
            let actual = sent(&server.url("/k").replace("//", "//us%65r:pass@"), sized());
            assert_eq!(actual, "Basic dXNlcjpwYXNz||");
            let actual = sent(&server.url("/k"), with_credentials("", "", "token"));
            assert_eq!(actual, "Bearer token||");
            assert_eq!(sent("gs://b/k", with_credentials("", "", "token")), "Bearer token||");
            assert_eq!(sent("az://b/k", sized()), "||sig=1");
            assert_mentions(
                &sent("az://b/k", with_credentials("account", "a2V5", "")),
                &["SharedKey account:"],
            );
        });
}

#[test]
fn a_redirect_takes_credentials_to_the_same_server_and_to_no_other() {
    no_driver().run(|| {
        let other = Server::serving(b"x");
        let elsewhere = other.url("/there");
        let own = Server::start(move |request| {
            Reply::redirect(307, if request.path == "/here" { &elsewhere } else { "/here" })
        });
        let own = own.mock_cloud();
        for url in ["s3://b/k", &own.url("/k?key=1")] {
            assert_eq!(
                open_remote(url, "r", &with_credentials("id", "secret", "token"))
                    .unwrap()
                    .read_and_close()
                    .unwrap(),
                b"x"
            );
        }
        assert!(own.requests().iter().all(|request| !request.header("authorization").is_empty()));
        let has_none = |request: &Request| {
            ["authorization", "x-amz-security-token", "referer"].map(|name| request.header(name))
                == [""; 3]
        };
        assert!(other.requests().iter().all(has_none));
    });
}

static CALLS: AtomicUsize = AtomicUsize::new(0);

/// A refresh callback that gives a new key each time, and fails its sixth call. `user` is the key's
/// lifetime in seconds.
unsafe extern "C" fn next_key(user: *mut c_void, out: *mut kvikio_credentials) -> i32 {
    let (number, out) = (CALLS.fetch_add(1, SeqCst), unsafe { &mut *out });
    (out.key_id, out.secret, out.lifetime_seconds) =
        (leak_str(&format!("key{number}")), leak_str("secret"), user as u64);
    if number == 5 { 9 } else { 0 }
}

#[test]
fn a_callback_refreshes_credentials_after_a_refusal_and_before_they_expire() {
    static VALID: AtomicUsize = AtomicUsize::new(0);
    no_driver().run(|| {
        let (store, bytes) = (FakeStore::new(), random_bytes(20 * MIB, 1));
        store.put("/b/k", &bytes);
        let is_valid = |request: &Request| {
            request.header("authorization").contains(&format!("=key{}/", VALID.load(SeqCst)))
        };
        let refusal = || Reply::new(400, "<Code>ExpiredToken</Code>");
        Server::start(
            move |request| if is_valid(request) { store.answer(request) } else { refusal() },
        )
        .mock_cloud();
        let open = |mode, lifetime: usize| {
            open_remote(
                "s3://b/k",
                mode,
                &kvikio_remote_options { refresh: Some(next_key), user: lifetime as _, ..sized() },
            )
        };

        let file = open("r", 0).unwrap();
        VALID.store(1, SeqCst);
        assert_same(&file.read_and_close().unwrap(), &bytes);
        assert_eq!(CALLS.load(SeqCst), 2);
        VALID.store(3, SeqCst);
        open("w", 0).unwrap().write_and_close(&bytes).unwrap();

        VALID.store(4, SeqCst);
        let file = open("r", 1).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(1));
        fails(file.read(Buffer::pageable(1), 0), KVIKIO_ERROR_CALLBACK, &["has returned 9"]);
    });
}

#[test]
fn no_secret_reaches_a_message_or_a_log() {
    let machine = no_driver().with("KVIKIO_LOG_LEVEL", "TRACE").with("KVIKIO_REMOTE_VERBOSE", "ON");
    machine
        .with("KVIKIO_HTTP_MAX_ATTEMPTS", "1")
        .with("AZURE_STORAGE_SAS_TOKEN", "sig=SECRET")
        .run_then(
            || {
                let server =
                    Server::start(|request| match request.path.rsplit('/').next().unwrap() {
                        "echo" => Reply::new(
                            403,
                            format!("<Error><Code>Denied</Code>{request:?}</Error>"),
                        ),
                        "cut" => Reply { cut: Some(0), ..Reply::ranged(request, b"abc") },
                        "garbled" => Reply::new(200, "").with("Bad Name", "SECRET"),
                        _ => Reply::redirect(302, "echo?sig=SECRET"),
                    });
                let server = server.mock_cloud();
                let buffer = Buffer::pageable(3);
                for name in ["echo", "cut", "garbled", "moved"] {
                    let web = server.url(&format!("/{name}?X-Amz-Signature=SECRET"));
                    let with_password =
                        server.url(&format!("/{name}")).replace("//", "//user:SECRET@");
                    for url in [
                        &web,
                        &with_password,
                        &with_password.replace('@', "/@"),
                        &format!("az://b/{name}"),
                    ] {
                        eprintln!(
                            "{:?}",
                            File::open(url, "r").and_then(File::read_and_close).unwrap_err()
                        );
                        eprintln!(
                            "{:?}",
                            path_batch("r", &[(url, buffer, 0)]).unwrap().finish().unwrap_err()
                        );
                        eprintln!(
                            "{:?}",
                            path_batch("r", &[(url, buffer, usize::MAX)]).unwrap_err()
                        );
                    }
                }
                for url in ["s3://b/echo", "gs://b/echo"] {
                    let options = with_credentials("SECRET", "SECRET", "SECRET");
                    eprintln!("{:?}", open_remote(url, "r", &options).unwrap_err());
                    eprintln!(
                        "{:?}",
                        open_remote(url, "w", &options).unwrap().write_and_close(b"x").unwrap_err()
                    );
                }
                eprintln!("{:?}", open("az://b/echo", "w").write_and_close(b"x").unwrap_err());
                set_variable("GOOGLE_SERVICE_ACCOUNT_KEY", "\"SECRET\"");
                eprintln!(
                    "{}",
                    fails(File::open("gs://b/echo", "r"), KVIKIO_ERROR_IO, &["variables"]).message
                );
            },
            |_, stderr| {
                assert_mentions(
                    stderr,
                    &["kvikio: GET http://127.0.0.1:", "/echo bytes=0-0: 403", "(Denied)"],
                );
                assert!(!stderr.contains("SECRET"), "{stderr}");
            },
        );
}
