//! User objects: the program's resources, which graphs and their launches keep alive.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_uint, c_void};
use std::rc::{Rc, Weak};

use cufault_api::cuda::*;

use crate::call::{Call, Ptr, Status, valid};
use crate::callback::{self, HostCall};
use crate::schedule::DONE;
use crate::table::fresh_handle;

struct Object(Cell<Option<HostCall>>);

impl Drop for Object {
    fn drop(&mut self) {
        if let Some(destructor) = self.0.take() {
            callback::run(destructor, DONE, CUDA_SUCCESS);
        }
    }
}

/// The references that one owner holds, counted for each object.
#[derive(Clone, Default)]
pub struct References(BTreeMap<CUuserObject, (Rc<Object>, u64)>);

/// An object, and the program's own references to it.
pub struct Ownership {
    object: Weak<Object>,
    own: References,
}

impl References {
    fn retain(&mut self, handle: CUuserObject, object: Rc<Object>, count: c_uint) -> Status {
        valid((1..=i32::MAX as c_uint).contains(&count))?;
        self.0.entry(handle).or_insert((object, 0)).1 += u64::from(count);
        Ok(())
    }

    fn release(&mut self, handle: CUuserObject, count: c_uint) -> Status {
        let (_, held) = self.0.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        valid((1..=*held).contains(&count.into()))?;
        *held -= u64::from(count);
        if *held == 0 {
            self.0.remove(&handle);
        }
        Ok(())
    }
}

impl Ownership {
    fn object(&self) -> Status<Rc<Object>> {
        self.object.upgrade().ok_or(CUDA_ERROR_INVALID_VALUE)
    }
}

pub fn create(
    call: Call,
    out: Ptr<CUuserObject>,
    data: *mut c_void,
    destructor: CUhostFn,
    count: c_uint,
    flags: c_uint,
) -> Status {
    let mut driver = call.lock()?;
    valid(destructor.is_some() && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC && !out.is_null())?;
    let (handle, object) = (fresh_handle(), Rc::new(Object(Cell::new(None))));
    let mut own = References::default();
    own.retain(handle, object.clone(), count)?;
    // Only now, since a refused call must not destroy the program's resource.
    object.0.set(Some(HostCall::Destructor(destructor, data, handle)));
    driver.user_objects.insert(handle, Ownership { object: Rc::downgrade(&object), own });
    out.put(handle)
}

pub fn retain(call: Call, handle: CUuserObject, count: c_uint) -> Status {
    let mut driver = call.lock()?;
    let ownership = driver.user_objects.edit(handle)?;
    ownership.own.retain(handle, ownership.object()?, count)
}

pub fn release(call: Call, handle: CUuserObject, count: c_uint) -> Status {
    call.lock()?.user_objects.edit(handle)?.own.release(handle, count)
}

pub fn graph_retain(
    call: Call,
    graph: CUgraph,
    handle: CUuserObject,
    count: c_uint,
    flags: c_uint,
) -> Status {
    let driver = &mut *call.lock()?;
    valid(flags <= CU_GRAPH_USER_OBJECT_MOVE)?;
    let (graph, ownership) = (driver.graphs.edit(graph)?, driver.user_objects.edit(handle)?);
    let object = ownership.object()?;
    if flags == CU_GRAPH_USER_OBJECT_MOVE {
        ownership.own.release(handle, count)?;
    }
    graph.references.retain(handle, object, count)
}

pub fn graph_release(call: Call, graph: CUgraph, handle: CUuserObject, count: c_uint) -> Status {
    call.lock()?.graphs.edit(graph)?.references.release(handle, count)
}
