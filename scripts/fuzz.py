"""Fuzz the readers or the selector loader with atheris. Only a SelectiveError may come out.

python scripts/fuzz.py readers|exports|selector [libFuzzer's options]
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
    from spacy_selective.datasets.annotations import read_annotations
    from spacy_selective.datasets.audits import as_sample
    from spacy_selective.datasets.examples import read_labelled
    from spacy_selective.datasets.span_examples import read_gold_spans
    from spacy_selective.datasets.tag_examples import read_tags
    from spacy_selective.io.options import ReadOptions
    from spacy_selective.io.output.writing import json_line
    from spacy_selective.io.rows import Reader
    from spacy_selective.judge import opening  # noqa: F401  (It registers every stored kind.)

TESTS = Path(__file__).parent.parent / "tests"
FIXTURES, CASES = TESTS / "formats", TESTS / "io/cases"
SUFFIXES = ["", *sorted({path.suffix for path in CASES.iterdir()})]
SEEDS = [
    b'text_a,text_b,label\n"a, ""b""",c,1\n',
    b"sep=;\nTitle\n\ntext;label\na;x\n",
    b'sentence1\tsentence2\tgold_label\n"a\tb\t-\n',
    b'{"text": "ab cd", "label": 1.0, "spans": [{"start": 0, "end": 2, "label": "X"}]}\n',
    b'[\n{"text": "a", "label": "x"},\n{"text": 1e5, "label": true}]',
    b"# newdoc\n# text = a b\n1\ta\tB-X\n2\tb\tI-X\n\nc O\n",
    b"text,tags,selective_sample,selective_task\na,x;y,audit,1\n[[b|X]],,uncertain,\n",
    b"text,x,y\na,0,1\nb,1,?\n",
    *(
        b"\n".join(path.read_bytes().splitlines()[:3])
        for path in sorted(FIXTURES.glob("v*/*.jsonl"))
    ),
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


def read_all_ways(path: Path, flags: int) -> None:
    options = ReadOptions(no_header=bool(flags & 1), skip_bad_rows=bool(flags & 2))
    for read in (
        lambda reader: read_labelled(reader, path),
        lambda reader: read_gold_spans(reader, path, "ents"),
        lambda reader: read_tags(reader, path, None, None),
    ):
        with contextlib.suppress(SelectiveError):
            for example in as_sample(read(Reader(options, FOLDER / "out"))).examples:
                json.loads(json_line(example.fields))
    with contextlib.suppress(SelectiveError):
        read_annotations(path)


def readers(data: bytes) -> None:
    """The first byte picks the options and the file's ending."""
    flags = data[0] if data else 0
    path = FOLDER / f"input{SUFFIXES[(flags >> 2) % len(SUFFIXES)]}"
    path.write_bytes(data[1:])
    read_all_ways(path, flags)


def exports(data: bytes) -> None:
    """Edits a tool's records value by value, since changed bytes are seldom still JSON."""
    choose = atheris.FuzzedDataProvider(data)
    flags, records = choose.ConsumeIntInRange(0, 1) * 2, edited(choose, RECORDS)
    (FOLDER / "input.json").write_text(json.dumps(records), "utf-8")
    read_all_ways(FOLDER / "input.json", flags)


def records_in(path: Path) -> Any:
    with contextlib.suppress(ValueError):
        text = path.read_text("utf-8")
        lines = filter(None, text.splitlines())
        return json.loads(text) if path.suffix == ".json" else [*map(json.loads, lines)]


def edited(choose: Any, originals: list[Any]) -> Any:
    state = copy.deepcopy(choose.PickValueInList(originals))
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
    return state


def selector(data: bytes) -> None:
    """Edits a real selector and renews its checksum, so that the checks behind it are reached."""
    write_bundle(FOLDER / "selector.json", edited(atheris.FuzzedDataProvider(data), STATES))
    with contextlib.suppress(SelectiveError):
        loaded = Selector.load(FOLDER / "selector.json")
        loaded.answered(loaded.sample.estimates)
        loaded.relabelled(loaded.header.labels).save(FOLDER / "again.json")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    STATES = [read_bundle(path, dict) for path in sorted(FIXTURES.rglob("selector.json"))]
    found = (path for path in sorted(CASES.glob("*.json*")) if path.name != "expected.json")
    RECORDS = [*filter(None, map(records_in, found))]
    with tempfile.TemporaryDirectory() as temporary:
        FOLDER = Path(temporary)
        (FOLDER / "corpus").mkdir()
        for at, seed in enumerate(SEEDS):
            for flags in (0, 3):
                (FOLDER / f"corpus/{at}-{flags}").write_bytes(bytes([flags]) + seed)
        for path in CASES.iterdir():
            if path.is_file() and path.name != "expected.json":
                flags = SUFFIXES.index(path.suffix) << 2
                (FOLDER / "corpus" / path.name).write_bytes(bytes([flags]) + path.read_bytes())
        target = {"readers": readers, "exports": exports, "selector": selector}[sys.argv[1]]
        atheris.Setup([sys.argv[0], str(FOLDER / "corpus"), "-timeout=10", *sys.argv[2:]], target)
        atheris.Fuzz()
