//! WebHDFS, against a scripted name node and data node that follow Hadoop's "WebHDFS REST API".

use std::sync::Mutex;

use crate::support::*;

/// The file's bytes, and the time of its last change.
type Contents = &'static Mutex<(Vec<u8>, u64)>;

fn cluster(
    bytes: &[u8],
    script: impl Fn(&Request, Reply, Contents) -> Reply + Send + Sync + 'static,
) -> Server {
    let contents: Contents = Box::leak(Box::new(Mutex::new((bytes.to_vec(), 1))));
    let data_node = Server::start(move |request| {
        let [offset, length] =
            ["offset", "length"].map(|name| request.parameter(name).unwrap().parse().unwrap());
        let body: Vec<_> =
            contents.lock().unwrap().0.iter().copied().skip(offset).take(length).collect();
        script(request, Reply::new(200, body), contents)
    });
    Server::start(move |request| match (request.path.as_str(), request.parameter("op").unwrap()) {
        ("/webhdfs/v1/dir", _) => {
            Reply::new(200, r#"{"FileStatus":{"length":0,"type":"DIRECTORY"}}"#)
        }
        ("/webhdfs/v1/dir/a%20b", "GETFILESTATUS") => {
            let (bytes, time) = &*contents.lock().unwrap();
            let status = serde_json::json!({"length": bytes.len(), "modificationTime": time, "fileId": 7, "type": "FILE"});
            Reply::new(200, serde_json::json!({"FileStatus": status}).to_string())
        }
        ("/webhdfs/v1/dir/a%20b", "OPEN") => {
            Reply::redirect(307, &data_node.url(&format!("{}?{}", request.path, request.query)))
        }
        _ => Reply::new(
            404,
            r#"{"RemoteException":{"exception":"FileNotFoundException","message":"no"}}"#,
        ),
    })
}

#[test]
fn a_file_is_read_through_its_data_node_even_if_that_cuts_bodies() {
    any_driver().run(|| {
        let bytes = random_bytes(5 * MIB + 1, 1);
        let server = cluster(&bytes, |request, reply, _| match request.number % 3 {
            0 => Reply { cut: Some(1000), ..reply },
            1 => Reply { framing: Framing::Chunked, ..reply },
            _ => reply,
        });
        let file = open(&format!("webhdfs://{}/dir/a b", server.host), "r");
        let device = Buffer::device(6 * MIB);
        assert_eq!((file.endpoint(), file.read(device, 1)), (KVIKIO_ENDPOINT_WEBHDFS, Ok(5 * MIB)));
        assert_same(&device.part(0, 5 * MIB).bytes(), &bytes[1..]);
        let result = File::open(&server.url("/webhdfs/v1/no"), "r");
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["FileNotFoundException"]);
        fails(File::open(&server.url("/webhdfs/v1/dir"), "r"), INVALID, &["directory"]);
    });
}

#[test]
fn a_file_that_changes_during_a_read_or_a_wrong_length_is_an_error() {
    no_driver().run(|| {
        let read = |server: Server, size| {
            let options = kvikio_remote_options { size, ..sized() };
            open_remote(&server.url("/webhdfs/v1/dir/a b"), "r", &options).unwrap().read_and_close()
        };
        let replace = |_: &Request, reply, contents: Contents| {
            *contents.lock().unwrap() = (b"new".into(), 2);
            reply
        };
        for size in [0, 3] {
            fails(read(cluster(b"old", replace), size), KVIKIO_ERROR_IO, &["has changed"]);
        }
        let result = read(cluster(b"old", |_, _, _| Reply::new(200, "longer")), 0);
        fails(result, KVIKIO_ERROR_IO, &["6 bytes, and not 3"]);
    });
}

#[test]
fn the_user_name_comes_from_the_options_the_query_or_the_setting_and_is_escaped() {
    no_driver().with("KVIKIO_WEBHDFS_USERNAME", "a&op=DELETE").run(|| {
        let server = cluster(b"x", |_, reply, _| reply);
        let query_of = |query: &str, options| {
            open_remote(&server.url(&format!("/webhdfs/v1/dir/a b{query}")), "r", &options)
                .unwrap();
            server.requests().pop().unwrap().query
        };
        let actual = query_of("?OP=OPEN&offset=5", sized());
        assert_eq!(actual, "user.name=a%26op%3DDELETE&op=GETFILESTATUS");
        assert_eq!(query_of("?user.name=b&doas=x", sized()), "doas=x&user.name=b&op=GETFILESTATUS");
        let options =
            kvikio_remote_options { user_name: leak_str("c"), ..with_credentials("", "", "t") };
        assert_eq!(query_of("?user.name=b", options), "user.name=c&op=GETFILESTATUS&delegation=t");
    });
}
