//! The preloaded library: it intercepts driver calls and carries faults out.
