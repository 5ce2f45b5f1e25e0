//! Calling the driver by name, and checking what it answers.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use cufault_api::{Library, Symbol};

/// Where the driver exports `symbol`, if it does.
pub fn exported(symbol: Symbol) -> Option<*mut c_void> {
    static LOADED: [OnceLock<libloading::Library>; 2] = [const { OnceLock::new() }; 2];
    let library = LOADED[usize::from(symbol.library() == Library::Nvml)].get_or_init(|| {
        let name = symbol.library().soname().to_string_lossy();
        // SAFETY: the driver's initialisers ask nothing of the process.
        unsafe { libloading::Library::new(&*name) }
            .unwrap_or_else(|error| panic!("{error}: run under `cufault run --driver sim --`"))
    });
    // SAFETY: any symbol's address is a valid raw pointer.
    unsafe { library.get(symbol.c_name().to_bytes_with_nul()) }.ok().map(|found| *found)
}

/// The exported function `name`.
///
/// # Safety
/// `F` must be its pointer type.
pub unsafe fn entry<F>(name: &str) -> F {
    let address =
        exported(Symbol::named(name)).unwrap_or_else(|| panic!("the driver has no {name}"));
    // SAFETY: the caller names the right type.
    unsafe { std::mem::transmute_copy(&address) }
}

/// A number, pointer or structure of the API, with all bits zero.
pub fn zeroed<T: Copy>() -> T {
    // SAFETY: the API's types hold only integers, floats and nullable pointers.
    unsafe { std::mem::zeroed() }
}

/// A string that the driver gave.
pub fn text(pointer: *const c_char) -> String {
    assert!(!pointer.is_null(), "the driver gave no string");
    // SAFETY: the driver terminates its strings.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// Calls the driver, and gives its result code. A `_` stands for an output that is of no interest.
#[macro_export]
macro_rules! cu {
    ($name:ident($($arguments:tt)*)) => {
        $crate::cu!(@fill $name [&mut $crate::zeroed()] [] $($arguments)*)
    };
    (@fill $name:ident [$out:expr] [$($done:expr,)*] _ $(, $($rest:tt)*)?) => {
        $crate::cu!(@fill $name [$out] [$($done,)* $out,] $($($rest)*)?)
    };
    (@fill $name:ident [$out:expr] [$($done:expr,)*] $next:expr $(, $($rest:tt)*)?) => {
        $crate::cu!(@fill $name [$out] [$($done,)* $next,] $($($rest)*)?)
    };
    (@fill $name:ident [$out:expr] [$($done:expr,)*]) => {{
        // SAFETY: the type is that of the name. Each case runs in a process of its own, which is
        // all that a wrong argument can harm.
        #[allow(unsafe_code, unused_unsafe, clippy::macro_metavars_in_unsafe)]
        let code = unsafe { $crate::entry::<$crate::prototypes::$name>(stringify!($name))($($done),*) };
        code
    }};
}

/// Makes a call that must succeed for the case to go on.
#[macro_export]
macro_rules! ok {
    ($name:ident($($arguments:tt)*)) => {
        assert_eq!($crate::cu!($name($($arguments)*)), 0, stringify!($name))
    };
}

/// Like [`ok!`], and gives the output that `_` stands for.
#[macro_export]
macro_rules! get {
    ($name:ident($($arguments:tt)*)) => {{
        let mut out = $crate::zeroed();
        assert_eq!($crate::cu!(@fill $name [&mut out] [] $($arguments)*), 0, stringify!($name));
        out
    }};
}

/// Fails the case unless the two are equal, but goes on: one run shows every difference.
#[macro_export]
macro_rules! same {
    ($got:expr, $wanted:expr $(,)?) => {
        $crate::same!($got, $wanted, "{}", stringify!($got))
    };
    ($got:expr, $wanted:expr, $($label:tt)+) => {
        match (&$got, &$wanted) {
            (got, wanted) if got == wanted => {}
            (got, wanted) => $crate::mismatch(format_args!(
                "{} is {got:?}, not {wanted:?}", format_args!($($label)+)
            )),
        }
    };
}

/// Checks the result code of each call, in order.
#[macro_export]
macro_rules! answers {
    ($($name:ident($($arguments:tt)*) => $code:expr),* $(,)?) => {{$(
        $crate::same!($crate::cu!($name($($arguments)*)), $code, "{}", stringify!($name($($arguments)*)));
    )*}};
}
