//! A second process for a case.

use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::{env, io, slice};

use rustix::net::{self, RecvAncillaryMessage, SendAncillaryMessage};

use crate::{case, zeroed};

const IS_PEER: &str = "CONFORMANCE_PEER";

/// One process's end of the link to the other.
pub struct Peer {
    link: UnixStream,
    child: Option<Child>,
}

impl Peer {
    /// Runs `role` in a new process. That starts the case anew, so call this first.
    pub fn start(role: fn(&mut Peer)) -> Self {
        if env::var_os(IS_PEER).is_some() {
            let link = io::stdin().as_fd().try_clone_to_owned().expect("the link is open").into();
            role(&mut Self { link, child: None });
            case::conclude();
            std::process::exit(0);
        }
        let (link, theirs) = UnixStream::pair().expect("a socket pair");
        let child = case::again().env(IS_PEER, "1").stdin(OwnedFd::from(theirs)).spawn();
        Self { link, child: Some(child.expect("the suite starts itself")) }
    }

    /// Sends a number, or a handle of the API, which has no padding.
    pub fn send<T: Copy>(&mut self, value: T) {
        // SAFETY: all of the value's bytes are initialised.
        let bytes = unsafe { slice::from_raw_parts((&raw const value).cast(), size_of::<T>()) };
        self.link.write_all(bytes).expect("the other process listens");
    }

    /// Waits for what the other process sends.
    pub fn receive<T: Copy>(&mut self) -> T {
        let mut value = zeroed::<T>();
        // SAFETY: every bit pattern is valid for the types that are sent.
        let bytes = unsafe { slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>()) };
        self.link.read_exact(bytes).expect("the other process sends");
        value
    }

    /// Waits until the other process has come to its own `meet`.
    pub fn meet(&mut self) {
        self.send(0u8);
        self.receive::<u8>();
    }

    /// Sends an open file descriptor.
    pub fn send_descriptor(&mut self, descriptor: RawFd) {
        // SAFETY: the caller keeps it open.
        let all = [unsafe { BorrowedFd::borrow_raw(descriptor) }];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&all));
        net::sendmsg(&self.link, &[IoSlice::new(&[0])], &mut control, net::SendFlags::empty())
            .expect("the other process listens");
    }

    /// Waits for a file descriptor, and gives it as the driver takes it: in place of a pointer.
    pub fn receive_descriptor(&mut self) -> *mut std::ffi::c_void {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, mut byte) = (net::RecvAncillaryBuffer::new(&mut space), [0]);
        let data = &mut [IoSliceMut::new(&mut byte)];
        net::recvmsg(&self.link, data, &mut control, net::RecvFlags::empty())
            .expect("the other process sends");
        let Some(RecvAncillaryMessage::ScmRights(mut all)) = control.drain().next() else {
            panic!("the other process sent no descriptor");
        };
        all.next().expect("one descriptor").into_raw_fd() as _
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let Some(child) = &mut self.child else { return };
        // A peer that still waits for a message then fails.
        let _ = self.link.shutdown(std::net::Shutdown::Write);
        let status = child.wait().expect("the peer is our child");
        if !status.success() {
            case::mismatch(format_args!("the peer ended with {status}"));
        }
    }
}
