//! The committed header and symbol list say what src/ffi exports. `make header` rewrites them.

use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn generate_header() -> String {
    let mut config = cbindgen::Config::from_file(format!("{ROOT}/cbindgen.toml")).unwrap();
    config.after_includes = Some(format!(
        "\n/** The version of this header. kvikio_version() gives the library's. */\n\
         #define KVIKIO_RS_VERSION \"{}\"\n\
         #define KVIKIO_RS_VERSION_MAJOR {}\n\
         #define KVIKIO_RS_VERSION_MINOR {}\n\
         #define KVIKIO_RS_VERSION_PATCH {}\n\n\
         /** 1000000 * major + 1000 * minor + patch. */\n\
         #define KVIKIO_RS_VERSION_NUMBER {}",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
        kvikio::ffi::kvikio_version_number(),
    ));
    let builder = cbindgen::Builder::new().with_config(config);
    let mut header = Vec::new();
    builder.with_src(format!("{ROOT}/src/ffi/mod.rs")).generate().unwrap().write(&mut header);
    String::from_utf8(header).unwrap()
}

fn declared_functions(header: &str) -> String {
    let declarations = header.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let mut names: Vec<&str> = declarations
        .filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next())
        .filter(|name| name.starts_with("kvikio_"))
        .collect();
    names.sort_unstable();
    names.iter().map(|name| format!("{name}\n")).collect()
}

#[test]
fn the_header_and_the_symbol_list_have_not_drifted() {
    let header = generate_header();
    let symbols = declared_functions(&header);
    for (path, expected) in [("include/kvikio/kvikio.h", header), ("abi/symbols.txt", symbols)] {
        let full_path = Path::new(ROOT).join(path);
        if std::env::var_os("UPDATE_HEADER").is_some() {
            fs::write(&full_path, &expected).unwrap();
        }
        let committed = fs::read_to_string(full_path).unwrap();
        assert!(committed == expected, "{path} is out of date: run `make header`");
    }
}
