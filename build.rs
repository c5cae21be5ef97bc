fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libkvikio.so.1");
    // Workers outlive a dlclose, so their code must too.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
