//! The kernel cache never gives code that differs from what a fresh compile would give.

use std::os::unix::fs::symlink;

use super::*;

fn define(path: &str, value: usize) {
    write(path, &format!("#define VALUE {value}\n"));
}

#[test]
fn each_part_of_the_request_is_in_the_key() {
    with_nvrtc(13).run(|| {
        let base = Source {
            headers: vec![("a.h", "#define A 1"), ("b.h", "#define A 2")],
            ..Source::new(
                "#include <a.h>
                 __device__ char name[] = __FILE__;
                 template <int N> __global__ void put(int *x) { *x = N; }
                 __device__ int sum = A + B;",
            )
        };
        let base = base.with(&["-DB=10"]);
        let variants = [
            base.clone(),
            Source { text: base.text.replace('+', "-"), ..base.clone() },
            Source { architecture: "compute_90", ..base.clone() },
            Source { architecture: "sm_90", ..base.clone() },
            Source { file_name: "other.cu", ..base.clone() },
            Source { arguments: vec!["-DB=20".into()], ..base.clone() },
            Source { instances: vec!["put<3>"], ..base.clone() },
            Source {
                headers: vec![("a.h", "#define A 3"), ("b.h", "#define A 2")],
                ..base.clone()
            },
            Source {
                headers: vec![("b.h", "#define A 1"), ("a.h", "#define A 2")],
                ..base.clone()
            },
        ];
        let compile_all = || variants.each_ref().map(|source| source.compile().unwrap());
        let first = compile_all();
        assert!((1..first.len()).all(|at| !first[..at].contains(&first[at])));
        assert_eq!(compile_all(), first);
        assert_eq!(compile_counts(), [9, 9, 0]);

        DEFAULT_CONTEXT.set("NVRTC_LIBRARY", &nvrtc(12)).unwrap();
        assert_mentions(base.compile().unwrap().ptx(), &["release 12.0"]);
    });
}

#[test]
fn a_changed_header_is_noticed_however_it_is_reached() {
    with_nvrtc(13).run(|| {
        write("outer/a.h", "#include \"../inner/value.h\"");
        write("outer/value.h", "#include_next <value.h>");
        write("inner/deep/up.h", "#include \"../value.h\"");
        symlink("inner/deep", "link").unwrap();
        let absolute = std::path::absolute("inner/value.h").unwrap();
        let angled = Source::showing_value("#include <value.h>");
        let bare = Source::showing_value("");
        let sources = [
            Source::showing_value("#include \"outer/a.h\""),
            Source::showing_value("#include \"link/up.h\""),
            Source::showing_value(&format!("#include {absolute:?}")),
            Source::showing_value("/**/ %: inc\\\nlude /**/ \"inner/value.h\""),
            Source { file_name: "inner/k.cu", ..Source::showing_value("#include \"value.h\"") },
            Source {
                headers: vec![("inner/m.h", "#include \"value.h\"")],
                ..Source::showing_value("#include <inner/m.h>")
            },
            angled.clone().with(&["-Iinner"]),
            angled.clone().with(&["-I", " link/.. "]),
            angled.clone().with(&["--include-path=outer", " -I inner"]),
            bare.clone().with(&["-include", "inner/value.h"]),
            bare.with(&["--pre-include=value.h", "-I=inner"]),
        ];
        let then = std::time::SystemTime::now();
        for value in [1, 2, 1] {
            define("inner/value.h", value);
            std::fs::File::open("inner/value.h").unwrap().set_modified(then).unwrap();
            assert_eq!(sources.each_ref().map(Source::value), [value; 11]);
        }
        assert_eq!(compile_counts(), [22, 11, 0]);
    });
}

