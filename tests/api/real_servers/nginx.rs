//! HTTP and HTTPS against nginx: ranges, redirects, certificates and changed files.

use super::*;

fn openssl(arguments: &str) {
    let mut openssl = command("openssl");
    openssl
        .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(' '))
        .args(arguments.split(' '));
    output_of(openssl, 0);
}

/// Serves the current folder. Returns the URLs for HTTP, for HTTPS with a certificate from the
/// test's authority, and for HTTPS with a self-signed one.
fn nginx() -> [String; 3] {
    std::fs::create_dir("trusted").unwrap();
    openssl("-subj /CN=authority -keyout ca.key -out trusted/ca.pem");
    let address = "-subj /CN=server -addext subjectAltName=IP:127.0.0.1";
    openssl(&format!(
        "{address} -addext basicConstraints=CA:FALSE -CA trusted/ca.pem -CAkey ca.key -keyout a.key -out a.pem"
    ));
    openssl(&format!("{address} -keyout self.key -out self.pem"));
    let [plain, signed, own] = [(); 3].map(|()| reserved_port());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"))
        .concat();
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
          access_log off; {temporary} root .; gzip on; gzip_types *;
          server {{ listen 127.0.0.1:{plain}; location /moved {{ return 301 https://127.0.0.1:{signed}/data; }} }}
          server {{
            listen 127.0.0.1:{signed} ssl; ssl_certificate a.pem; ssl_certificate_key a.key;
            location /moved {{ return 301 http://127.0.0.1:{plain}/data; }}
          }}
          server {{ listen 127.0.0.1:{own} ssl; ssl_certificate self.pem; ssl_certificate_key self.key; }}
        }}"
    );
    std::fs::write("nginx.conf", configuration).unwrap();
    let mut nginx = command("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(std::env::current_dir().unwrap());
    nginx.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
    serve(nginx, own);
    [
        format!("http://127.0.0.1:{plain}"),
        format!("https://127.0.0.1:{signed}"),
        format!("https://127.0.0.1:{own}"),
    ]
}

#[test]
fn files_of_any_size_reach_the_device_until_they_are_replaced() {
    any_driver().with("SSL_CERT_FILE", "trusted/ca.pem").run(|| {
        let ([plain, secure, _], device) = (nginx(), Buffer::device(41 * MIB));
        for size in [0, 1, 40 * MIB + 3] {
            let bytes = random_file("data", size);
            for url in [format!("{plain}/data"), format!("{secure}/data"), format!("{plain}/moved")]
            {
                assert_eq!(open(&url, "r").read(device, 0), Ok(size));
                assert_same(&device.part(0, size).bytes(), &bytes);
            }
        }
        fails(File::open(&format!("{secure}/moved"), "r"), KVIKIO_ERROR_IO, &["to plain HTTP"]);
        let result = File::open(&format!("{plain}/absent"), "r");
        fails(result, KVIKIO_ERROR_NOT_FOUND, &["/absent", "404"]);
        let file = open(&format!("{plain}/data"), "r");
        std::fs::File::open("data").unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        fails(file.read_and_close(), KVIKIO_ERROR_IO, &["has changed"]);
    });
}

#[test]
fn scattered_ranges_share_requests() {
    any_driver().run(|| {
        let ([plain, ..], bytes) = (nginx(), random_file("data", 40 * MIB));
        let (file, device) = (open(&format!("{plain}/data"), "r"), Buffer::device(500 * 999));
        let items: Vec<_> =
            (0..500).map(|at| (file, device.part(at * 999, 999), at * 70_001)).collect();
        assert_eq!(batch(Read, &items).unwrap().finish(), Ok(device.size));
        assert_same(
            &device.bytes(),
            &(0..500).map(|at| &bytes[at * 70_001..][..999]).collect::<Vec<_>>().concat(),
        );
        assert!(DEFAULT_CONTEXT.counter("remote.requests") < 30);
    });
}

#[test]
fn a_certificate_must_come_from_a_trusted_authority_and_name_the_host() {
    for (variable, path, trusted) in [
        ("CURL_CA_BUNDLE", "trusted/ca.pem", Some(1)),
        ("SSL_CERT_FILE", "trusted/ca.pem", Some(1)),
        ("SSL_CERT_DIR", "trusted", Some(1)),
        ("CURL_CA_BUNDLE", "self.pem", Some(2)),
        ("CURL_CA_BUNDLE", "", None),
    ] {
        no_driver().with(variable, path).run(|| {
            let (roots, bytes) = (nginx(), random_file("data", 100));
            for which in [1, 2] {
                let url = format!("{}/data", roots[which]);
                if trusted != Some(which) {
                    fails(File::open(&url, "r"), KVIKIO_ERROR_IO, &["TLS", "CURL_CA_BUNDLE"]);
                    continue;
                }
                assert_eq!(open(&url, "r").read_and_close().unwrap(), bytes);
                let result = File::open(&url.replace("127.0.0.1", "localhost"), "r");
                fails(result, KVIKIO_ERROR_IO, &["not valid for name"]);
            }
        });
    }
    no_driver().with("CURL_CA_BUNDLE", "absent.pem").run(|| {
        let result = File::open(&nginx()[1], "r");
        fails(result, KVIKIO_ERROR_IO, &["no trusted certificate", "absent.pem"]);
    });
}

#[test]
fn a_file_that_is_replaced_within_its_own_second_never_reads_as_a_mix() {
    no_driver().run(|| {
        let ([plain, ..], half) = (nginx(), Buffer::pageable(2));
        eventually(|| {
            (100..300).contains(&std::time::UNIX_EPOCH.elapsed().unwrap().subsec_millis())
        });
        std::fs::write("data", "AAAA").unwrap();
        let file = open(&format!("{plain}/data"), "r");
        assert_eq!((file.read(half, 0), half.bytes()), (Ok(2), b"AA".to_vec()));
        std::fs::write("data", "BBBB").unwrap();
        fails(file.read(half, 2), KVIKIO_ERROR_IO, &["has changed"]);
    });
}
