"""Pairs a second, from strings to `calibrated_conf`, against the bare model in its usual runners.

    python benchmarks/speed.py DATA WORK [--peers PYTHON] [--rows N] [--rounds N] [--int8]

PYTHON is that of the environment for `speed_peers.py`. The pipelines are kept in WORK.
"""

import argparse
import json
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
import torch
import transformers
from common import CROSS_ENCODER, interleaved, processor, public_rows, seconds, show
from sentence_transformers import CrossEncoder

import spacy_selective as api
from spacy_selective.measures.intervals import binomial_interval
from spacy_selective.model.hardware import has_native_bfloat16, has_onednn, has_vnni
from spacy_selective.model.packed import _Linear

NAME, DEFAULT, BUDGET = "selective_classifier", "CrossEncoder, default", "--max-slowdown 1.05"
Pairs = list[tuple[str, str]]
Runner = Callable[..., Sequence[int]]


def pipelines(heldout: list[dict[str, str]], work: Path, lower: list[str]) -> dict[str, Path]:
    set_ups: dict[tuple[str, str], dict[str, Any]] = {
        ("float32", "default"): {},
        ("float32", "--method stacked"): {"method": "stacked"},
        **{(precision, BUDGET): {"max_slowdown": 1.05} for precision in ("float32", *lower)},
    }
    found = {}
    for number, ((precision, title), options) in enumerate(set_ups.items()):
        file, folder = work / f"speed-{precision}.jsonl", work / f"speed-{precision}-{number}"
        if not file.exists():
            print(api.annotate(CROSS_ENCODER, heldout, file, precision=precision))
        if not folder.exists():
            result = api.fit(CROSS_ENCODER, file, folder, **options)
            print(f"{precision}, {title}: {result.method}, running {result.details.costs}")
        found[f"ours, {precision}, {title}"] = folder
    return found


def ours(nlp: spacy.Language, pairs: Pairs) -> list[int]:
    component = nlp.get_pipe(NAME)
    for signal in component.judge.signals:  # So that no round profits from the one before.
        signal.forget()
    docs = nlp.pipe(api.make_pair(nlp, a, b) for a, b in pairs)
    return [component.labels.index(doc._.predicted) for doc in docs]


def in_torch(model: CrossEncoder, pairs: Pairs, size: int = 32) -> list[int]:
    return list(model.predict(pairs, batch_size=size).argmax(axis=1))


