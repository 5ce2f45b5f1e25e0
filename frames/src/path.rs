//! How paths are compared.

use cufault_injector::glob;

/// The path without `.`, `..` and doubled slashes. The file system is not asked.
pub(crate) fn tidy(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    let root = if path.starts_with('/') { "/" } else { "" };
    format!("{root}{}", parts.join("/"))
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Every run of whole trailing components, shortest first and ending with the path itself.
pub(crate) fn endings(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').filter_map(|(slash, _)| path.get(slash + 1..)).chain([path])
}

/// Whether a pattern, which may be a glob, names the path by whole trailing components. An
/// absolute pattern must match from the root.
pub(crate) fn names(pattern: &str, path: &str) -> bool {
    let pattern = tidy(pattern);
    let pattern = pattern.trim_start_matches("../");
    let path = tidy(path);
    endings(&path).any(|ending| glob::matches(pattern, ending))
}

/// Like [`names`], where `libfoo` and `libfoo.so` also name `libfoo.so.1`.
pub(crate) fn names_library(pattern: &str, path: &str) -> bool {
    let name = path.len() - file_name(path).len();
    let shortened = path.rmatch_indices('.').take_while(|(dot, _)| *dot > name);
    names(pattern, path)
        || shortened.filter_map(|(dot, _)| path.get(..dot)).any(|path| names(pattern, path))
}

/// Whether the file is CPython's executable or library, such as `python3.12` or `libpython3.9.so`.
pub(crate) fn is_interpreter(path: &str) -> bool {
    let name = file_name(path);
    let version = name.strip_prefix("lib").unwrap_or(name).strip_prefix("python");
    name == "python" || version.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_by_whole_trailing_components_or_a_glob() {
        let path = "/home/é/build/../pkg/./buffer.py";
        for pattern in [
            "buffer.py",
            "pkg/buffer.py",
            "./pkg/buffer.py",
            "../pkg/buffer.py",
            "/home/é/pkg/buffer.py",
            "pkg/*.py",
            "buf?er.py",
            "*/é/*",
        ] {
            assert!(names(pattern, path), "{pattern}");
        }
        for pattern in ["uffer.py", "/pkg/buffer.py", "pkg", "build/pkg/buffer.py", "kg/*.py", ""] {
            assert!(!names(pattern, path), "{pattern}");
        }
    }

    #[test]
    fn a_library_may_be_named_without_its_version() {
        let path = "/opt/cuda-13.0/libcublas.so.13";
        for pattern in ["libcublas", "libcublas.so", "libcublas.so.13", "*cublas*", "/opt/*"] {
            assert!(names_library(pattern, path), "{pattern}");
        }
        for pattern in ["libcu", "libcublas.so.1", "cuda-13"] {
            assert!(!names_library(pattern, path), "{pattern}");
        }
    }

    #[test]
    fn only_cpython_itself_is_the_interpreter() {
        assert!(
            ["/a/python", "/a/python3.13t", "/a/libpython3.9.so.1.0"].map(is_interpreter)
                == [true; 3]
        );
        assert!(
            ["/python3/app", "/a/libpython_glue.so", "/a/python_test"].map(is_interpreter)
                == [false; 3]
        );
    }
}
