"""How time and memory grow, and what we cost those who do not use us. Linux only.

    python benchmarks/scale.py WORK [workflow] [fit] [report] [apply] [limits] [import]

`fit` needs `classifiers.py nli` to have run in WORK, and `apply` needs `entities.py`.
"""

import gzip
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from common import CROSS_ENCODER, processor, seconds, show

import spacy_selective as api

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests import tiny

MEMORY_CAP, SECONDS_CAP = 3 * 2**30, 120
# The peak of this process alone: getrusage would count that of the one that started it.
RUN = """
import atexit, sys, time, spacy_selective.commands.apply
from spacy_selective.cli import main
start = time.perf_counter()
peak = lambda: next(x.split()[1] for x in open("/proc/self/status") if "VmHWM" in x)
atexit.register(lambda: print(time.perf_counter() - start, peak()))
main()
"""


def command(*words: object, capped: bool = False) -> tuple[float, float, str]:
    """Seconds after the imports, peak megabytes, and the error if there was one."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))

    arguments = [sys.executable, "-c", RUN, *map(str, words)]
    done = subprocess.run(
        arguments, capture_output=True, text=True, preexec_fn=cap if capped else None
    )
    took, peak = map(float, done.stdout.splitlines()[-1].split())
    return took, peak / 1024, done.stderr.splitlines()[-1] if done.returncode else ""


def tiny_pipeline(work: Path) -> Path:
    """With next to no model, what is measured is our own part."""
    if not (work / "tiny").exists():
        model = tiny.save_model(work / "tiny-model", labels=("different", "same"))
        api.calibrate(model, tiny.pairs(500), work / "tiny", method="stacked", sts_model=model)
    return work / "tiny"


def fit(work: Path) -> None:
    """On 10,000 rows, made by repeating real ones. The model is timed on 250, times 40."""
    header, *rows = tiny.read_jsonl(work / "nli-test.jsonl")
    many = (rows * 10)[:10_000]
    file = tiny.write_jsonl(work / "many.jsonl", [header | {"rows": len(many)}, *many])
    score = tiny.blank_with(CROSS_ENCODER).get_pipe("selective_classifier").score_pairs
    score(tiny.sides(rows[:8]))
    model = seconds(lambda: score(tiny.sides(rows[:250]))) * 40
    table = []
    for method in ("auto", "forest"):
        took = seconds(
            lambda m=method: command("fit", CROSS_ENCODER, file, "-o", work / "many", "--method", m)
        )
        table.append([method, f"{took:.1f}", f"{model:.0f}", f"{took / model:.1%}"])
    show(["fit, the whole command", "Seconds", "The model's seconds", "Share"], table)


def report(work: Path) -> None:
    api.evaluate(
        tiny_pipeline(work), tiny.pairs(100_000, seed=1), work / "report", report_by="domain"
    )
    size = (work / "report/report.html").stat().st_size
    print(f"report.html for 100,000 rows: {size / 1e3:.0f} kB\n")


def apply(work: Path) -> None:
    def pairs(count: int) -> list[dict[str, str]]:
        return [
            row | {"text_a": f"new{n} {row['text_a']}"} for n, row in enumerate(tiny.pairs(count))
        ]

    def texts(count: int) -> list[dict[str, str]]:
        return [{"text": f"Ada Vey{n} flew to Oslo{n} for Acme."} for n in range(count)]

    def one_long(count: int) -> list[dict[str, str]]:
        return [{"text_a": "w1 w2, " * (count // 7), "text_b": "w3"}] * 5

    table = []
    for title, pipeline, make, size in (
        ("pairs, rows", tiny_pipeline(work), pairs, 5000),
        ("entities, rows", work / "entities-auto", texts, 1000),
        ("pairs, characters a text", tiny_pipeline(work), one_long, 10**6),
    ):
        for count in (size, 10 * size):
            file = tiny.write_jsonl(work / "rows.jsonl", make(count))
            took, peak, error = command("apply", pipeline, file, "-o", work / "scored.jsonl")
            table.append([title, f"{count:,}", error or f"{took:.1f}", f"{peak:.0f}"])
    show(["apply", "Size", "Seconds", "Peak MB"], table)


def limits(work: Path) -> None:
    files = {
        "line.jsonl": b'{"text": "' + b"a" * 100_000_000,
        "deep.jsonl": b'{"text": ' + b"[" * 10**6,
        "bomb.csv.gz": gzip.compress(b"a,b\n" * 2**24) * 160,
        "labels.jsonl": "".join(
            json.dumps({"text": "a", "label": n}) + "\n" for n in range(50_000)
        ).encode(),
    }
    table = []
    for name, content in files.items():
        (work / name).write_bytes(content)
        took, peak, error = command("convert", work / name, "-o", work / "out.spacy", capped=True)
        table.append(
            [name, f"{took:.1f}", f"{peak:.0f}", error.replace(str(work) + os.sep, "")[:90]]
        )
        (work / name).unlink()
    show(["Past a limit", "Seconds", "Peak MB", "Message"], table)


def import_time(work: Path) -> None:
    script = (
        "import time, spacy, spacy_transformers; start = time.perf_counter();"
        "import spacy_selective.pipeline.factories; print(time.perf_counter() - start)"
    )
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3)]
    print(f"Our factories add {statistics.median(times) * 1000:.0f} ms to a spacy.load\n")


def workflow(work: Path) -> None:
    """What `make run` does after the install. It comes first, as the peak is of all children."""
    root, project = Path(__file__).parent.parent, work / "project"
    shutil.rmtree(project, ignore_errors=True)
    for name in ("assets", "configs"):
        shutil.copytree(root / name, project / name)
    shutil.copy(root / "project.yml", project)
    run = [sys.executable, "-m", "spacy", "project", "run", "all"]
    took = seconds(lambda: subprocess.run(run, cwd=project, check=True))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"spacy project run all: {took:.0f} s, and a peak of {peak:.1f} GB\n")


if __name__ == "__main__":
    parts = {"workflow": workflow, "fit": fit, "report": report, "apply": apply}
    parts |= {"limits": limits, "import": import_time}
    print(processor())
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
