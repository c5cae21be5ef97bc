//! Which endpoint a URL names, and which URLs and options are refused.

use crate::support::*;

fn endpoint_of(url: &str, endpoint: u32, allowed_endpoints: u32) -> Result<u32> {
    let options = kvikio_remote_options { endpoint, allowed_endpoints, ..sized() };
    out_value(0, |out| unsafe { kvikio_path_endpoint(c_string(url).as_ptr(), &options, out) })
}

#[test]
fn the_endpoint_is_inferred_or_named_within_the_allow_list() {
    no_driver().run(|| {
        let aws = "https://b.s3.eu-west-1.amazonaws.com/k";
        for (url, inferred) in [
            ("dir/a://b", KVIKIO_ENDPOINT_LOCAL),
            ("HTTP://host/k", KVIKIO_ENDPOINT_HTTP),
            ("s3://b/k", KVIKIO_ENDPOINT_S3),
            (aws, KVIKIO_ENDPOINT_S3),
            (&format!("{aws}?X-Amz-Signature=1"), KVIKIO_ENDPOINT_S3_PRESIGNED),
            ("http://host:9870/webhdfs/v1/k", KVIKIO_ENDPOINT_WEBHDFS),
            ("swebhdfs://host/k", KVIKIO_ENDPOINT_WEBHDFS),
            ("gs://b/k", KVIKIO_ENDPOINT_GCS),
            ("az://b/k", KVIKIO_ENDPOINT_AZURE),
        ] {
            assert_eq!(endpoint_of(url, 0, 0), Ok(inferred), "{url}");
        }
        let actual = endpoint_of(aws, 0, KVIKIO_ENDPOINT_HTTP | KVIKIO_ENDPOINT_GCS);
        assert_eq!(actual, Ok(KVIKIO_ENDPOINT_HTTP));
        assert_eq!(endpoint_of("http://host/b/k", KVIKIO_ENDPOINT_S3, 0), Ok(KVIKIO_ENDPOINT_S3));
        fails(endpoint_of("s3://b/k", 0, KVIKIO_ENDPOINT_HTTP), INVALID, &["do not allow S3"]);
        let result = endpoint_of(aws, KVIKIO_ENDPOINT_S3, KVIKIO_ENDPOINT_HTTP);
        fails(result, INVALID, &["do not allow S3"]);
        let result = endpoint_of("s3://b/k", KVIKIO_ENDPOINT_WEBHDFS, 0);
        fails(result, INVALID, &["not one for WebHDFS"]);
        fails(endpoint_of(aws, 3, 0), INVALID, &["3 is no"]);

        random_file("local", 1);
        let only_http =
            kvikio_remote_options { allowed_endpoints: KVIKIO_ENDPOINT_HTTP, ..sized() };
        fails(open_remote("local", "r", &only_http), INVALID, &["no local file"]);
        let open_options = kvikio_file_options { remote: &only_http, ..sized() };
        let item = Buffer::pageable(1);
        let result = path_batch_with("r", &[("local", item, 0)], &open_options, &io_options())
            .unwrap()
            .finish();
        fails(result, INVALID, &["no local file"]);
    });
}

#[test]
fn a_bad_url_or_option_is_refused_without_a_request() {
    no_driver().run(|| {
        let server = Server::serving(b"x").mock_cloud();
        for (url, words) in [
            ("ftp://127.0.0.1/a", "the scheme ftp"),
            ("http://", "not valid"),
            (&server.url("/a\r\nHost: other"), "control character"),
            (&server.url(&"/a".repeat(20_000)), "32768 bytes"),
            ("s3://bucket", "s3://BUCKET/KEY"),
            ("s3://a#b/key", "bucket's name"),
            ("s3://../key", "bucket's name"),
            ("gs://bucket/../other/key", ". or .."),
        ] {
            fails(File::open(url, "r"), INVALID, &[words]);
        }
        for (options, words) in [
            (kvikio_remote_options { region: leak_str("x/"), ..sized() }, "region's name"),
            (kvikio_remote_options { server: leak_str("localhost:9000"), ..sized() }, "http://"),
            (with_credentials("id", "", ""), "both"),
            (with_credentials("id", "secret", "a\r\nb: c"), "printable"),
            (with_credentials("", "", "token"), "S3 needs a key"),
        ] {
            fails(open_remote("s3://bucket/key", "r", &options), INVALID, &[words]);
        }
        for mode in ["r+", "w+", "a", "wx"] {
            fails(File::open("s3://bucket/key", mode), INVALID, &["replaced as a whole"]);
        }
        fails(File::open("s3://bucket/a//b", "w"), INVALID, &["around each slash"]);
        fails(File::open(&server.url("/a"), "w"), INVALID, &["HTTP can only be read"]);
        assert!(server.requests().is_empty());
    });
}

#[test]
fn a_key_is_taken_letter_for_letter_and_a_web_url_as_it_is_encoded() {
    no_driver().run(|| {
        let server = Server::serving(b"x").mock_cloud();
        open("s3://bucket/a b+c=d%20é?#//e", "r");
        open(&server.url("/a%20b+c é?x=%2B#fragment"), "r");
        let seen: Vec<_> = server
            .requests()
            .into_iter()
            .map(|request| request.path + "?" + &request.query)
            .collect();
        assert_eq!(seen, ["/bucket/a%20b%2Bc%3Dd%2520%C3%A9%3F%23//e?", "/a%20b+c%20%C3%A9?x=%2B"]);
    });
}

#[test]
fn the_usual_variables_choose_a_proxy() {
    no_driver().run(|| {
        let (proxy, server) = (Server::serving(b"by proxy"), Server::serving(b"direct"));
        set_variable("http_proxy", &format!("http://user:pass@{}", proxy.host));
        set_variable("no_proxy", "localhost");
        assert_eq!(open(&server.url("/a"), "r").read_and_close().unwrap(), b"by proxy");
        let request = &proxy.requests()[0];
        let actual = (&request.path, request.header("proxy-authorization"));
        assert_eq!(actual, (&server.url("/a"), "Basic dXNlcjpwYXNz"));
        assert_eq!(
            open(&server.url("/a").replace("127.0.0.1", "localhost"), "r")
                .read_and_close()
                .unwrap(),
            b"direct"
        );
    });
}

#[test]
fn a_file_url_names_a_local_file_in_every_kind_of_call() {
    no_driver().run(|| {
        let folder = std::env::current_dir().unwrap().display().to_string();
        open(&format!("file://{folder}/a%20b%C3%A9"), "w").write_and_close(b"x").unwrap();
        assert_eq!(std::fs::read("a bé").unwrap(), b"x");
        assert_eq!(open(&format!("file:{folder}/a%20bé"), "r").read_and_close().unwrap(), b"x");
        let (url, buffer) = (format!("FILE://localhost{folder}/a bé"), Buffer::pageable(1));
        assert_eq!(open(&url, "r").endpoint(), KVIKIO_ENDPOINT_LOCAL);
        path_batch("r", &[(&url, buffer, 0)]).unwrap().finish().unwrap();
        assert_eq!(buffer.bytes(), b"x");
        let only_http =
            kvikio_remote_options { allowed_endpoints: KVIKIO_ENDPOINT_HTTP, ..sized() };
        fails(
            open_remote(&url, "r", &only_http),
            KVIKIO_ERROR_INVALID_ARGUMENT,
            &["no local file"],
        );
        fails(
            File::open("file://folder/a", "r"),
            KVIKIO_ERROR_INVALID_ARGUMENT,
            &["three slashes"],
        );
    });
}
