//! The files and variables of each cloud's own tools.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn save_in_home(name: &str, bytes: impl AsRef<[u8]>) -> String {
    let path = std::env::home_dir().unwrap().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path.display().to_string()
}

/// Opens the URL, and returns the last request's path, signature, token and query.
fn sent(server: &Server, url: &str) -> String {
    open(url, "r");
    let request = server.requests().pop().unwrap();
    let [signature, token] = ["authorization", "x-amz-security-token"].map(|it| request.header(it));
    format!("{}|{signature}|{token}|{}", request.path, request.query)
}

/// Starts a store that refuses keys with "private" in their names to all but the key "good".
fn half_public_store() -> Server {
    let server = Server::start(|request| match request.header("authorization") {
        "" if request.path.contains("private") => Reply::new(403, "<Code>AccessDenied</Code>"),
        "" if request.path.contains("absent") => Reply::new(404, "<Code>NoSuchKey</Code>"),
        signed if signed.is_empty() || signed.contains("=good/") => Reply::ranged(request, b"x"),
        _ => Reply::new(403, "<Code>InvalidAccessKeyId</Code>"),
    });
    server.mock_cloud()
}

#[test]
fn a_profile_gives_the_key_the_region_and_the_server_unless_a_variable_does() {
    no_driver().run(|| {
        let server = Server::serving(b"x").mock_cloud();
        let root = server.url("");
        save_in_home(
            ".aws/credentials",
            "[default]\naws_access_key_id=usual\naws_secret_access_key=a#b;c\n\
             [Lab one]\naws_access_key_id = lab\naws_secret_access_key = s\naws_session_token = t==\n",
        );
        save_in_home(
            ".aws/config",
            format!(
                "[default]\nregion = eu-north-1\naws_session_token = stale\nendpoint_url = {root}/a/\n\
                 [profile \"Lab one\"]\nendpoint_url = {root}/no\nservices = own\n\
                 [services own]\nsts =\n  endpoint_url = {root}/no\ns3 =\n  endpoint_url = {root}/b\n\
                 [profile nested]\ns3 =\n  region = no\n  endpoint_url = {root}/c\nregion = r\n\
                 aws_access_key_id = inner\naws_secret_access_key = s\n"
            ),
        );
        assert!(sent(&server, "s3://b/k").starts_with("/b/k|AWS4-HMAC-SHA256 Credential=usual/"));
        let other = Server::serving(b"x");
        open_remote(&other.url("/b/k"), "r", &kvikio_remote_options { endpoint: KVIKIO_ENDPOINT_S3, ..sized() }).unwrap();
        assert_eq!(other.requests()[0].header("authorization"), "");
        set_variable("AWS_ENDPOINT_URL", "");
        for (profile, words) in [
            ("", ["/a/b/k|", "=usual/", "/eu-north-1/s3/", "||"]),
            ("Lab one", ["/b/b/k|", "=lab/", "/us-east-1/s3/", "|t==|"]),
            ("nested", ["/c/b/k|", "=inner/", "/r/s3/", "||"]),
        ] {
            set_variable("AWS_PROFILE", profile);
            assert_mentions(&sent(&server, "s3://b/k"), &words);
        }
        set_variable("AWS_ENDPOINT_URL", &root);
        set_variable("AWS_PROFILE", "mistyped");
        fails(File::open("s3://b/k", "r"), KVIKIO_ERROR_INVALID_ARGUMENT, &["\"mistyped\"", ".aws/config"]);
        set_variable("AWS_ACCESS_KEY_ID", "ambient");
        set_variable("AWS_SECRET_ACCESS_KEY", "s");
        set_variable("AWS_REGION", "own");
        for profile in ["mistyped", "Lab one", ""] {
            set_variable("AWS_PROFILE", profile);
            assert_mentions(&sent(&server, "s3://b/k"), &["=ambient/", "/own/s3/", "||"]);
        }
        set_variable("AWS_ENDPOINT_URL", "");
        assert_mentions(&sent(&server, "s3://b/k"), &["/a/b/k|", "=ambient/"]);
        set_variable("AWS_ENDPOINT_URL", &server.host);
        fails(File::open("s3://b/k", "r"), INVALID, &["AWS_ENDPOINT_URL", "must start with http://"]);
    });
}

