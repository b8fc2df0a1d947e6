"""Write the sample files in this folder from questions.txt and sentences.txt. It is seeded."""

import json
import random
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import combinations, product
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
Group = list[list[str]]
"""A few meanings, each said in one or more ways. No other group has its texts or meanings."""
TEST_GROUPS = 130
ENTITY_SKIP = 4086
"""Random words that the entity files skip. Another number gives them other names."""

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


def read_groups() -> dict[str, list[Group]]:
    domains: dict[str, list[Group]] = {}
    seen: dict[str, Group] = {}
    for line in filter(None, lines_of("questions.txt")):
        if line.startswith("= "):
            groups = domains[line[2:]] = []
            continue
        groups.append([meaning.split(" | ") for meaning in line.split(" ~ ")])
        for text in re.split(r" [|~] ", line):
            words = " ".join(re.findall(r"\w+", text.casefold()))
            if seen.setdefault(words, groups[-1]) is not groups[-1]:
                raise ValueError(f"questions.txt has this text in two groups: {text!r}")
    return domains


def pairs_of(name: str, groups: list[Group], rng: random.Random) -> Iterator[dict[str, str]]:
    """A group gives up to two duplicates and two or three other pairs, all in random order."""
    for number, group in enumerate(groups):
        same = [pair for meaning in group for pair in combinations(meaning, 2)]
        other = [pair for a, b in combinations(group, 2) for pair in product(a, b)]
        pairs = [(pair, "duplicate") for pair in rng.sample(same, min(len(same), 2))]
        pairs += [(pair, "not_duplicate") for pair in rng.sample(other, rng.choice((2, 2, 2, 3)))]
        for pair, label in rng.sample(pairs, len(pairs)):
            a, b = rng.sample(pair, 2)
            yield {"text_a": a, "text_b": b, "label": label, "selective_group": f"{name}-{number}"}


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
    domains = read_groups()
    support = rng.sample(domains["support"], len(domains["support"]))
    for name, groups in (
        ("train", support[TEST_GROUPS:]),
        ("test", support[:TEST_GROUPS]),
        ("travel", domains["travel"]),
    ):
        write(folder / f"{name}.jsonl", pairs_of(name, groups, rng))
    rng = random.Random(0)
    rng.getrandbits(32 * ENTITY_SKIP)
    templates = lines_of("sentences.txt")
    for name, own in (("dev", templates[:26]), ("test", templates[26:])):
        write(folder / f"entities_{name}.jsonl", (filled(t, rng) for t in own for _ in range(8)))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE)
