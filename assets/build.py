"""Write the sample files in this folder from questions.txt and sentences.txt. It is seeded."""

import json
import random
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import combinations, permutations, product
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
Block = list[list[str]]
"""Meanings that are easily confused, each said in several ways."""

# The people and firms are invented.
NAMES = {
    "PERSON": [
        "Ines Varga",
        "Tomas",
        "Priya Oduya",
        "Lena Brandt",
        "Omar Keel",
        "Yuki",
        "Ana de Lor",
    ],
    "ORG": ["Norvik Ltd", "Blue Heron GmbH", "KVRT", "Tessel Inc", "Marrow Foods", "QLM", "Ostara"],
    "LOC": ["Lisbon", "Oslo", "Nairobi", "Osaka", "Quito", "Leeds", "Cape Town", "Riga", "UAE"],
}


def lines_of(name: str) -> list[str]:
    return [line for line in (HERE / name).read_text("utf-8").splitlines() if line[:1] != "#"]


def read_blocks() -> dict[str, list[Block]]:
    splits: dict[str, list[Block]] = {}
    for paragraph in "\n".join(lines_of("questions.txt")).strip().split("\n\n"):
        if paragraph.startswith("= "):
            blocks = splits[paragraph[2:]] = []
        else:
            blocks.append([line.split(" | ") for line in paragraph.splitlines()])
    return splits


def pairs_of(blocks: list[Block], rng: random.Random, orders: Any) -> Iterator[dict[str, str]]:
    """Unrelated questions come from the neighbouring block, and the two blocks are one group."""
    for start in range(0, len(blocks), 2):
        group, pairs = blocks[start : start + 2], []
        for block in group:
            same = [pair for meaning in block for pair in orders(meaning, 2)]
            close = [pair for a, b in permutations(block, 2) for pair in product(a, b)]
            pairs += [(*pair, "duplicate") for pair in same]
            pairs += [(*pair, "not_duplicate") for pair in rng.sample(close, len(same) * 2 // 3)]
        if len(group) == 2:
            far = list(
                product(*([text for meaning in block for text in meaning] for block in group))
            )
            pairs += [(*pair, "not_duplicate") for pair in rng.sample(far, len(pairs) // 4)]
        for a, b, label in rng.sample(pairs, len(pairs)):
            yield {
                "text_a": a,
                "text_b": b,
                "label": label,
                "selective_group": f"topic-{start // 2}",
            }


def filled(template: str, rng: random.Random) -> dict[str, Any]:
    text, spans, done = "", [], 0
    for slot in re.finditer(r"\{(\w+)\}|\[(.+?)\]\((\w+)\)", template):
        label = slot[1] or slot[3]
        name = slot[2] or rng.choice(NAMES[label])
        text += template[done : slot.start()]
        spans.append({"start": len(text), "end": len(text) + len(name), "label": label})
        text, done = text + name, slot.end()
    return {"text": text + template[done:], "spans": spans}


def write(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    lines = dict.fromkeys(json.dumps(row) + "\n" for row in rows)
    path.write_text("".join(lines), "utf-8", newline="\n")


def main(folder: Path) -> None:
    rng = random.Random(0)
    for split, blocks in read_blocks().items():
        orders = permutations if split == "train" else combinations
        rows = list(pairs_of(blocks, rng, orders))
        if split != "train":
            rows = [{k: v for k, v in row.items() if k != "selective_group"} for row in rows]
        write(folder / f"{split}.jsonl", rows)
    templates = lines_of("sentences.txt")
    for name, own in (("dev", templates[:26]), ("test", templates[26:])):
        write(folder / f"entities_{name}.jsonl", (filled(t, rng) for t in own for _ in range(8)))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE)
