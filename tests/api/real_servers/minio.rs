//! S3 against MinIO, which checks signatures and the region. boto3 checks what has been stored.

use super::*;

fn boto3(expression: &str, argument: &str) -> String {
    let mut python = command(&fetched("venv/bin/python"));
    python.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/real_servers/boto3_eval.py"),
        expression,
        argument,
    ]);
    python.env("PYTHONPATH", fetched("boto3")).env("AWS_EC2_METADATA_DISABLED", "true");
    String::from_utf8(output_of(python, 0).0).unwrap()
}

/// Starts MinIO with the bucket "data", points the AWS variables at it, and returns its URL.
fn minio() -> String {
    let (mut minio, port) = (command(&fetched("minio/bin/minio")), reserved_port());
    minio.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}"), "store"]);
    minio
        .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
    minio.envs([
        ("MINIO_ROOT_USER", "tester"),
        ("MINIO_ROOT_PASSWORD", "se/cr+et=="),
        ("MINIO_SITE_REGION", "eu-west-1"),
    ]);
    // Without this, MinIO refuses a folder on the disk that the system is on.
    minio.env("MINIO_CI_CD", "on");
    serve(minio, port);
    let root = format!("http://127.0.0.1:{port}");
    set_variable("AWS_ENDPOINT_URL", &root);
    set_variable("AWS_ACCESS_KEY_ID", "tester");
    set_variable("AWS_SECRET_ACCESS_KEY", "se/cr+et==");
    set_variable("AWS_DEFAULT_REGION", "eu-west-1");
    eventually(|| {
        let ready = File::open(&format!("{root}/minio/health/cluster"), "r");
        ready.is_ok() || !ready.unwrap_err().message.contains("503")
    });
    boto3(
        "s3.create_bucket(Bucket='data', CreateBucketConfiguration={'LocationConstraint': 'eu-west-1'})",
        "",
    );
    root
}

fn store(key: &str, bytes: &[u8]) {
    std::fs::write("upload", bytes).unwrap();
    boto3("s3.upload_file('upload', 'data', argument)", key);
}

fn stored(key: &str) -> Vec<u8> {
    boto3("s3.download_file('data', argument, 'download')", key);
    std::fs::read("download").unwrap()
}

#[test]
fn objects_are_read_and_written_under_any_key() {
    any_driver().run(|| {
        minio();
        for (key, size) in
            [("empty", 0), ("a b+c=d%20&é/数?#*'(~)", 1000), ("parts +é", 21 * MIB + 1)]
        {
            let (url, bytes, device) =
                (format!("s3://data/{key}"), random_bytes(size, 1), Buffer::device(size + 1));
            store(key, &bytes);
            let reader = open(&url, "r");
            assert_eq!((reader.endpoint(), reader.read(device, 0)), (KVIKIO_ENDPOINT_S3, Ok(size)));
            assert_same(&device.part(0, size).bytes(), &bytes);

            let (writer, other) = (open(&url, "w"), random_bytes(size, 2));
            device.part(0, size).fill(&other);
            writer.write(device.part(0, size), 0).unwrap();
            writer.close().unwrap();
            assert_same(&stored(key), &other);
            if size > 0 {
                fails(reader.read_and_close(), KVIKIO_ERROR_IO, &["has changed"]);
            }
        }
    });
}

#[test]
fn a_failed_upload_leaves_the_old_object_and_no_parts() {
    no_driver().run(|| {
        minio();
        store("key", b"old");
        let (file, buffer) = (open("s3://data/key", "w"), Buffer::pageable(20 * MIB));
        let uploads = || {
            boto3(
                "len(s3.list_multipart_uploads(Bucket='data', Prefix='key').get('Uploads', []))",
                "",
            )
        };
        file.write(buffer, 0).and(file.sync()).unwrap();
        assert_eq!(uploads(), "1");
        fails(file.write(buffer, 0), INVALID, &["in order"]);
        fails(file.close(), INVALID, &["the old file stays"]);
        assert_eq!((uploads(), stored("key")), ("0".into(), b"old".to_vec()));
        let result = open("s3://absent/key", "w").write_and_close(b"x");
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["NoSuchBucket"]);
    });
}

