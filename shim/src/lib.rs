//! The preloaded library: it intercepts driver calls and carries faults out.
//!
//! A call comes in through a [`door`] and reaches [`dispatch`], which asks the rules in force
//! ([`state`]). Most calls then jump straight to the driver. The rest are carried out by [`act`],
//! under the [`lazy`] device and the [`limit`] on memory, and written down by [`watch`].

#![allow(unsafe_code, reason = "the shim stands between two C interfaces")]

mod act;
mod books;
mod call;
mod dispatch;
mod door;
mod driver;
mod exports;
mod gates;
mod holders;
mod lazy;
mod limit;
mod state;
mod system;
mod watch;
