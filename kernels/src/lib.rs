//! The PTX of the small kernels that cufault and its scenarios launch.