#[test]
fn each_way_of_signing_is_accepted_and_a_wrong_one_is_explained() {
    no_driver().run(|| {
        let (root, url) = (minio(), "s3://data/a b+é");
        store("a b+é", b"private");
        let read = |url: &str, options| open_remote(url, "r", &options).and_then(File::read_and_close);
        let named = |endpoint| kvikio_remote_options { endpoint, ..sized() };

        let presigned = boto3("s3.generate_presigned_url('get_object', {'Bucket': 'data', 'Key': argument})", "a b+é");
        assert_eq!(open(&presigned, "r").endpoint(), KVIKIO_ENDPOINT_S3_PRESIGNED);
        assert_eq!(read(&presigned, sized()).unwrap(), b"private");
        assert_eq!(read(&format!("{root}/data/a b+é"), named(KVIKIO_ENDPOINT_S3)).unwrap(), b"private");
        let role = "sts.assume_role(RoleArn='arn:aws:iam::123456789012:role/any', RoleSessionName='test')['Credentials']";
        let session = boto3(&format!("'{{AccessKeyId}} {{SecretAccessKey}} {{SessionToken}}'.format(**{role})"), "");
        let [id, secret, token] = session.split(' ').collect::<Vec<_>>()[..] else { panic!("{session}") };
        assert_eq!(read(url, with_credentials(id, secret, token)).unwrap(), b"private");

        fails(read(url, with_credentials(id, secret, "")), KVIKIO_ERROR_PERMISSION, &["HTTP 40"]);
        fails(read(url, with_credentials("tester", "wrong", "")), KVIKIO_ERROR_PERMISSION, &["SignatureDoesNotMatch"]);
        fails(read(url, named(KVIKIO_ENDPOINT_S3_PUBLIC)), KVIKIO_ERROR_PERMISSION, &["AccessDenied", "not signed"]);
        assert_eq!(read(url, kvikio_remote_options { region: leak_str("us-east-2"), ..sized() }).unwrap(), b"private");
        fails(read("s3://data/absent", sized()), KVIKIO_ERROR_NOT_FOUND, &["NoSuchKey"]);

        let statement = r#"{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::data/*"}"#;
        boto3("s3.put_bucket_policy(Bucket='data', Policy=argument)", &format!(r#"{{"Version": "2012-10-17", "Statement": [{statement}]}}"#));
        assert_eq!(open_remote(url, "r", &with_credentials("tester", "wrong", "")).unwrap().endpoint(), KVIKIO_ENDPOINT_S3_PUBLIC);
    });
}

#[test]
fn a_profile_is_enough_to_write_and_read_in_a_region_that_it_does_not_name() {
    no_driver().run(|| {
        let root = minio();
        let profile = format!(
            "[profile lab]\nendpoint_url = {root}\naws_access_key_id = tester\naws_secret_access_key = se/cr+et==\n"
        );
        std::fs::write("config", profile).unwrap();
        set_variable("AWS_CONFIG_FILE", "config");
        set_variable("AWS_PROFILE", "lab");
        for name in ["ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "DEFAULT_REGION"] { set_variable(&format!("AWS_{name}"), ""); }
        let bytes = random_bytes(9 * MIB, 1);
        open("s3://data/key", "w").write_and_close(&bytes).unwrap();
        assert_same(&open("s3://data/key", "r").read_and_close().unwrap(), &bytes);
    });
}

#[test]
fn zarr_is_written_listed_and_read() {
    any_driver().run(|| {
        minio();
        let (bytes, buffer) = (random_bytes(20 * MIB, 1), Buffer::device(20 * MIB));
        for (name, shards) in [("a b+/plain", &[][..]), ("sharded", &[12 << 20])] {
            let spec = kvikio_array_spec {
                shard_shape: leak_slice(shards),
                ..spec(KVIKIO_TYPE_UINT8, &[20 << 20], &[3 << 20])
            };
            store_array("s3://data/run", name, &spec, &bytes);
            Array::open("s3://data/run", name, "r")
                .unwrap()
                .read(buffer, std::ptr::null())
                .unwrap();
            assert_same(&buffer.bytes(), &bytes);
        }
        assert_same(&stored("run/a b+/plain/c/1"), &bytes[3 * MIB..6 * MIB]);
        assert_eq!(list_group("s3://data/run/", "").unwrap().1, ["a b+/", "sharded"]);
        assert_eq!(list_group("s3://data/run", "a b+").unwrap().1, ["plain"]);
    });
}
