//! Stream capture, and the calls that invalidate it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_uint;
use std::ptr::{null, null_mut};

use cufault_api::cuda::*;

use super::{Data, Graph, Nodes};
use crate::call::{Call, Plain, Ptr, Status, require, valid};
use crate::driver::{Driver, thread_id};
use crate::table::fresh_id;
use crate::work::Work;

pub struct Capture {
    pub id: u64,
    pub context: CUcontext,
    pub graph: CUgraph,
    /// The graph is the program's, so it outlives a failed capture.
    borrowed: bool,
    origin: CUstream,
    /// Every stream that has joined, the origin included.
    members: Vec<CUstream>,
    mode: CUstreamCaptureMode,
    thread: u64,
    invalid: bool,
    /// Captured nodes that no later one depends on yet. The origin must end on all of them.
    loose: BTreeSet<CUgraphNode>,
}

/// A place in a capture: the nodes that the next one would depend on.
#[derive(Clone)]
pub struct Strand {
    pub capture: u64,
    tips: Vec<CUgraphNode>,
    /// As many default edges, for `cuStreamGetCaptureInfo` to point to.
    edges: Vec<CUgraphEdgeData>,
}

impl Strand {
    fn new(capture: u64, tips: impl IntoIterator<Item = CUgraphNode>) -> Self {
        let mut seen = BTreeSet::new();
        let tips: Vec<_> = tips.into_iter().filter(|&tip| seen.insert(tip)).collect();
        Self { capture, edges: vec![Plain::zeroed(); tips.len()], tips }
    }
}

thread_local! {
    static MODE: Cell<CUstreamCaptureMode> = const { Cell::new(CU_STREAM_CAPTURE_MODE_GLOBAL) };
}

impl Driver {
    /// Invalidates the captures that `applies` to, and fails with `code` if there are any.
    pub fn break_captures(&mut self, code: CUresult, applies: impl Fn(&Capture) -> bool) -> Status {
        let mut status = Ok(());
        for capture in self.captures.values_mut().filter(|capture| applies(capture)) {
            (capture.invalid, status) = (true, Err(code));
        }
        status
    }

    /// Invalidates the capture that `stream` is in, and fails with `code` if there is one.
    pub fn break_capture_of(&mut self, stream: CUstream, code: CUresult) -> Status {
        self.break_captures(code, |capture| capture.members.contains(&stream))
    }