def elsewhere(python: Path, heldout: Pairs, work: Path) -> dict[str, Runner]:
    command = [python, Path(__file__).with_name("speed_peers.py")]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(message: Any) -> Any:
        print(json.dumps(message), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    folder = str(Path(transformers.utils.cached_file(CROSS_ENCODER, "config.json")).parent)
    names = ask({"model": folder, "work": str(work), "heldout": heldout, "vnni": has_vnni()})
    return {
        name: partial(lambda peer_name, pairs, size: ask([peer_name, pairs, size]), name)
        for name in names
    }


def at_best_batch(runners: dict[str, Runner], pairs: Pairs) -> dict[str, Runner]:
    found = {}
    for name, run in runners.items():
        run(pairs[:32], size=8)
        times = {size: seconds(partial(run, pairs[:96], size=size)) for size in (1, 4, 8, 16, 32)}
        size = min(times, key=times.__getitem__)
        found[f"CrossEncoder, {name}, batch {size}"] = partial(run, size=size)
    return found


def multiplications(nlp: spacy.Language, pairs: Pairs) -> int:
    """Floating-point operations in the linear layers and attention that we cannot avoid."""
    classifier = nlp.get_pipe(NAME).judge.source.classifier
    config = classifier.module.config
    width = config.hidden_size
    weights = 4 * width**2 + 2 * width * config.intermediate_size
    lengths = np.array([len(row.ids) for row in classifier.encoder.encode(pairs)])
    layer = lengths * weights + 2 * lengths**2 * width
    return int(2 * ((config.num_hidden_layers - 1) * layer + weights).sum())


@torch.inference_mode()
def matrix_kernels() -> dict[str, Callable[[], object]]:
    """Each does 100 products of 1024 x 768 by 768 x 3072."""
    x, layer = torch.randn(1024, 768), torch.nn.Linear(768, 3072)
    kernels: dict[str, Any] = {"BLAS": layer.requires_grad_(False)}
    if has_onednn():
        kernels["oneDNN"] = _Linear([layer], torch.float32)
    return {
        name: partial(lambda k: [len(k(x)) for _ in range(100)], k) for name, k in kernels.items()
    }


def unchanged(labels: Sequence[int], exact: Sequence[int]) -> str:
    same = int(np.equal(labels, exact).sum())
    low, high = binomial_interval(same, len(exact))
    return f"{same / len(exact):.2%} [{100 * low:.1f}, {100 * high:.1f}]"


def int8_alone(data: Path, work: Path, peers: Path, rows: int, rounds: int, compared: int) -> None:
    """Time only our int8 and OpenVINO's, which takes a fraction of the whole run."""
    heldout, test = (public_rows(f"MNLI {half}", data) for half in ("matched", "mismatched"))
    known, test = ([(row["text_a"], row["text_b"]) for row in part] for part in (heldout, test))
    if not (folder := work / "speed-int8").exists():
        api.calibrate(CROSS_ENCODER, heldout[:1500], folder, precision="int8", max_slowdown=1.05)
    if not (certified := work / "speed-int8-certified").exists():
        api.threshold(folder, heldout[1500:2500], output=certified, max_risk=0.08)
    nlp, peer = spacy.load(folder), "OpenVINO int8"
    runners = at_best_batch({peer: elsewhere(peers, known[:300], work)[peer]}, test)
    runners[f"ours, int8, {BUDGET}"] = partial(ours, nlp)
    runners["the same, with --max-risk"] = partial(ours, spacy.load(certified))
    for run in runners.values():
        run(test[:rows])
    times = interleaved({k: partial(run, test[:rows]) for k, run in runners.items()}, rounds)
    first, *_ = times.values()
    exact = nlp.get_pipe(NAME).judge.source.exact_logits(test[:compared]).argmax(axis=1)
    print(f"{processor()}; {rows} pairs; median of {rounds} rounds")
    table = (
        [name, f"{rows / x:.0f}", f"{first / x:.2f}", unchanged(run(test[:compared]), exact)]
        for (name, x), run in zip(times.items(), runners.values(), strict=True)
    )
    show(["Contender", "Pairs a second", "Times the peer", "Labels unchanged"], table)


def main(data: Path, work: Path, peers: Path | None, rows: int, rounds: int, compared: int) -> None:
    work.mkdir(parents=True, exist_ok=True)
    heldout, test = (public_rows(f"MNLI {half}", data) for half in ("matched", "mismatched"))
    known, test = ([(row["text_a"], row["text_b"]) for row in part] for part in (heldout, test))
    pairs, is_limited = test[:rows], torch.backends.cpu.get_cpu_capability() == "AVX2"
    bfloat16 = has_native_bfloat16(torch.device("cpu")) and not is_limited
    folders = pipelines(heldout[:1500], work, ["int8", *["bfloat16"] * bfloat16])
    loaded = {name: spacy.load(folder) for name, folder in folders.items()}
    others = {
        name: partial(in_torch, CrossEncoder(CROSS_ENCODER, model_kwargs={"dtype": name}))
        for name in ("float32", *["bfloat16"] * bfloat16)
    }
    runners: dict[str, Runner] = {DEFAULT: others["float32"]}
    runners |= at_best_batch(others | (elsewhere(peers, known[:300], work) if peers else {}), pairs)
    runners |= {name: partial(ours, nlp) for name, nlp in loaded.items()}
    for run in runners.values():
        run(pairs[:32])
    kernels = matrix_kernels()
    times = interleaved({k: partial(run, pairs) for k, run in runners.items()} | kernels, rounds)
    matrix_speed = 100 * 2 * 1024 * 768 * 3072 / min(times.pop(name) for name in kernels)

    lean = loaded[lean_name := f"ours, float32, {BUDGET}"]
    calls = {
        "peer": lambda: [runners[DEFAULT]([pair]) for pair in pairs[:48]],
        "ours": lambda: [lean(api.make_pair(lean, *pair)) for pair in pairs[:48]],
    }
    one = interleaved(calls, rounds)
    limit = multiplications(lean, pairs) / matrix_speed / times[lean_name]
    print(f"{processor()}; {rows} pairs; median of {rounds} rounds")
    print(f"{lean_name}: {limit:.0%} of the matrix speed, {matrix_speed / 1e9:.0f} GFLOP/s")
    print(f"One call, over CrossEncoder.predict's time: {one['ours'] / one['peer']:.2f}")

    exact = runners[lean_name](test[:compared])
    table = (
        [
            *(name, f"{rows / seconds:.0f}", f"{times[DEFAULT] / seconds:.2f}"),
            "" if "float32" in name or name == DEFAULT else unchanged(run(test[:compared]), exact),
        ]
        for (name, seconds), run in zip(times.items(), runners.values(), strict=True)
    )
    show(["Contender", "Pairs a second", "Times the default", "Labels unchanged"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compared", type=int, default=3000, help="Pairs to compare labels on.")
    parser.add_argument("--int8", action="store_true", help="Only int8, beside OpenVINO's.")
    arguments = vars(parser.parse_args())
    if arguments["int8"] and not arguments["peers"]:
        parser.error("--int8 compares with OpenVINO, so it needs --peers.")
    (int8_alone if arguments.pop("int8") else main)(**arguments)
