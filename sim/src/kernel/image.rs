//! A module's image, of which only the kernels' names matter.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

use cufault_api::cuda::*;

use crate::call::{Ptr, Status, require};

/// The first bytes of a cubin, a fat binary, and the wrapper that nvcc puts around one.
const BINARY: [&[u8]; 3] = [b"\x7fELF", b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46"];

#[derive(Clone)]
pub enum Image {
    Ptx {
        entries: Vec<CString>,
    },
    /// Machine code. It is not read, so it is taken to hold any kernel that is asked for.
    Binary,
}

impl Image {
    pub fn in_memory(image: Ptr<c_void>) -> Status<Self> {
        // Every binary header has a zero byte within it, so reading up to one is safe.
        Self::parse(image.cast::<c_char>().text()?.to_bytes())
    }

    pub fn in_file(path: Ptr<c_char>) -> Status<Self> {
        let bytes = std::fs::read(OsStr::from_bytes(path.text()?.to_bytes()));
        Self::parse(&bytes.or(Err(CUDA_ERROR_FILE_NOT_FOUND))?)
    }

    fn parse(bytes: &[u8]) -> Status<Self> {
        if BINARY.iter().any(|magic| bytes.starts_with(magic)) {
            return Ok(Self::Binary);
        }
        let text = String::from_utf8_lossy(bytes);
        let code = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
        let words: Vec<_> =
            code.flat_map(|line| line.split([' ', '\t', '('])).filter(|w| !w.is_empty()).collect();
        require(words.contains(&".version"), CUDA_ERROR_INVALID_IMAGE)?;
        let names = words.windows(2).filter(|pair| pair[0] == ".entry");
        Ok(Self::Ptx { entries: names.filter_map(|pair| CString::new(pair[1]).ok()).collect() })
    }

    pub fn find(&self, name: &CStr) -> Status {
        let found = self.entries().map_or(true, |all| all.iter().any(|entry| **entry == *name));
        require(found, CUDA_ERROR_NOT_FOUND)
    }

    pub fn entries(&self) -> Status<&[CString]> {
        match self {
            Self::Ptx { entries } => Ok(entries),
            Self::Binary => Err(CUDA_ERROR_NOT_SUPPORTED),
        }
    }
}
