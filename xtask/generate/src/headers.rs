//! Runs bindgen over the headers.

use std::path::Path;
use std::{env, fs, process};

use anyhow::{Context, Result};

/// The graphics interop headers need these few names from headers that are not NVIDIA's.
const GRAPHICS_TYPES: &str = "
    typedef unsigned int GLuint, GLenum, VdpDevice, VdpVideoSurface, VdpOutputSurface;
    typedef int EGLint;
    typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR, VdpGetProcAddress;
";
const GRAPHICS_HEADERS: [&str; 4] = ["GL/gl.h", "EGL/egl.h", "EGL/eglext.h", "vdpau/vdpau.h"];

/// The driver API, with every versioned and per-thread variant.
pub fn cuda(include: &Path) -> Result<syn::File> {
    let blanks = env::temp_dir().join(format!("cufault-generate-{}", process::id()));
    for header in GRAPHICS_HEADERS {
        let path = blanks.join(header);
        fs::create_dir_all(path.parent().context("a header has a folder")?)?;
        fs::write(path, "")?;
    }
    let mut source = format!("#define __CUDA_API_VERSION_INTERNAL\n{GRAPHICS_TYPES}");
    for part in ["", "Profiler", "GL", "EGL", "VDPAU"] {
        source += &format!("#include <cuda{part}.h>\n#include <cuda{part}Typedefs.h>\n");
    }
    let parsed = parse(
        builder(include, &source)
            .clang_arg(format!("-I{}", blanks.display()))
            .allowlist_function("cu[A-Z].*")
            .allowlist_type("PFN_cu.*|CU.*")
            .allowlist_var("CU.*"),
    );
    fs::remove_dir_all(blanks)?;
    parsed
}

/// NVML as programs see it today.
pub fn nvml(include: &Path) -> Result<syn::File> {
    parse(builder(include, "#include <nvml.h>").allowlist_function("nvml.*"))
}

/// NVML with the first versions of its calls, which the header otherwise renames.
pub fn unversioned_nvml(include: &Path) -> Result<syn::File> {
    let source = "#define NVML_NO_UNVERSIONED_FUNC_DEFS\n#include <nvml.h>";
    parse(builder(include, source).allowlist_function("nvml.*"))
}

fn builder(include: &Path, source: &str) -> bindgen::Builder {
    bindgen::Builder::default()
        .header_contents("all.h", source)
        .clang_arg(format!("-I{}", include.display()))
        .use_core()
        .generate_comments(false)
        .layout_tests(false)
        .derive_debug(false)
        .prepend_enum_name(false)
        .formatter(bindgen::Formatter::None)
}

fn parse(builder: bindgen::Builder) -> Result<syn::File> {
    let text = builder.generate().context("running bindgen")?.to_string();
    Ok(syn::parse_file(&text.replace(":: core :: ffi :: ", ""))?)
}