    /// For a call that is unsafe while any stream captures, unless the modes allow it.
    pub fn check_capture_mode(&mut self) -> Status {
        self.break_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, |capture| {
            let modes = [MODE.get(), capture.mode];
            match capture.thread == thread_id() {
                true => !modes.contains(&CU_STREAM_CAPTURE_MODE_RELAXED),
                false => modes == [CU_STREAM_CAPTURE_MODE_GLOBAL; 2],
            }
        })
    }

    /// For a call that cannot be captured.
    pub fn refuse_capture(&mut self, stream: CUstream) -> Status {
        self.break_capture_of(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        self.is_capturing(stream).map(drop)
    }

    /// If `stream` is the legacy stream, the captures on streams that it would have to wait for.
    fn captures_behind(&self, stream: CUstream) -> Status<Vec<u64>> {
        if self.captures.is_empty() || !self.is_legacy(stream)? {
            return Ok(Vec::new());
        }
        let context = self.streams.find(stream)?.context;
        let members = self.captures.values().flat_map(|capture| &capture.members);
        let streams = members.filter_map(|member| self.streams.get(member));
        let blocking = streams.filter(|other| other.context == context && other.is_blocking());
        Ok(blocking.filter_map(|other| Some(other.strand.as_ref()?.capture)).collect())
    }

    /// Whether work for `stream` goes into a graph. It fails if the stream can take no work.
    pub fn is_capturing(&mut self, stream: CUstream) -> Status<bool> {
        let behind = self.captures_behind(stream)?;
        let implicit = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        self.break_captures(implicit, |capture| behind.contains(&capture.id))?;
        let capture = self.capture_of(stream)?;
        require(capture.is_none_or(|it| !it.invalid), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        Ok(capture.is_some())
    }

    fn capture_of(&self, stream: CUstream) -> Status<Option<&Capture>> {
        let strand = self.streams.find(stream)?.strand.as_ref();
        Ok(strand.and_then(|strand| self.captures.get(&strand.capture)))
    }

    fn strand(&mut self, stream: CUstream) -> Status<(&mut Strand, &mut Capture)> {
        let strand = self.streams.edit(stream)?.strand.as_mut().ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        let capture = self.captures.get_mut(&strand.capture).ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        Ok((strand, capture))
    }

    /// Adds `work` to the graph of a capturing stream.
    pub fn capture(&mut self, stream: CUstream, work: Work) -> Status {
        let (strand, &mut Capture { graph, .. }) = self.strand(stream)?;
        let after = strand.tips.iter().copied().zip(strand.edges.iter().copied()).collect();
        let node = self.add_node(graph, after, work)?;
        let (strand, capture) = self.strand(stream)?;
        capture.loose.insert(node);
        *strand = Strand::new(capture.id, [node]);
        Ok(())
    }

    /// Makes `stream` wait for an event that was recorded at `place` in a capture.
    pub fn join_capture(&mut self, stream: CUstream, place: Strand) -> Status {
        let id = place.capture;
        let own = self.capture_of(stream)?.map(|capture| capture.id);
        if self.is_legacy(stream)? {
            self.break_captures(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, |capture| capture.id == id)?;
        } else if own.is_some_and(|own| own != id) && self.captures.contains_key(&id) {
            let both = |capture: &Capture| capture.id == id || Some(capture.id) == own;
            self.break_captures(CUDA_ERROR_STREAM_CAPTURE_MERGE, both)?;
        }
        let capture = self.captures.get_mut(&id).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        require(!capture.invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        capture.members.extend(own.is_none().then_some(stream));
        let strand = &mut self.streams.edit(stream)?.strand;
        let tips = strand.take().into_iter().flat_map(|strand| strand.tips).chain(place.tips);
        *strand = Some(Strand::new(id, tips));
        Ok(())
    }

    /// Drops the capture that began on `stream`, which is being destroyed.
    pub fn abandon_capture(&mut self, stream: CUstream) {
        if let Some(capture) = self.captures.values_mut().find(|capture| capture.origin == stream) {
            capture.invalid = true;
            // All that this can report is the invalidation.
            let _ = self.close_capture(stream);
        }
    }

    /// Ends the capture that began on `origin`, and returns its graph if that is usable.
    fn close_capture(&mut self, origin: CUstream) -> Status<CUgraph> {
        let Strand { capture: id, tips, .. } = self.strand(origin)?.0.clone();
        let mut capture = self.captures.remove(&id).ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        for member in &capture.members {
            if let Some(stream) = self.streams.get_mut(member) {
                stream.strand = None;
            }
        }
        let joined = self.edges(capture.graph)?.into_iter().map(|edge| edge.0).chain(tips);
        joined.for_each(|node| _ = capture.loose.remove(&node));
        let status = require(!capture.invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
            .and(require(capture.loose.is_empty(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED));
        if status.is_err() && !capture.borrowed {
            self.remove_graph(capture.graph);
        }
        status.map(|()| capture.graph)
    }
}

fn start(
    call: Call,
    stream: CUstream,
    into: Option<CUgraph>,
    tips: Vec<CUgraphNode>,
    mode: CUstreamCaptureMode,
) -> Status {
    let mut driver = call.lock()?;
    let origin = driver.stream(call, stream)?;
    valid(mode <= CU_STREAM_CAPTURE_MODE_RELAXED)?;
    require(!driver.is_legacy(origin)?, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
    require(driver.capture_of(origin)?.is_none(), CUDA_ERROR_ILLEGAL_STATE)?;
    let graph = into.unwrap_or_else(|| driver.graphs.add(Graph::default()));
    driver.check_members(graph, tips.iter().copied())?;
    let (id, stream) = (fresh_id(), driver.streams.edit(origin)?);
    stream.strand = Some(Strand::new(id, tips));
    let capture = Capture {
        id,
        context: stream.context,
        graph,
        borrowed: into.is_some(),
        origin,
        members: vec![origin],
        mode,
        thread: thread_id(),
        invalid: false,
        loose: BTreeSet::new(),
    };
    driver.captures.insert(id, capture);
    Ok(())
}

pub fn begin(call: Call, stream: CUstream) -> Status {
    begin_v2(call, stream, CU_STREAM_CAPTURE_MODE_GLOBAL)
}

pub fn begin_v2(call: Call, stream: CUstream, mode: CUstreamCaptureMode) -> Status {
    start(call, stream, None, Vec::new(), mode)
}

/// Edge data only loosens an order, so captures do without it.
pub fn begin_into(
    call: Call,
    stream: CUstream,
    graph: CUgraph,
    after: Nodes,
    _: Data,
    count: usize,
    mode: CUstreamCaptureMode,
) -> Status {
    start(call, stream, Some(graph), after.list(count)?, mode)
}

pub fn end(call: Call, stream: CUstream, out: Ptr<CUgraph>) -> Status {
    let mut driver = call.lock()?;
    let stream = driver.stream(call, stream)?;
    out.offer(null_mut());
    let (_, &mut Capture { origin, mode, thread, .. }) = driver.strand(stream)?;
    if origin != stream {
        return driver.break_capture_of(stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    }
    if mode != CU_STREAM_CAPTURE_MODE_RELAXED && thread != thread_id() {
        driver.abandon_capture(stream);
        return Err(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    }
    driver.close_capture(stream).map(|graph| out.offer(graph))
}

pub fn exchange_mode(call: Call, mode: Ptr<CUstreamCaptureMode>) -> Status {
    call.ready()?;
    valid(mode.get()? <= CU_STREAM_CAPTURE_MODE_RELAXED)?;
    mode.put(MODE.replace(mode.get()?))
}

pub fn info_v3(
    call: Call,
    stream: CUstream,
    status: Ptr<CUstreamCaptureStatus>,
    id: Ptr<u64>,
    graph: Ptr<CUgraph>,
    tips: Ptr<*const CUgraphNode>,
    edges: Ptr<*const CUgraphEdgeData>,
    count: Ptr<usize>,
) -> Status {
    let mut driver = call.lock()?;
    let stream = driver.stream(call, stream)?;
    require(driver.captures_behind(stream)?.is_empty(), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)?;
    let found = driver.strand(stream).ok();
    status.put(match &found {
        None => CU_STREAM_CAPTURE_STATUS_NONE,
        Some((_, capture)) if capture.invalid => CU_STREAM_CAPTURE_STATUS_INVALIDATED,
        Some(_) => CU_STREAM_CAPTURE_STATUS_ACTIVE,
    })?;
    let (strand, capture) = found.map(|(strand, capture)| (&*strand, &*capture)).unzip();
    id.offer(capture.map_or(0, |capture| capture.id));
    graph.offer(capture.map_or(null_mut(), |capture| capture.graph));
    tips.offer(strand.map_or(null(), |strand| strand.tips.as_ptr()));
    edges.offer(strand.map_or(null(), |strand| strand.edges.as_ptr()));
    count.offer(strand.map_or(0, |strand| strand.tips.len()));
    Ok(())
}

pub fn info_v2(
    call: Call,
    stream: CUstream,
    status: Ptr<CUstreamCaptureStatus>,
    id: Ptr<u64>,
    graph: Ptr<CUgraph>,
    tips: Ptr<*const CUgraphNode>,
    count: Ptr<usize>,
) -> Status {
    info_v3(call, stream, status, id, graph, tips, Ptr::NULL, count)
}

pub fn info(
    call: Call,
    stream: CUstream,
    status: Ptr<CUstreamCaptureStatus>,
    id: Ptr<u64>,
) -> Status {
    info_v2(call, stream, status, id, Ptr::NULL, Ptr::NULL, Ptr::NULL)
}

pub fn status(call: Call, stream: CUstream, status: Ptr<CUstreamCaptureStatus>) -> Status {
    info(call, stream, status, Ptr::NULL)
}

pub fn retarget(call: Call, stream: CUstream, nodes: Nodes, count: usize, flags: c_uint) -> Status {
    let mut driver = call.lock()?;
    let stream = driver.stream(call, stream)?;
    valid(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES)?;
    require(driver.is_capturing(stream)?, CUDA_ERROR_ILLEGAL_STATE)?;
    let (nodes, graph) = (nodes.list(count)?, driver.strand(stream)?.1.graph);
    driver.check_members(graph, nodes.iter().copied())?;
    let (strand, capture) = driver.strand(stream)?;
    if flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES {
        // Nodes that are dropped on purpose do not count as unjoined.
        strand.tips.drain(..).for_each(|tip| _ = capture.loose.remove(&tip));
    }
    *strand = Strand::new(capture.id, strand.tips.iter().copied().chain(nodes));
    Ok(())
}

pub fn retarget_v2(
    call: Call,
    of: CUstream,
    nodes: Nodes,
    _: Data,
    count: usize,
    flags: c_uint,
) -> Status {
    retarget(call, of, nodes, count, flags)
}
