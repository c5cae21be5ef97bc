//! Checks that the committed header and reference match src/ffi. `make header` rewrites both.

mod declaration;

use std::fs;

use declaration::{Declaration, Kind};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The header's sections in order, each with its files in src/ffi.
const SECTIONS: [(&str, &[&str]); 15] = [
    ("Errors and versions", &["status", "version"]),
    ("Files", &["file", "remote", "endpoint"]),
    ("Reading and writing", &["transfer", "strided", "batch", "indirect"]),
    ("Futures", &["future"]),
    ("Element types", &["element"]),
    ("Zarr and HDF5 arrays", &["array", "array_transfer", "array_create", "array_resize", "group"]),
    ("Series and checkpoints", &["series"]),
    ("Settings and counters", &["context"]),
    ("Devices", &["device"]),
    ("Memory", &["memory_kind", "memory", "pool", "allocator"]),
    ("Streams and events", &["stream", "event"]),
    ("Kernels and graphs", &["launch", "kernel", "compile", "module", "function", "graph"]),
    ("Mappings and the page cache", &["mapping", "system"]),
    ("Monitors", &["summary", "monitor"]),
    ("cuFile", &["cufile"]),
];

type Section = (&'static str, Vec<Declaration>);

/// Sorts cbindgen's output into sections. cbindgen itself puts all constants first, then all types,
/// and then all functions.
fn sections() -> Vec<Section> {
    let config = cbindgen::Config::from_file(format!("{ROOT}/tests/header/cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let mut generated = Vec::new();
    builder.with_src(format!("{ROOT}/src/ffi/mod.rs")).generate().unwrap().write(&mut generated);
    let generated = String::from_utf8(generated).unwrap();
    let mut left: Vec<_> = generated.split("\n\n").filter_map(Declaration::parse).collect();

    let handles = left.extract_if(.., |it| it.kind == Kind::Handle).collect();
    let mut sections = vec![("Handles", handles)];
    for (title, files) in SECTIONS {
        let mut section = Vec::new();
        for file in files {
            let source = fs::read_to_string(format!("{ROOT}/src/ffi/{file}.rs")).unwrap();
            section.extend(left.extract_if(.., |it| it.is_defined_in(&source)));
        }
        sections.push((title, section));
    }
    assert!(left.is_empty(), "{} is in no section", left[0].name);
    sections
}

fn header(sections: &[Section]) -> String {
    let mut text = include_str!("preamble.h.in")
        .replace("@MAJOR@", env!("CARGO_PKG_VERSION_MAJOR"))
        .replace("@MINOR@", env!("CARGO_PKG_VERSION_MINOR"))
        .replace("@PATCH@", env!("CARGO_PKG_VERSION_PATCH"))
        .replace("@NUMBER@", &kvikio::ffi::kvikio_version_number().to_string());
    for (title, declarations) in sections {
        text += &format!("\n/* ---- {title} {} */\n", "-".repeat(88 - title.len()));
        text.extend(declarations.iter().map(|it| format!("\n{}\n", it.in_c())));
    }
    text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
}

fn reference(sections: &[Section]) -> String {
    let mut text = String::from(
        "# C reference\n\nEach function, by topic. [kvikio.h](../include/kvikio/kvikio.h) has the \
         same sections, with the\nstructs, the constants and each function's full description. `make header` \
         writes both.\n",
    );
    for (title, declarations) in sections {
        let functions = declarations.iter().filter(|it| it.kind == Kind::Function);
        let rows: String =
            functions.map(|it| format!("| `{}` | {} |\n", it.call(), it.summary())).collect();
        if !rows.is_empty() {
            text += &format!("\n## {title}\n\n| Function | Does |\n|---|---|\n{rows}");
        }
    }
    text
}

#[test]
fn the_header_and_the_reference_have_not_drifted() {
    let sections = sections();
    for (path, expected) in [
        ("include/kvikio/kvikio.h", header(&sections)),
        ("docs/reference.md", reference(&sections)),
    ] {
        if std::env::var_os("UPDATE_HEADER").is_some() {
            fs::write(format!("{ROOT}/{path}"), &expected).unwrap();
        }
        let committed = fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
        assert!(committed == expected, "{path} is out of date: run `make header`");
    }
}
