//! Real incidents as tests, on cudarc, to show which tests catch which faults.