#[test]
fn a_header_that_is_added_or_removed_is_noticed() {
    with_nvrtc(13).run(|| {
        define("late/value.h", 1);
        let source = Source::showing_value(
            "#if __has_include(<switch.h>)\n#define VALUE 9\n#else\n#include \"value.h\"\n#endif",
        );
        let source = source.with(&["-Iearly", "-Ilate"]);
        assert_eq!(source.value(), 1);
        for (path, value) in [("early/value.h", 2), ("value.h", 3), ("late/switch.h", 9)] {
            define(path, value);
            assert_eq!(source.value(), value);
        }
        std::fs::remove_file("late/switch.h").unwrap();
        assert_eq!((source.value(), compile_counts()), (3, [4, 1, 0]));
    });
}

#[test]
fn a_source_with_untraceable_includes_is_compiled_each_time_and_the_log_says_why() {
    let body = || {
        assert_eq!(unsafe { libc::mkfifo(c"pipe".as_ptr(), 0o600) }, 0);
        let sources = [
            Source::showing_value("#include CHOICE").with(&["-DCHOICE=\"value.h\""]),
            Source::showing_value("??=include \"value.h\"").with(&["-std=c++14"]),
            Source::showing_value("#include <value.h>").with(&["-Xcudafe=-I."]),
            Source::showing_value("#include \"value.h\"\n#if 0\n#include \"pipe\"\n#endif"),
        ];
        for value in [1, 2] {
            define("value.h", value);
            assert_eq!(sources.each_ref().map(Source::value), [value; 4]);
        }
        assert_eq!((compile_counts(), files_in("cache").len()), ([8, 0, 0], 0));
    };
    with_nvrtc(13).with("KVIKIO_LOG_LEVEL", "info").run_then(body, |_, log| {
        assert_mentions(
            log,
            &["is not cached", "without a macro", "-Xcudafe", "pipe: it is not a plain"],
        );
    });
}

#[test]
fn has_include_is_noticed_through_macros_too() {
    with_nvrtc(13).run(|| {
        write("deep/config.h", "#define HAVE __has_include(\"extra.h\")");
        let choosing = |preamble: &str, condition: &str| {
            let choice = "#define VALUE 2\n#else\n#define VALUE 1\n#endif";
            Source::showing_value(&format!("{preamble}\n#if {condition}\n{choice}")).with(&["-I."])
        };
        let sources = [
            choosing("#include <deep/config.h>", "HAVE"),
            choosing("", "HAVE").with(&["-DHAVE=__has_include(<extra.h>)"]),
            choosing("#define HAS __has_include", "HAS(<extra.h>)"),
            choosing("#include <cuda/std/version>\n#define N extra", "_CCCL_HAS_INCLUDE(<N.h>)"),
        ];
        assert_eq!(sources.each_ref().map(Source::value), [1; 4]);
        write("extra.h", "");
        assert_eq!(sources.each_ref().map(Source::value), [2; 4]);
    });
}

#[test]
fn a_link_that_becomes_a_copy_is_noticed() {
    with_nvrtc(13).run(|| {
        write("a.h", "#pragma once\n#ifdef VALUE\n#undef VALUE\n#define VALUE 2\n#else\n#define VALUE 1\n#endif");
        symlink("a.h", "b.h").unwrap();
        let source = Source::showing_value("#include \"a.h\"\n#include \"b.h\"");
        assert_eq!(source.value(), 1);
        std::fs::remove_file("b.h").unwrap();
        std::fs::copy("a.h", "b.h").unwrap();
        assert_eq!(source.value(), 2);
    });
}

#[test]
fn nothing_is_stored_once_nvrtc_has_been_replaced() {
    with_nvrtc(13).with("KVIKIO_NVRTC_LIBRARY", "mine").run(|| {
        let install = |major| {
            let _ = std::fs::remove_dir_all("mine");
            std::fs::create_dir("mine").unwrap();
            for file in files_in(&format!("{}/lib", nvrtc(major))) {
                let name = file.file_name().unwrap().to_str().unwrap();
                if name.contains("builtins") {
                    symlink(&file, format!("mine/{name}")).unwrap();
                }
            }
            let library = format!("{}/lib/libnvrtc.so.{major}", nvrtc(major));
            std::fs::copy(library, "mine/libnvrtc.so.13").unwrap();
        };
        install(13);
        in_forked_child(|| assert_eq!(Source::numbered(1).value(), 1));
        assert_eq!((Source::numbered(1).value(), compile_counts()), (1, [0, 0, 1]));
        install(12);
        assert_mentions(Source::numbered(2).compile().unwrap().ptx(), &["release 12.0"]);
        assert_eq!(files_in("cache").len(), 1);
    });
}

