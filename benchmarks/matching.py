"""`match` on the 20,000 QQP questions as one list, and on a million texts.

    python benchmarks/matching.py DATA WORK [candidates] [merges] [scale]

The labelled pairs are split in three: to train on, to calibrate and tune on, and to test on.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from common import processor, public_rows, show
from scipy import sparse
from sentence_transformers import SentenceTransformer, util

import spacy_selective as api
from spacy_selective.calibration.geometry import unit
from spacy_selective.core.formatting import percent
from spacy_selective.core.limits import DEFAULT_CANDIDATES
from spacy_selective.matching import index
from spacy_selective.matching.candidates import embedded_pairs
from spacy_selective.matching.clusters import clusters
from spacy_selective.matching.vectors import VectorFile
from spacy_selective.measures.intervals import binomial_interval
from spacy_selective.model.inference import Backend
from spacy_selective.model.similarity import DEFAULT_STS_MODEL, Similarity

TRAINING, HELD_OUT, TEST = slice(5500), slice(5500, 7000), slice(7000, None)


class Questions:
    def __init__(self, data: Path) -> None:
        self.rows = public_rows("QQP", data)[:10_000]
        self.texts = [row[side].strip() for row in self.rows for side in ("text_a", "text_b")]
        self.numbers = {text: at for at, text in enumerate(dict.fromkeys(self.texts))}
        self.pairs = np.array([self.numbers[text] for text in self.texts]).reshape(-1, 2)
        self.gold = np.array([row["label"] in ("duplicate", "1") for row in self.rows])

    def joined(self, links: Any) -> np.ndarray:
        """Each text's cluster, if every link merges."""
        size, ends = len(self.numbers), np.array(links, dtype=int).reshape(-1, 2).T
        graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (size, size))
        return sparse.csgraph.connected_components(graph)[1]

    def figures(self, groups: np.ndarray, part: slice) -> tuple[int, int, int]:
        """Of the labelled pairs: merged rightly, merged, and to be merged."""
        merged = np.equal(*groups[self.pairs[part]].T)
        return int((merged & self.gold[part]).sum()), int(merged.sum()), int(self.gold[part].sum())


def with_interval(count: int, total: int) -> str:
    low, high = binomial_interval(count, total)
    return f"{percent(count / total)} [{100 * low:.1f}, {100 * high:.1f}]"


def candidates(data: Path, work: Path) -> None:
    questions, vectors, rows = Questions(data), VectorFile(work / "qqp-vectors"), []
    if not len(vectors):
        encoder = Similarity.from_name(DEFAULT_STS_MODEL)
        vectors.write(0, encoder.embed(list(questions.numbers), Backend()))
    wanted = np.sort(questions.pairs[questions.gold], axis=1).tolist()
    for count, most in ((1, 10**6), (3, 10**6), (5, 10**6), (10, 10**6), (10, 0)):
        index.MOST_EXACT = most
        found = {*map(tuple, embedded_pairs(vectors, len(vectors), None, count).tolist())}
        held = with_interval(sum(a == b or (a, b) in found for a, b in wanted), len(wanted))
        rows.append([count, "exact" if most else "graph", f"{len(found):,}", held])
    show(["K", "Search", "Pairs to judge", "Labelled duplicates among them"], rows)


