"""`--profile`: a trace of a few steps, from torch's profiler."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from TTS.utils.atomic import write_text

logger = logging.getLogger(__name__)

TRACE_FILE, TABLE_FILE = "profile.json", "profile.txt"
WARM_STEPS, TRACED_STEPS = 4, 5  # the first steps fill the allocator and the optimizer, and are not typical
TABLE_ROWS = 40


@contextmanager
def profiling(folder: Path, device: torch.device, steps_left: int) -> Iterator[Callable[[], None]]:
    """Yield what to call after each step. Training goes on after the trace, with the same results."""

    def write(profiler: Any) -> None:
        profiler.export_chrome_trace(str(folder / TRACE_FILE))
        order = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
        write_text(folder / TABLE_FILE, profiler.key_averages().table(order, TABLE_ROWS))
        logger.info("Wrote %s, and %s for ui.perfetto.dev or chrome://tracing.", folder / TABLE_FILE, TRACE_FILE)

    first = max(0, min(WARM_STEPS, steps_left - TRACED_STEPS))
    actions = torch.profiler.ProfilerAction
    plan = {first - 1: actions.WARMUP} | dict.fromkeys(range(first, first + TRACED_STEPS), actions.RECORD)
    plan[first + TRACED_STEPS - 1] = actions.RECORD_AND_SAVE
    with torch.profiler.profile(schedule=lambda step: plan.get(step, actions.NONE), on_trace_ready=write) as profiler:
        yield profiler.step
