use std::ffi::{CString, c_void};

use cufault_conformance::*;

const PLAIN: u64 = CU_GET_PROC_ADDRESS_DEFAULT as u64;
const OWN_STREAM: u64 = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM as u64;

/// What the outputs hold if a look-up leaves them alone.
const UNTOUCHED: (*mut c_void, u32) = (1 as _, 99);

fn look_up(name: &str, version: u32, flags: u64) -> (CUresult, (*mut c_void, u32)) {
    let (name, mut out) = (CString::new(name).unwrap(), UNTOUCHED);
    (cu!(cuGetProcAddress_v2(name.as_ptr(), &mut out.0, version as i32, flags, &mut out.1)), out)
}

/// The exported symbol whose address a look-up gives.
fn variant(base: &str, version: u32, flags: u64) -> String {
    let (code, (address, status)) = look_up(base, version, flags);
    let found = Symbol::variants(base).find(|&symbol| exported(symbol) == Some(address));
    found.map_or_else(|| format!("{address:?}, code {code}, status {status}"), |it| it.to_string())
}

cases! {
    fn programs_get_the_variants_of_their_cuda_version() {
        for (base, suffixes) in [
            ("cuMemAlloc", ["_v2", "_v2", "_v2", "_v2"]),
            ("cuGetProcAddress", ["", "_v2", "_v2", "_v2"]),
            ("cuCtxSynchronize", ["", "", "", "_v2"]),
            ("cuCtxCreate", ["_v3", "_v3", "_v4", "_v4"]),
            ("cuEventElapsedTime", ["", "", "_v2", "_v2"]),
            ("cuGraphExecUpdate", ["", "_v2", "_v2", "_v2"]),
            ("cuGraphAddKernelNode", ["", "_v2", "_v2", "_v2"]),
            ("cuGraphGetEdges", ["", "", "_v2", "_v2"]),
            ("cuStreamGetCaptureInfo", ["_v2", "_v2", "_v3", "_v3"]),
            ("cuStreamGetCtx", ["", "", "_v2", "_v2"]),
            ("cuStreamWaitValue32", ["_v2", "_v2", "_v2", "_v2"]),
        ] {
            for (version, suffix) in [11080, 12000, 12090, 13000].into_iter().zip(suffixes) {
                same!(variant(base, version, PLAIN), format!("{base}{suffix}"), "{base} of {version}");
            }
        }
        same!(variant("cuGetProcAddress", 11030, PLAIN), "cuGetProcAddress");
    }

    fn the_per_thread_flag_chooses_a_variant_where_there_is_one() {
        same!(variant("cuStreamSynchronize", 13000, OWN_STREAM), "cuStreamSynchronize_ptsz");
        same!(variant("cuMemcpyHtoD", 11080, OWN_STREAM), "cuMemcpyHtoD_v2_ptds");
        same!(variant("cuEventQuery", 13000, OWN_STREAM), "cuEventQuery");
        let legacy = CU_GET_PROC_ADDRESS_LEGACY_STREAM.into();
        same!(variant("cuStreamSynchronize", 13000, legacy), "cuStreamSynchronize");
    }

    /// The shim knows a variant by its address, so no two may share one.
    fn every_symbol_is_found_at_its_exported_address_from_its_first_version() {
        let newest = get!(cuDriverGetVersion(_)) as u32;
        let offered = |symbol: &Symbol| symbol.library() == Library::Cuda && symbol.since() <= newest;
        // The real driver exports this one, and yet does not find it.
        for symbol in Symbol::all().filter(offered).filter(|it| it.name() != "cuEventCreateFromEGLSync") {
            let flags = if symbol.per_thread() { OWN_STREAM } else { PLAIN };
            let since = symbol.since();
            same!(variant(symbol.base(), since, flags), symbol.name(), "{} of {since}", symbol.base());
        }
    }

    fn what_is_missing_is_null_with_a_reason() {
        for name in ["cuNoSuchCall", "cuMemAlloc_v2", "cuStreamQuery_ptsz", "", "nvmlInit"] {
            same!(look_up(name, 13000, PLAIN), (0, (null_mut(), 1)), "{name:?}");
        }
        same!(look_up("cuLibraryLoadData", 11080, PLAIN), (0, (null_mut(), 2)));
        same!(look_up("cuInit", get!(cuDriverGetVersion(_)) as u32 + 10, PLAIN), (1, UNTOUCHED));
        same!(look_up("cuInit", 13000, 8), (1, UNTOUCHED));
        answers! {
            cuGetProcAddress(c"cuNoSuchCall".as_ptr(), _, 11080, PLAIN) => 500,
            cuGetProcAddress(c"cuInit".as_ptr(), _, 11080, PLAIN) => 0,
            cuGetProcAddress_v2(c"cuInit".as_ptr(), _, 12000, PLAIN, null_mut()) => 0,
        }
    }

    fn errors_have_names_and_the_phrases_that_programs_match() {
        same!(text(get!(cuGetErrorName(600, _))), "CUDA_ERROR_NOT_READY");
        for (code, phrase) in [
            (0, "no error"),
            (1, "invalid argument"),
            (2, "out of memory"),
            (600, "device not ready"),
            (700, "an illegal memory access was encountered"),
            (710, "device-side assert triggered"),
            (719, "unspecified launch failure"),
            (801, "operation not supported"),
            (999, "unknown error"),
        ] {
            same!(text(get!(cuGetErrorString(code, _))), phrase);
        }
        answers!(cuGetErrorName(12345, _) => 1, cuGetErrorString(12345, _) => 1);
    }
}
