//! Links the simulator as the real driver is linked.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
    // A preloaded library may export the same names. The addresses that `cuGetProcAddress` hands
    // out must still be this library's own.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    println!("cargo::rerun-if-changed=build.rs");
}
