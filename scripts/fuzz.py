"""Fuzz the readers or the selector loader with atheris. Only a SelectiveError may come out.

python scripts/fuzz.py readers|selector [libFuzzer's options]
"""

import contextlib
import copy
import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import atheris
import numpy as np
import spacy  # noqa: F401  (Imported first, so that only our own code is instrumented.)

with atheris.instrument_imports(include=["spacy_selective"]):
    from spacy_selective.calibration.selector import Selector
    from spacy_selective.core.bundle import read_bundle, write_bundle
    from spacy_selective.core.errors import SelectiveError
    from spacy_selective.data import examples
    from spacy_selective.data.annotations import read_annotations
    from spacy_selective.data.options import ReadOptions
    from spacy_selective.data.rows import Reader
    from spacy_selective.pipeline import judge  # noqa: F401  (It registers every stored kind.)
from spacy_selective.data.writing import json_line

FIXTURES = Path(__file__).parent.parent / "tests/formats/v1"
SEEDS = [
    b'text_a,text_b,label\n"a, ""b""",c,1\n',
    b"sep=;\nTitle\n\ntext;label\na;x\n",
    b'sentence1\tsentence2\tgold_label\n"a\tb\t-\n',
    b'{"text": "ab cd", "label": 1.0, "spans": [{"start": 0, "end": 2, "label": "X"}]}\n',
    b'[\n{"text": "a", "label": "x"},\n{"text": 1e5, "label": true}]',
    b"# newdoc\n# text = a b\n1\ta\tB-X\n2\tb\tI-X\n\nc O\n",
    b"\n".join((FIXTURES / "annotations.jsonl").read_bytes().splitlines()[:3]),
]
ODD: list[Any] = [
    None,
    True,
    -1,
    0,
    2,
    10**12,
    0.5,
    -1e308,
    "",
    "x",
    "blend",
    [],
    [[]],
    {},
    {"kind": "sigmoid"},
]


def readers(data: bytes) -> None:
    flags, path = data[0] if data else 0, FOLDER / "input"
    path.write_bytes(data[1:])
    options = ReadOptions(no_header=bool(flags & 1), skip_bad_rows=bool(flags & 2))
    reader = Reader(options, FOLDER / "out")
    with contextlib.suppress(SelectiveError):
        if flags & 4:
            read = examples.read_gold_spans(reader, path, "ents")
        else:
            read = examples.read_labelled(reader, path)
        for example in read.examples:
            json.loads(json_line(example.fields))
    with contextlib.suppress(SelectiveError):
        read_annotations(path)


def selector(data: bytes) -> None:
    """Edits a real selector and renews its checksum, so that the checks behind it are reached."""
    choose = atheris.FuzzedDataProvider(data)
    state = copy.deepcopy(choose.PickValueInList(STATES))
    for _ in range(choose.ConsumeIntInRange(1, 3)):
        parent, key = None, None
        node = state
        while (
            isinstance(node, dict | list)
            and node
            and (parent is None or choose.ConsumeIntInRange(0, 5))
        ):
            parent = node
            key = choose.PickValueInList(
                list(node) if isinstance(node, dict) else list(range(len(node)))
            )
            node = parent[key]
        if isinstance(node, np.ndarray) and node.size and choose.ConsumeBool():
            changed = node.copy()
            changed.flat[choose.ConsumeIntInRange(0, node.size - 1)] = np.array(
                choose.ConsumeInt(2)
            ).astype(node.dtype)
            parent[key] = choose.PickValueInList(
                [changed, node[1:], node.T, node.astype("f"), node.ravel()]
            )
        else:
            parent[key] = copy.deepcopy(choose.PickValueInList(ODD))
    write_bundle(FOLDER / "selector.json", state)
    with contextlib.suppress(SelectiveError):
        loaded = Selector.load(FOLDER / "selector.json")
        loaded.answered(loaded.scores)
        loaded.relabelled(loaded.header.labels).save(FOLDER / "again.json")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    STATES = [read_bundle(path, dict) for path in sorted(FIXTURES.rglob("selector.json"))]
    with tempfile.TemporaryDirectory() as temporary:
        FOLDER = Path(temporary)
        (FOLDER / "corpus").mkdir()
        for at, seed in enumerate(SEEDS):
            for flags in (0, 3, 6):
                (FOLDER / f"corpus/{at}-{flags}").write_bytes(bytes([flags]) + seed)
        target = {"readers": readers, "selector": selector}[sys.argv[1]]
        atheris.Setup([sys.argv[0], str(FOLDER / "corpus"), "-timeout=10", *sys.argv[2:]], target)
        atheris.Fuzz()
