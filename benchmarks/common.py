"""What the benchmarks share."""

import platform
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from spacy_selective import SelectiveWarning
from spacy_selective.datasets.examples import read_labelled
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader
from spacy_selective.judge import opening  # noqa: F401  (It registers every stored kind.)
from spacy_selective.paper.sets import locate

CROSS_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"

warnings.simplefilter("ignore", SelectiveWarning)


def public_rows(name: str, data: Path) -> list[dict[str, str]]:
    rows = read_labelled(Reader(ReadOptions(), data), locate(name, data))
    return [rows.plain_row(example) for example in rows.examples]


def processor() -> str:
    import torch

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((x.partition(": ")[2] for x in lines if "model name" in x), platform.processor())
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds. Taking turns spreads any drift of the machine over all of them."""
    times = [{name: seconds(work) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(timing[name] for timing in times) for name in contenders}


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