def merges(data: Path, work: Path) -> None:
    questions, model, pipeline = Questions(data), work / "qqp-model", work / "qqp-pipeline"
    heldout, listed = questions.rows[HELD_OUT], [{"text": text} for text in questions.texts]
    label = questions.rows[questions.gold.argmax()]["label"]
    if not model.exists():
        api.train(questions.rows[TRAINING], model, heldout=heldout)
    if not pipeline.exists():
        api.calibrate(model, heldout, pipeline, symmetric=True, precision="int8")
    pairs = [(row["text_a"], row["text_b"]) for row in questions.rows[TEST][:500]]
    for nlp in map(spacy.load, (model, pipeline)):
        both = (api.score(nlp, [pair[::step] for pair in pairs]) for step in (1, -1))
        changed = sum(a["predicted"] != b["predicted"] for a, b in zip(*both, strict=True))
        print(f"{nlp.path.name}: swapping changes {changed} of {len(pairs)} labels.")
    runs = {"match --min-similarity 0": 0.0, "match": None}
    outputs = {name: work / f"qqp-pairs-{floor}.jsonl" for name, floor in runs.items()}
    for name, output in outputs.items():
        if not output.exists():
            start = time.perf_counter()
            print(api.match(pipeline, listed, output, as_label=label, min_similarity=runs[name]))
            output.with_suffix(".time").write_text(f"{time.perf_counter() - start:.0f}")
        print(f"{name}: {output.with_suffix('.time').read_text()} s on {processor()}")
    every, rows = ([*map(json.loads, x.open(encoding="utf-8"))] for x in outputs.values())

    def ends(pair_rows: list[dict[str, Any]]) -> list[list[int]]:
        return [
            [questions.numbers[row["text_a"]], questions.numbers[row["text_b"]]]
            for row in pair_rows
        ]

    accepted = [row for row in rows if row["predicted"] == label and not row["abstain"]]
    whole, ours = (
        questions.joined(ends([row for row in some if row["cluster"] is not None]))
        for some in (every, rows)
    )
    found = dict(zip(runs, (whole, ours), strict=True))
    found["its accepted pairs, all chained"] = questions.joined(ends(accepted))
    encoder = SentenceTransformer(DEFAULT_STS_MODEL, device="cpu")
    mined = np.array(util.paraphrase_mining(encoder, list(questions.numbers), top_k=10))
    cuts = {
        cut / 100: questions.joined(mined[mined[:, 0] >= cut / 100, 1:]) for cut in range(70, 100)
    }
    tuned = {cut: questions.figures(groups, HELD_OUT) for cut, groups in cuts.items()}
    right, merged, _ = questions.figures(ours, HELD_OUT)
    for aim, cut in (
        ("best F1", max(tuned, key=lambda cut: tuned[cut][0] / sum(tuned[cut][1:]))),
        (
            "our precision",
            min(tuned, key=lambda cut: abs(np.divide(*tuned[cut][:2]) - right / merged)),
        ),
    ):
        found[f"paraphrase_mining, for {aim} ({cut})"] = cuts[cut]
    table = []
    for name, groups in found.items():
        right, merged, wanted = questions.figures(groups, TEST)
        shares = with_interval(right, merged), with_interval(right, wanted)
        table.append(
            [name, *shares, percent(2 * right / (merged + wanted)), np.bincount(groups).max()]
        )
    show(["Merges", "Precision", "Recall", "F1", "Largest cluster"], table)


def _one_size(size: int, work: Path) -> None:
    """Made-up embeddings as wide as the default encoder's: groups of five within 1,000 subjects."""
    rng, vectors = np.random.default_rng(0), VectorFile(work / f"vectors-{size}")
    subjects = rng.normal(size=(1000, 384))
    for start in range(0, size, 5000):
        groups = subjects[rng.integers(1000, size=1000)] + rng.normal(size=(1000, 384))
        vectors.write(start, unit(groups.repeat(5, axis=0) + 0.5 * rng.normal(size=(5000, 384))))
    start = time.perf_counter()
    pairs = embedded_pairs(vectors, size, None, DEFAULT_CANDIDATES)
    searched, is_same = time.perf_counter(), np.equal(*(pairs // 5).T)
    is_accepted = is_same != (rng.random(len(pairs)) < 0.05)  # A judge that errs once in 20.
    found = clusters(size, pairs[is_accepted], rng.random(is_accepted.sum()), pairs[~is_accepted])
    times = [f"{seconds:.0f} s" for seconds in (searched - start, time.perf_counter() - searched)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    figures = percent(is_same.sum() / (2 * size)), np.bincount(found).max(), f"{peak:.1f} GB"
    print("| " + " | ".join(map(str, [f"{size:,}", *times, *figures])) + " |")
    (work / f"vectors-{size}").unlink()


def scale(_data: Path, work: Path) -> None:
    print("| Texts | Retrieval | Clustering | True pairs found | Largest cluster | Peak memory |")
    for size in (100_000, 1_000_000):
        subprocess.run([sys.executable, __file__, str(size), str(work), "size"], check=True)


if __name__ == "__main__":
    parts = {"candidates": candidates, "merges": merges, "scale": scale}
    (folder := Path(sys.argv[2])).mkdir(parents=True, exist_ok=True)
    if sys.argv[3:] == ["size"]:
        sys.exit(_one_size(int(sys.argv[1]), folder))
    for part in sys.argv[3:] or parts:
        parts[part](Path(sys.argv[1]), folder)