#[test]
fn a_profile_reads_the_same_however_it_was_saved() {
    no_driver().with("AWS_SHARED_CREDENTIALS_FILE", "~/keys").run(|| {
        let server = Server::serving(b"x").mock_cloud();
        let clean = "[default]\naws_access_key_id = id\naws_secret_access_key = s\nregion = r\n";
        for saved in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
            [b"# caf\xe9\n\n; more\n", clean.trim_end().as_bytes()].concat(),
            clean.replace('\n', "\n\t").into(),
            clean.replace('\n', "  # why\n").into(),
            clean.replace("= id", "= \"id\"").replace("aws_", "AWS_").replace('[', "[ ").into(),
        ] {
            save_in_home("keys", saved);
            assert_mentions(&sent(&server, "s3://b/k"), &["Credential=id/", "/r/s3/"]);
        }
        for (saved, words) in [
            (clean.replace(']', ""), ["keys: line 1"]),
            (clean.replace("", "\0"), ["keys: it is not UTF-8"]),
            (clean.replace("secret", "secert"), ["profile: a key needs both"]),
        ] {
            save_in_home("keys", saved);
            fails(File::open("s3://b/k", "r"), KVIKIO_ERROR_INVALID_ARGUMENT, &words);
        }
    });
}

#[test]
fn a_credential_process_runs_once_and_again_before_its_answer_expires() {
    no_driver().run(|| {
        let server = Server::serving(b"x").mock_cloud();
        let script = r#"#!/bin/sh
echo >> "$1"
printf '{"Version": 1, "AccessKeyId": "run%d", "SecretAccessKey": "s", "SessionToken": "%s", "Expiration": "%s"}' \
  "$(wc -l < "$1")" "$2" "$(TZ=EAST-2 date -d "$3 seconds" --iso-8601=ns | tr , .)""#;
        let path = save_in_home("my tools/keys", script);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
        let profile = |arguments| format!("[default]\ncredential_process = \"~/my tools/keys\" {arguments}");
        save_in_home(".aws/config", profile("long '$HOME;#' 3600"));
        for url in ["s3://b/one", "s3://other/two"] {
            assert_mentions(&sent(&server, url), &["=run1/", "|$HOME;#|"]);
        }
        save_in_home(".aws/config", profile("short t 3"));
        assert_mentions(&sent(&server, "s3://b/k"), &["=run1/"]);
        eventually(|| sent(&server, "s3://b/k").contains("=run2/"));
    });
}

