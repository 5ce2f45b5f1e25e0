"""Prints what becomes of a few NVML queries."""

import json

import pynvml

QUERIES = {
    "memory": pynvml.nvmlDeviceGetMemoryInfo,
    "power": pynvml.nvmlDeviceGetPowerUsage,
    "utilization": pynvml.nvmlDeviceGetUtilizationRates,
}


def answer(query):
    try:
        query(pynvml.nvmlDeviceGetHandleByIndex(0))
    except pynvml.NVMLError as error:
        return type(error).__name__
    return "ok"


pynvml.nvmlInit()
print(json.dumps({name: answer(query) for name, query in QUERIES.items()}))