#[test]
fn a_header_that_replaces_one_which_thrust_names_by_macro_is_noticed() {
    with_nvrtc(13).run(|| {
        let source = Source::new("#if 0\n#include <thrust/system/detail/adl/sort.h>\n#endif")
            .with(&["-Imine"]);
        source.compile().unwrap();
        source.compile().unwrap();
        write("mine/thrust/system/tbb/detail/adjacent_difference.h", "");
        source.compile().unwrap();
        assert_eq!(compile_counts(), [2, 1, 0]);
    });
}

#[test]
fn a_projects_own_copy_of_thrust_is_cached_and_a_folder_of_that_name_is_not() {
    with_nvrtc(13).run(|| {
        write("mine/thrust/pick.h", "#define CHOICE <thrust/value.h>\n#include CHOICE");
        let source = Source::showing_value("#include <thrust/pick.h>").with(&["-Imine"]);
        define("mine/thrust/value.h", 1);
        assert_eq!(([source.value(), source.value()], compile_counts()), ([1, 1], [2, 0, 0]));
        write("mine/thrust/version.h", "");
        for value in [1, 2, 1] {
            define("mine/thrust/value.h", value);
            assert_eq!(source.value(), value);
        }
        assert_eq!(compile_counts(), [4, 1, 0]);
    });
}

#[test]
fn line_information_names_the_current_folder() {
    with_nvrtc(13).run(|| {
        let source = Source::new("__global__ void put(int *x) { *x = 1; }").with(&["-lineinfo"]);
        for folder in ["first", "second"] {
            std::fs::create_dir(folder).unwrap();
            std::env::set_current_dir(folder).unwrap();
            assert_mentions(source.compile().unwrap().ptx(), &[&format!("{folder}/kernel.cu")]);
        }
        symlink("second", "../link").unwrap();
        unsafe {
            std::env::set_var("PWD", std::env::current_dir().unwrap().with_file_name("link"))
        };
        assert_mentions(source.compile().unwrap().ptx(), &["link/kernel.cu"]);
    });
}

#[test]
fn random_edits_of_a_tree_of_headers_give_what_a_fresh_compile_gives() {
    with_nvrtc(13).run(|| {
        let mut random = fastrand::Rng::with_seed(4);
        let source = Source::new("#include \"0.h\"").with(&["-Ia", "-Ib", "-Ic"]);
        let mut outcomes = std::collections::HashSet::new();
        (0..4).for_each(|name| write(&format!("c/{name}.h"), ""));
        for step in 0..80 {
            let (folder, name) = (random.choice([".", "a", "b"]).unwrap(), random.usize(..4));
            let path = format!("{folder}/{name}.h");
            let mut text = format!("#ifndef G{step}\n#define G{step}\n__device__ int v{step};\n");
            for _ in 0..2 {
                let other = random.usize(..4);
                text += &match random.usize(..4) {
                    0 => format!("#include <{other}.h>\n"),
                    1 => format!("#include \"{other}.h\"\n"),
                    2 => format!("#if __has_include(\"../b/{other}.h\")\n#include \"../b/{other}.h\"\n#endif\n"),
                    _ => format!("#include_next <{other}.h>\n"),
                };
            }
            write(&path, &(text + "#endif\n"));
            if random.usize(..4) == 0 {
                std::fs::remove_file(path).unwrap();
            }
            let fresh = source.uncached().compile().unwrap();
            assert_eq!(source.compile().unwrap(), fresh, "step {step}");
            outcomes.insert(fresh.image);
        }
        assert!(outcomes.len() > 20 && compile_counts()[1] > 5, "{} {:?}", outcomes.len(), compile_counts());
    });
}
