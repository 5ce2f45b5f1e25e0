"""A fallback leaves its out-of-memory error for a later check (ggml-org/llama.cpp#7376).

No race: a roomy GPU just never takes the fallback.
"""

from cuda.bindings import runtime

SUCCESS = runtime.cudaError_t.cudaSuccess


def error_after_using_a_buffer(clear):
    runtime.cudaGetLastError()
    for size in (2 << 30, 4 << 20):
        status, buffer = runtime.cudaMalloc(size)
        if status == SUCCESS:
            break
        if clear:
            runtime.cudaGetLastError()
    assert runtime.cudaMemset(buffer, 0, 4096) == (SUCCESS,)
    assert runtime.cudaFree(buffer) == (SUCCESS,)
    return runtime.cudaGetLastError()[0].name


def test_buggy():
    assert error_after_using_a_buffer(clear=False) == "cudaSuccess"


def test_fixed():
    assert error_after_using_a_buffer(clear=True) == "cudaSuccess"
