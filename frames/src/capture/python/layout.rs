//! Where each version of CPython keeps what a stack walk reads, on 64-bit Linux.
//!
//! Every number is an `offsetof` in that version's headers.

/// How a thread's state leads to its frames, and how they are tied to the native stack.
#[derive(Clone, Copy)]
pub(super) enum Chain {
    /// To 3.9: each frame has a native call of the evaluator to itself.
    Evaluations { frame: usize },
    /// 3.10: the same, and each of those calls has a `CFrame` on the native stack.
    CFrameEach { frame: usize, cframe: usize, previous: usize },
    /// 3.11: a native call, with its `_PyCFrame`, runs the frames up to one marked `is_entry`.
    CFrameRuns { cframe: usize, frame: usize, previous: usize, is_entry: usize },
    /// From 3.12: a native call runs the frames up to an entry frame, which lives on the native
    /// stack. In 3.12 the first frame is reached through a `_PyCFrame`.
    EntryFrames { frame: usize, indirect: bool, owner: usize },
}

/// From this value up, a frame's `owner` marks an entry frame.
pub(super) const ENTRY_OWNER: u8 = 3;
/// The low bits of a frame's code pointer, which hold tags from 3.14.
pub(super) const POINTER_TAGS: usize = 3;
/// In 3.11: `_PyInterpreterFrame.prev_instr`, and `PyCodeObject.co_code_adaptive`.
pub(super) const INSTRUCTION_311: (usize, usize) = (56, 184);
/// From 3.13: `_PyRuntime.debug_offsets.free_threaded`.
pub(super) const FREE_THREADED: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub chain: Chain,
    /// In a frame: its caller, and its code object.
    pub back: usize,
    pub code: usize,
    /// In a code object: `co_filename`, and `co_qualname` or, before 3.11, `co_name`.
    pub file: usize,
    pub name: usize,
    /// In any object: `ob_type`.
    pub class: usize,
    /// In a string: its `state`, the bits there for compact ASCII, and where such text starts.
    pub state: usize,
    pub ascii_bits: u32,
    pub ascii_text: usize,
}

const V3_9: Layout = Layout {
    chain: Chain::Evaluations { frame: 24 },
    back: 24,
    code: 32,
    file: 104,
    name: 112,
    class: 8,
    state: 32,
    ascii_bits: 0x60,
    ascii_text: 48,
};
const V3_10: Layout =
    Layout { chain: Chain::CFrameEach { frame: 24, cframe: 48, previous: 8 }, ..V3_9 };
const V3_11: Layout = Layout {
    chain: Chain::CFrameRuns { cframe: 56, frame: 8, previous: 16, is_entry: 68 },
    back: 48,
    file: 112,
    name: 128,
    ..V3_9
};
const V3_12: Layout = Layout {
    chain: Chain::EntryFrames { frame: 56, indirect: true, owner: 70 },
    back: 8,
    code: 0,
    ascii_text: 40,
    ..V3_11
};
const V3_13: Layout = Layout { chain: entry_frames(70), ..V3_12 };
const V3_13T: Layout =
    Layout { file: 128, name: 144, class: 24, state: 48, ascii_text: 56, ..V3_13 };
const V3_14: Layout = Layout { chain: entry_frames(74), ..V3_13 };
const V3_14T: Layout = Layout { chain: entry_frames(78), ascii_bits: 0x1800, ..V3_13T };

const fn entry_frames(owner: usize) -> Chain {
    Chain::EntryFrames { frame: 72, indirect: false, owner }
}

impl Layout {
    /// The layout of CPython 3.`minor`, if it is known.
    pub(super) fn of(minor: u32, free_threaded: bool) -> Option<Self> {
        Some(match (minor, free_threaded) {
            (8 | 9, false) => V3_9,
            (10, false) => V3_10,
            (11, false) => V3_11,
            (12, false) => V3_12,
            (13, false) => V3_13,
            (13, true) => V3_13T,
            (14 | 15, false) => V3_14,
            (14, true) => V3_14T,
            _ => return None,
        })
    }
}