#[test]
fn credentials_that_cannot_be_used_leave_public_objects_readable_and_are_named() {
    no_driver().with("KVIKIO_HTTP_TIMEOUT", "2s").run(|| {
        half_public_store();
        let check = |store: &str, words: &[&str]| {
            let (public, buffer) = (format!("{store}://b/public"), Buffer::pageable(1));
            assert_eq!(open(&public, "r").read_and_close().unwrap(), b"x");
            path_batch("r", &[(&public, buffer, 0)]).unwrap().finish().unwrap();
            fails(File::open(&format!("{store}://b/absent"), "r"), KVIKIO_ERROR_NOT_FOUND, &[]);
            let private = File::open(&format!("{store}://b/private"), "r");
            assert!(!fails(private, KVIKIO_ERROR_PERMISSION, words).message.contains("SECRET"));
        };
        let expired = r#"{"Version":1,"AccessKeyId":"good","SecretAccessKey":"SECRET","Expiration":"2001-01-01T00:00:00Z"}"#;
        for (settings, words) in [
            ("aws_access_key_id = old\naws_secret_access_key = SECRET", "InvalidAccessKeyId"),
            ("sso_session = work", "has sso_session"),
            ("role_arn = r\naws_access_key_id = good\naws_secret_access_key = s", "has role_arn"),
            ("credential_process = ./absent SECRET", "run ./absent, without a shell: No such file"),
            ("credential_process = false SECRET", "exit status: 1"),
            ("credential_process = echo SECRET", "no JSON"),
            ("credential_process = echo {}", "must have Version 1"),
            ("credential_process = sleep 600", "not ended within"),
            (&format!("credential_process = echo '{expired}'"), "have expired"),
        ] {
            save_in_home(".aws/config", format!("[default]\n{settings}"));
            check("s3", &[words]);
        }
        let of_gcloud = ".config/gcloud/application_default_credentials.json";
        for (text, words) in [(r#"{"type": "external_account"}"#, "its type"), ("SECRET", "JSON")] {
            check("gs", &[&save_in_home(of_gcloud, text), words]);
        }
        set_variable("GOOGLE_APPLICATION_CREDENTIALS", "gone.json");
        check("gs", &["gone.json: No such file"]);
    });
}

#[test]
fn an_array_is_read_unsigned_after_one_refusal_and_never_as_absent_for_want_of_credentials() {
    no_driver().with("KVIKIO_S3_DENIED_AS_ABSENT", "ON").run(|| {
        let bytes = random_bytes(100, 1);
        std::fs::create_dir("b").unwrap();
        store_array("b/a", "", &spec(KVIKIO_TYPE_UINT8, &[100], &[10]), &bytes);
        std::os::unix::fs::symlink("b", "private").unwrap();
        let server = Server::start(|request| {
            let signature = request.header("authorization");
            let is_public = signature.is_empty() && request.path.starts_with("/b/");
            match std::fs::read(&request.path[1..]) {
                Ok(bytes) if is_public || signature.contains("=good/") => {
                    Reply::ranged(request, &bytes)
                }
                _ => Reply::new(403, "<Code>AccessDenied</Code>"),
            }
        });
        let server = server.mock_cloud();
        save_in_home(
            ".aws/config",
            "[default]\naws_access_key_id = old\naws_secret_access_key = s",
        );
        assert_same(&Array::open("s3://b/a", "", "r").unwrap().contents().unwrap(), &bytes);
        assert_eq!(
            server.requests().iter().filter(|it| !it.header("authorization").is_empty()).count(),
            1
        );

        save_in_home(
            ".aws/config",
            "[default]\naws_access_key_id = good\naws_secret_access_key = s",
        );
        let array = Array::open("s3://private/a", "", "r").unwrap();
        save_in_home(".aws/config", "[default]\ncredential_process = ./absent");
        fails(array.contents(), KVIKIO_ERROR_PERMISSION, &["credential_process"]);
    });
}

#[test]
fn a_cancel_ends_a_credential_process_which_has_no_blocked_signal() {
    no_driver().with("KVIKIO_HTTP_TIMEOUT", "1h").run(|| {
        half_public_store();
        let command =
            "sh -c 'grep SigBlk /proc/self/status > found; mv found mask; exec sleep 600'";
        save_in_home(".aws/config", format!("[default]\ncredential_process = {command}"));
        let read = path_batch("r", &[("s3://b/private", Buffer::pageable(1), 0)]).unwrap();
        eventually(|| std::fs::exists("mask").unwrap());
        read.cancel();
        fails(read.finish(), KVIKIO_ERROR_CANCELLED, &[]);
        assert_file("mask", b"SigBlk:\t0000000000000000\n");
    });
}

#[test]
fn the_azure_clis_variables_sign_for_their_own_account_alone() {
    no_driver().run(|| {
        let server = Server::serving(b"x").mock_cloud();
        set_variable("AZURE_STORAGE_ACCOUNT", "cli");
        set_variable("AZURE_STORAGE_KEY", "a2V5");
        assert_eq!(sent(&server, "az://b/k"), "/b/k|||");
        set_variable("AZURE_STORAGE_ACCOUNT_NAME", "");
        assert_mentions(&sent(&server, "az://b/k"), &["SharedKey cli:"]);
        set_variable("AZURE_STORAGE_SAS_TOKEN", "sig=1");
        assert_eq!(sent(&server, "az://b/k"), "/b/k|||sig=1");
        set_variable("AZURE_STORAGE_SAS_TOKEN", "");
        set_variable("AZURE_STORAGE_SERVICE_ENDPOINT", &server.url("/service"));
        set_variable("AZURE_STORAGE_ENDPOINT", "");
        assert_mentions(&sent(&server, "az://b/k"), &["/service/b/k|SharedKey cli:"]);

        for name in ["ACCOUNT", "KEY", "SERVICE_ENDPOINT"] {
            set_variable(&format!("AZURE_STORAGE_{name}"), "");
        }
        let blobs = server.url("/blobs/");
        for (fields, wanted) in [
            (
                "AccountName=own;AccountKey=a2V5cw==;EndpointSuffix=invalid",
                "/blobs/b/k|SharedKey own:",
            ),
            ("SharedAccessSignature=sv=1&sig=2;", "/blobs/b/k|||sv=1&sig=2"),
        ] {
            set_variable(
                "AZURE_STORAGE_CONNECTION_STRING",
                &format!("BlobEndpoint={blobs};{fields}"),
            );
            assert_mentions(&sent(&server, "az://b/k"), &[wanted]);
        }
    });
}
