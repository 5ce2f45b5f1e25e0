//! Call stacks: capturing native and Python frames, and naming their source.
