//! Sums the first 1,024 odd numbers with cudarc, as tests/gpu does with every other framework.

#![allow(unsafe_code, reason = "loading and launching a kernel are unsafe in cudarc")]

use std::ffi::c_void;
use std::ptr::from_mut;

use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut, DriverError, result};

const COUNT: u32 = 1024;

fn main() -> Result<(), DriverError> {
    let stream = CudaContext::new(0)?.default_stream();
    let mut left = stream.clone_htod(&Vec::from_iter(0..COUNT))?;
    let right = stream.clone_htod(&Vec::from_iter(1..=COUNT))?;

    let (sums, addends) = (left.device_ptr_mut(&stream).0, right.device_ptr(&stream).0);
    let mut values = [sums, sums, addends, COUNT.into()];
    let mut arguments = values.each_mut().map(|value| from_mut(value).cast::<c_void>());
    // SAFETY: the PTX ends in NUL, and the arguments fit the kernel's signature and the buffers.
    unsafe {
        let module = result::module::load_data(cufault_kernels::PTX.as_ptr().cast())?;
        let add = result::module::get_function(module, cufault_kernels::ADD.to_owned())?;
        result::launch_kernel(add, (4, 1, 1), (256, 1, 1), 0, stream.cu_stream(), &mut arguments)?;
    }

    let odd = stream.clone_dtoh(&left)?;
    stream.synchronize()?;
    println!("{}", odd.iter().sum::<u32>());
    Ok(())
}
