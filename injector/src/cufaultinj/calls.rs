//! The driver calls that a rule's name stands for.

use std::fmt;

use cufault_api::{Library, Symbol, driver_calls_behind};

use crate::suggest;

/// What `*` leaves alone: cufaultinj is loaded by `cuInit`, and these come first.
const NOT_IN_WILDCARD: [&str; 2] = ["cuInit", "cuDriverGetVersion"];

/// Runtime calls that make one driver call, always the same, and return its result.
#[rustfmt::skip]
const ONE_TO_ONE: &[&str] = &[
    "cudaLaunchKernel", "cudaLaunchKernelExC", "cudaLaunchCooperativeKernel", "cudaLaunchHostFunc",
    "cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync", "cudaMallocPitch",
    "cudaMallocManaged", "cudaMallocHost", "cudaHostAlloc", "cudaHostRegister", "cudaHostUnregister",
    "cudaFree", "cudaFreeAsync", "cudaFreeHost", "cudaMemGetInfo", "cudaMemset", "cudaMemsetAsync",
    "cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaStreamQuery", "cudaStreamWaitEvent",
    "cudaStreamCreate", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority",
    "cudaStreamDestroy", "cudaStreamBeginCapture", "cudaStreamEndCapture",
    "cudaEventCreate", "cudaEventCreateWithFlags", "cudaEventRecord", "cudaEventRecordWithFlags",
    "cudaEventQuery", "cudaEventSynchronize", "cudaEventElapsedTime", "cudaEventDestroy",
    "cudaGraphLaunch",
];

/// Runtime calls that make one of several, by the direction of the copy.
#[rustfmt::skip]
const BY_DIRECTION: [(&str, [&str; 4]); 2] = [
    ("cudaMemcpy", ["cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD"]),
    ("cudaMemcpyAsync",
        ["cuMemcpyAsync", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemcpyDtoDAsync"]),
];

/// The calls of one rule. Of the rules that hold a call, only the narrowest applies.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Calls {
    /// `*`.
    All,
    /// Every form of the calls with these base names.
    Bases(Vec<&'static str>),
    /// Just these forms.
    Exact(Vec<Symbol>),
}

/// Why a name stands for no calls.
pub(super) enum Refusal {
    Always(String),
    /// A rule that never fires may keep the name.
    IfItFires(String),
}

impl Calls {
    /// For a key of `cudaDriverFaults`.
    pub(super) fn of_driver(name: &str) -> Result<Self, Refusal> {
        if name == "*" {
            return Ok(Self::All);
        }
        refuse_callback_id(name, "cupti_driver_cbid.h")?;
        let driver = || Symbol::all().filter(|symbol| symbol.library() == Library::Cuda);
        if let Some(symbol) = driver().find(|symbol| symbol.base().eq_ignore_ascii_case(name)) {
            return Ok(Self::Bases(vec![symbol.base()]));
        }
        if let Some(symbol) = driver().find(|symbol| symbol.name().eq_ignore_ascii_case(name)) {
            return Ok(Self::Exact(vec![symbol]));
        }
        let help = if is_runtime(name) {
            "; rules for the runtime go under `cudaRuntimeFaults`".into()
        } else {
            did_you_mean(name, driver().map(Symbol::name))
        };
        Err(Refusal::Always(format!("unknown driver call `{name}`{help}")))
    }

    /// For a key of `cudaRuntimeFaults`.
    pub(super) fn of_runtime(name: &str) -> Result<Self, Refusal> {
        if name == "*" {
            return Err(Refusal::IfItFires(
                "`*` in `cudaRuntimeFaults` has no equivalent, as a runtime call may make no driver \
                 call or several; name the calls, or move the rule to `cudaDriverFaults`"
                    .into(),
            ));
        }
        refuse_callback_id(name, "cupti_runtime_cbid.h")?;
        if !is_runtime(name) {
            return Err(Refusal::Always(format!(
                "`{name}` is no runtime call; rules for the driver go under `cudaDriverFaults`"
            )));
        }
        // As in `cudaLaunchKernel_ptsz_v7000`.
        let (plain, suffixes) = name.split_once('_').unwrap_or((name, ""));
        let bases = bases_behind(plain).ok_or_else(|| Refusal::IfItFires(unmapped(name, plain)))?;
        if !suffixes.to_ascii_lowercase().starts_with("pt") {
            return Ok(Self::Bases(bases));
        }
        let forms = bases.into_iter().flat_map(Symbol::variants);
        let forms: Vec<_> = forms.filter(|symbol| symbol.per_thread()).collect();
        if forms.is_empty() {
            return Err(Refusal::Always(format!("`{name}`: `{plain}` has no per-thread form")));
        }
        Ok(Self::Exact(forms))
    }

    /// These calls in the fault language, less those that a narrower one of `rules` takes.
    pub(super) fn without<'a>(&self, rules: impl Iterator<Item = &'a Self>) -> String {
        let narrower = rules.filter(|other| match (self, other) {
            (Self::All, other) => **other != Self::All,
            (Self::Bases(bases), Self::Exact(forms)) => {
                forms.iter().any(|form| bases.contains(&form.base()))
            }
            _ => false,
        });
        narrower.flat_map(Self::names).fold(self.to_string(), |text, name| text + "+!" + name)
    }

    fn names(&self) -> Vec<&'static str> {
        match self {
            Self::All => vec!["cu*"],
            Self::Bases(bases) => bases.clone(),
            Self::Exact(forms) => forms.iter().map(|form| form.name()).collect(),
        }
    }
}

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().join("+"))?;
        let spared = NOT_IN_WILDCARD.iter().filter(|_| *self == Self::All);
        spared.into_iter().try_for_each(|name| write!(f, "+!{name}"))
    }
}

fn is_runtime(name: &str) -> bool {
    name.trim_start_matches('_').get(..4).is_some_and(|start| start.eq_ignore_ascii_case("cuda"))
}

fn refuse_callback_id(name: &str, header: &str) -> Result<(), Refusal> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(());
    }
    Err(Refusal::Always(format!(
        "`{name}` is a CUPTI callback id, and cufault does not use CUPTI; write the function's \
         name, which {header} gives for that number"
    )))
}

pub(super) fn mapped_runtime_calls() -> impl Iterator<Item = &'static str> + Clone {
    ONE_TO_ONE.iter().copied().chain(BY_DIRECTION.map(|(name, _)| name))
}

fn bases_behind(runtime: &str) -> Option<Vec<&'static str>> {
    let runtime = mapped_runtime_calls().find(|name| name.eq_ignore_ascii_case(runtime))?;
    match BY_DIRECTION.iter().find(|(name, _)| *name == runtime) {
        Some((_, bases)) => Some(bases.to_vec()),
        None => Some(vec![driver_calls_behind(runtime)?]),
    }
}

fn unmapped(name: &str, plain: &str) -> String {
    let help = match driver_calls_behind(plain) {
        Some(calls) => format!("; the nearest is a fault on `{calls}`"),
        None => did_you_mean(plain, mapped_runtime_calls()),
    };
    format!("no driver call stands faithfully for the runtime call `{name}`{help}")
}

fn did_you_mean(name: &str, known: impl Iterator<Item = &'static str>) -> String {
    suggest::nearest(name, known)
        .map(|right| format!("; did you mean `{right}`?"))
        .unwrap_or_default()
}
