"""Pairs a second, from strings to `calibrated_conf`, against the bare model in its usual runners.

    python benchmarks/speed.py DATA WORK [--rows N] [--rounds N]

Run `classifiers.py nli` first: this fits on its annotations, with STS and all features.
"""

import argparse
import cProfile
import pstats
from collections.abc import Callable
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
from spacy_selective.data.annotations import read_annotations
from spacy_selective.model.hardware import has_native_bfloat16, has_onednn
from spacy_selective.model.packed import _Linear

NAME = "selective_classifier"
Pairs = list[tuple[str, str]]


def forget(nlp: spacy.Language) -> None:
    """So that no round profits from the one before."""
    for signal in nlp.get_pipe(NAME).judge.signals:
        signal.forget()


def ours(nlp: spacy.Language, pairs: Pairs) -> list[tuple[str, float]]:
    forget(nlp)
    docs = nlp.pipe(api.make_pair(nlp, a, b) for a, b in pairs)
    return [(doc._.predicted, doc._.calibrated_conf) for doc in docs]


def best_batch(model: CrossEncoder, pairs: Pairs) -> int:
    times = {n: seconds(partial(model.predict, pairs[:96], batch_size=n)) for n in (4, 8, 16, 32)}
    return min(times, key=times.__getitem__)


def peers(pairs: Pairs, bfloat16: bool) -> dict[str, Callable[[Pairs], object]]:
    plain, classify = (
        CrossEncoder(CROSS_ENCODER),
        transformers.pipeline("text-classification", CROSS_ENCODER),
    )
    runners = {
        "CrossEncoder, default": plain.predict,
        "transformers.pipeline": lambda rows: classify(
            [{"text": a, "text_pair": b} for a, b in rows]
        ),
    }
    models = {"float32": plain}
    if bfloat16:
        models["bfloat16"] = CrossEncoder(CROSS_ENCODER, model_kwargs={"dtype": torch.bfloat16})
    try:
        models["ONNX float32"] = CrossEncoder(CROSS_ENCODER, backend="onnx")
    except Exception as error:
        print(f"CrossEncoder's ONNX back end is left out: {str(error)[:120]}")
    for name, model in models.items():
        model.predict(pairs[:8])
        size = best_batch(model, pairs)
        runners[f"CrossEncoder, {name}, batch {size}"] = partial(model.predict, batch_size=size)
    return runners


def multiplications(nlp: spacy.Language, pairs: Pairs) -> int:
    """Floating-point operations in the linear layers and attention that we cannot avoid."""
    judge, total = nlp.get_pipe(NAME).judge, 0
    classifier = judge.source.classifier
    sts = next(signal.similarity for signal in judge.signals if signal.kind == "sts")
    texts = [[text] for text in {text.strip() for pair in pairs for text in pair}]
    for module, rows, first_only in (
        (classifier.module, classifier.encoder.encode(pairs), True),
        (sts._module, sts._encoder.encode(texts), False),
    ):
        width, config = module.config.hidden_size, module.config
        weights = 4 * width**2 + 2 * width * config.intermediate_size
        for n in (len(row.ids) for row in rows):
            layer = n * weights + 2 * n * n * width
            total += 2 * ((config.num_hidden_layers - first_only) * layer + first_only * weights)
    return total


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


def overhead(nlp: spacy.Language, pairs: Pairs) -> float:
    """The share of a stream's time outside the two transformers' engines. Profiling inflates it."""
    with cProfile.Profile() as profile:
        ours(nlp, pairs)
    stats: Any = pstats.Stats(profile)
    engines = [
        v[3] for k, v in stats.stats.items() if k[0].endswith("inference.py") and k[2] == "run"
    ]
    return float(1 - sum(engines) / stats.total_tt)


def main(data: Path, work: Path, rows: int, rounds: int) -> None:
    pairs = [(r["text_a"], r["text_b"]) for r in public_rows("MNLI mismatched", data)[:rows]]
    for method in ("stacked", "maxprob"):
        if not (work / method).exists():
            options = {"method": method, "unfamiliar": 0 if method == "maxprob" else None}
            api.fit(CROSS_ENCODER, work / "nli-heldout.jsonl", work / method, **options)
    bfloat16 = has_native_bfloat16(torch.device("cpu"))
    backends = [
        ("torch", "float32"),
        ("onnx", "float32"),
        ("onnx", "int8"),
        *[("torch", "bfloat16")] * bfloat16,
    ]
    pipelines = {
        f"ours, {runtime} {precision}": spacy.load(
            work / "stacked",
            config={"components": {NAME: {"runtime": runtime, "precision": precision}}},
        )
        for runtime, precision in backends
    }
    exact = pipelines["ours, torch float32"]
    pipelines["ours, torch float32, no STS (maxprob)"] = spacy.load(work / "maxprob")
    runners = peers(pairs, bfloat16) | {name: partial(ours, nlp) for name, nlp in pipelines.items()}
    for run in runners.values():
        run(pairs[:8])
    kernels = matrix_kernels()
    times = interleaved(
        {name: partial(run, pairs) for name, run in runners.items()} | kernels, rounds
    )
    matrix_speed = 100 * 2 * 1024 * 768 * 3072 / min(times.pop(name) for name in kernels)
    default = times["CrossEncoder, default"]
    print(f"{processor()}; {rows} pairs; median of {rounds} rounds")
    table = [[name, f"{rows / own:.0f}", f"{default / own:.2f}"] for name, own in times.items()]
    show(["Contender", "Pairs a second", "Times CrossEncoder's default"], table)

    single, predict = pairs[:48], runners["CrossEncoder, default"]
    calls = {
        "peer": lambda: [predict([pair]) for pair in single],
        "ours": lambda: [(forget(exact), exact(" ||| ".join(p))) for p in single],
    }
    one = interleaved(calls, rounds)
    limit = multiplications(exact, pairs) / matrix_speed / times["ours, torch float32"]
    print(f"Share of the limit, at {matrix_speed / 1e9:.0f} GFLOP/s: {limit:.0%}")
    print(f"One call, over CrossEncoder.predict's time: {one['ours'] / one['peer']:.2f}")
    print(f"Features, selector and Docs: {overhead(exact, pairs):.1%} of a stream's time")


def agreement(work: Path) -> None:
    """With the float32 labels that classifiers.py stored."""
    rows = read_annotations(work / "nli-heldout.jsonl")[1]
    for precision in ("int8", *["bfloat16"] * has_native_bfloat16(torch.device("cpu"))):
        settings = {"runtime": "auto", "precision": precision}
        nlp = spacy.load(work / "maxprob", config={"components": {NAME: settings}})
        records = nlp.get_pipe(NAME).score_pairs((row["text_a"], row["text_b"]) for row in rows)
        same = [own.predicted == row["predicted"] for own, row in zip(records, rows, strict=True)]
        print(f"{precision}: {np.mean(same):.1%} of {len(rows)} labels unchanged")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=240)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    main(**vars(arguments))
    agreement(arguments.work)
