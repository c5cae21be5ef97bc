//! The replies with which S3 and its relatives ask for something other than a plain retry.

use std::sync::Mutex;

use crate::support::*;

fn signing() -> Machine {
    no_driver().with("AWS_ACCESS_KEY_ID", "id").with("AWS_SECRET_ACCESS_KEY", "s")
}

#[test]
fn each_kind_of_request_follows_its_bucket_to_the_region_which_is_then_known() {
    signing().run(|| {
        let (store, bytes) = (FakeStore::new(), random_bytes(20 * MIB, 1));
        let is_right = |request: &Request| request.header("authorization").contains("/eu-west-2/");
        let server = Server::start(move |request| match &request.path[..2] {
            _ if request.path.starts_with("/restless") => {
                Reply::new(301, "").with("x-amz-bucket-region", format!("r{}", request.number))
            }
            _ if is_right(request) => store.answer(request),
            "/a" => Reply::new(301, "").with("x-amz-bucket-region", "eu-west-2"),
            _ => Reply::new(
                400,
                "<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-2</Region>",
            ),
        });
        let server = server.mock_cloud();
        store.put("/a/k", b"read");
        store.put("/b/k", b"x");
        assert_eq!(open("s3://a/k", "r").read_and_close().unwrap(), b"read");
        path_batch("r", &[("s3://b/k", Buffer::pageable(1), 0)]).unwrap().finish().unwrap();
        open("s3://c/k", "w").write_and_close(b"small").unwrap();
        open("s3://d/k", "w").write_and_close(&bytes).unwrap();
        assert_same(&open("s3://d/k", "r").read_and_close().unwrap(), &bytes);
        assert_eq!(open("s3://c/k", "r").read_and_close().unwrap(), b"small");
        assert_eq!(server.requests().iter().filter(|request| !is_right(request)).count(), 4);
        fails(File::open("s3://restless/k", "r"), KVIKIO_ERROR_IO, &["the bucket is in r"]);
    });
}

#[test]
fn a_public_object_is_read_unsigned_if_no_region_takes_the_signature() {
    signing().run(|| {
        let server = Server::start(|request| match request.header("authorization") {
            "" if request.path == "/b/public" => Reply::ranged(request, b"data"),
            "" => Reply::new(403, "<Code>AccessDenied</Code>"),
            _ => Reply::new(400, "<Code>AuthorizationHeaderMalformed</Code>")
                .with("x-amz-bucket-region", "us-west-2"),
        });
        server.mock_cloud();
        assert_eq!(open("s3://b/public", "r").read_and_close().unwrap(), b"data");
        fails(
            File::open("s3://b/private", "r"),
            KVIKIO_ERROR_IO,
            &["AuthorizationHeaderMalformed"],
        );
    });
}

#[test]
fn a_request_that_came_too_slowly_is_sent_again() {
    signing().run(|| {
        let store = FakeStore::new();
        let server = Server::start(|request| match request.number {
            0 => Reply::new(400, "<Code>RequestTimeout</Code>"),
            2 => Reply::new(408, ""),
            _ => store.answer(request),
        });
        server.mock_cloud();
        open("s3://b/k", "w").write_and_close(b"data").unwrap();
        assert_eq!(open("s3://b/k", "r").read_and_close().unwrap(), b"data");
    });
}

#[test]
fn only_the_setting_takes_a_denied_read_for_an_absent_key() {
    signing().run(|| {
        let server = Server::start(|request| match &request.path[3..] {
            "revoked" if request.is_probe() => Reply::ranged(request, b"abc"),
            "expired" => Reply::new(403, "<Code>SignatureDoesNotMatch</Code>"),
            _ => Reply::new(403, "<Code>AccessDenied</Code>"),
        });
        let presigned = server.mock_cloud().url("/b/k?X-Amz-Signature=1");
        let words = ["an absent key", "KVIKIO_S3_DENIED_AS_ABSENT"];
        fails(File::open("s3://b/k", "r"), KVIKIO_ERROR_PERMISSION, &words);
        DEFAULT_CONTEXT.set("S3_DENIED_AS_ABSENT", "ON").unwrap();
        fails(File::open("s3://b/k", "r"), KVIKIO_ERROR_NOT_FOUND, &["AccessDenied"]);
        for url in ["s3://b/expired", &presigned] {
            fails(File::open(url, "r"), KVIKIO_ERROR_PERMISSION, &[]);
        }
        fails(open("s3://b/revoked", "r").read_and_close(), KVIKIO_ERROR_PERMISSION, &[]);
        fails(open("s3://b/k", "w").write_and_close(b"x"), KVIKIO_ERROR_PERMISSION, &[]);
    });
}

#[test]
fn the_setting_gives_every_part_its_size() {
    static SIZES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    no_driver().with("KVIKIO_UPLOAD_PART_SIZE", "5 MiB").run(|| {
        let (store, bytes) = (FakeStore::new(), random_bytes(16 * MIB, 1));
        let server = Server::start(|request| {
            SIZES
                .lock()
                .unwrap()
                .extend(request.parameter("partNumber").map(|_| request.body.len()));
            store.answer(request)
        });
        server.mock_cloud();
        open("s3://b/k", "w").write_and_close(&bytes).unwrap();
        assert_same(&store.get("/b/k").unwrap(), &bytes);
        SIZES.lock().unwrap().sort();
        assert_eq!(*SIZES.lock().unwrap(), [MIB, 5 * MIB, 5 * MIB, 5 * MIB]);
        DEFAULT_CONTEXT.set("UPLOAD_PART_SIZE", "1M").unwrap();
        fails(File::open("s3://b/k", "w"), KVIKIO_ERROR_INVALID_ARGUMENT, &["from 5 MiB"]);
    });
}

#[test]
fn a_group_that_may_not_be_listed_is_read_from_its_consolidated_metadata() {
    signing().run(|| {
        let group = |rest| format!(r#"{{"zarr_format": 3, "node_type": "group"{rest}}}"#);
        let members =
            format!(r#", "consolidated_metadata": {{"metadata": {{"g": {}}}}}"#, group(""));
        let store = FakeStore::new();
        store.put("/b/listed/zarr.json", group(&members).as_bytes());
        store.put("/b/bare/zarr.json", group("").as_bytes());
        let server = Server::start(|request| match request.parameter("prefix") {
            Some(_) => Reply::new(403, "<Code>AccessDenied</Code>"),
            None => store.answer(request),
        });
        server.mock_cloud();
        assert_eq!(list_group("s3://b/listed", "").unwrap().1, ["g/"]);
        fails(list_group("s3://b/bare", ""), KVIKIO_ERROR_PERMISSION, &["list the group"]);
    });
}
