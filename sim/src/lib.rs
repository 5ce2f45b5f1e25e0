//! A simulated CUDA driver and NVML, for machines with no GPU.
