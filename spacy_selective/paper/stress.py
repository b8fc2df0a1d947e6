"""Find the files of the NLI Stress Test (Naik et al. 2018), or approximate it from MNLI."""

import os
import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from spacy.lang.en.stop_words import STOP_WORDS

from ..core.errors import warn

Pair = dict[str, str]

GROUPS = {
    "competence": ("antonym", "numerical reasoning"),
    "distraction": ("word overlap", "negation", "length mismatch"),
    "noise": ("spelling error",),
}
_WORD = re.compile(r"\b[a-z]{4,}\b")
_ENDING = re.compile(r"[\s.!?]*$")


def original_files(folder: Path) -> dict[str, list[Path]]:
    """Return the authors' files under `folder`, by the name of their test.

    Their archive has a folder for each test, such as `Length_Mismatch`.
    """
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*.jsonl")):
        test = path.parent.name.lower().replace("_", " ")
        if any(test in tests for tests in GROUPS.values()) and not path.name.startswith("."):
            files.setdefault(test, []).append(path)
    return files


def rebuild(rows: Sequence[Pair], folder: Path) -> dict[str, list[Pair]]:
    """Return stress tests made from the MNLI `rows`, by name.

    The numerical test is left out, as it does not come from MNLI. The antonym test is left out with
    a warning unless WordNet is installed or is in `folder`/wordnet.
    """
    rng = random.Random(0)
    tests = {
        "word overlap": [_ending_in(row, "text_b", "and true is true") for row in rows],
        "negation": [_ending_in(row, "text_b", "and false is not true") for row in rows],
        "length mismatch": [
            _ending_in(row, "text_a", " ".join(["and true is true"] * 5)) for row in rows
        ],
        "spelling error": [row | {"text_b": _misspelled(row["text_b"], rng)} for row in rows],
    }
    places = [folder / "wordnet", Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))]
    wordnet = next((place for place in places if (place / "data.adj").is_file()), None)
    if wordnet is None:
        warn(
            f"The antonym test is left out. Install wordnet-base, or put its files in {places[0]}."
        )
        return tests
    antonyms = read_antonyms(wordnet)
    opposed = (_opposed(text, antonyms, rng) for text in dict.fromkeys(r["text_b"] for r in rows))
    return {"antonym": [row for row in opposed if row], **tests}


def _ending_in(row: Pair, side: str, phrase: str) -> Pair:
    text = row[side].strip()
    stem = _ENDING.sub("", text)
    return row | {side: f"{stem} {phrase}{text[len(stem) :]}"}


def _misspelled(text: str, rng: random.Random) -> str:
    places = [
        position
        for word in _WORD.finditer(text)
        if word[0] not in STOP_WORDS
        for position in range(word.start(), word.end() - 1)
        if text[position] != text[position + 1]
    ]
    if not places:
        return text
    position = rng.choice(places)
    return text[:position] + text[position + 1] + text[position] + text[position + 2 :]


def _opposed(text: str, antonyms: Mapping[str, str], rng: random.Random) -> Pair | None:
    words = [w for w in _WORD.finditer(text) if w[0] in antonyms and w[0] not in STOP_WORDS]
    if not words:
        return None
    word = rng.choice(words)
    changed = text[: word.start()] + antonyms[word[0]] + text[word.end() :]
    return {"text_a": text, "text_b": changed, "label": "contradiction"}


def read_antonyms(wordnet: Path) -> dict[str, str]:
    """Return the antonym of each noun and adjective in its most frequent sense, if it has one.

    `wordnet` is the folder of WordNet's data and index files.
    """
    antonyms = {}
    for kind in ("noun", "adj"):
        synsets = {fields[0]: fields for fields in _entries(wordnet / f"data.{kind}")}
        for entry in _entries(wordnet / f"index.{kind}"):
            lemma, fields = entry[0], synsets[entry[-int(entry[2])]]
            pointers = fields[5 + 2 * int(fields[3], 16) :]
            for symbol, target, _, ends in zip(*[iter(pointers)] * 4, strict=False):
                if symbol == "!" and _lemma(fields, ends[:2]) == lemma and target in synsets:
                    antonyms[lemma] = _lemma(synsets[target], ends[2:]).replace("_", " ")
    return antonyms


def _entries(path: Path) -> list[list[str]]:
    lines = path.read_text("latin-1").splitlines()
    return [line.partition("|")[0].split() for line in lines if not line.startswith(" ")]


def _lemma(synset: Sequence[str], number: str) -> str:
    return synset[2 + 2 * int(number, 16)].partition("(")[0].lower()
