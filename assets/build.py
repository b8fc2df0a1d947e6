"""Write the sample files in this folder from questions.txt and sentences.txt. It is seeded."""

import csv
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
TEST_SENTENCES = 100

TEST_TICKET_GROUPS = 110
# The headings of questions.txt that each team answers for.
TEAMS = {
    "money": "Billing|Subscriptions|Bank|Loans|Investing|Crypto|Payroll|Tax",
    "delivery": "Shipping|Shop orders|Deliveries|Food delivery|Post office",
    "devices": "Phones|Computers|Audio|Appliances|Smart home|Televisions|Assorted devices",
    "software": "Desktop|Cloud|Workplace|Developers|Security|Data|Office software|Operating",
    "utilities": "Mobile network|Broadband|Energy|Water|Telecom",
}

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


def ticket_groups() -> list[list[dict[str, str]]]:
    """The texts of each line that stands under a team's heading."""
    groups, team = [], None
    for number, line in enumerate((HERE / "questions.txt").read_text("utf-8").splitlines()):
        if line[:1] in ("#", "="):
            team = next((k for k, starts in TEAMS.items() if re.match(starts, line[2:])), None)
        elif line and team:
            fields = {"label": team, "selective_group": f"line-{number + 1}"}
            groups.append([{"text": text, **fields} for text in re.split(r" [|~] ", line)])
    return groups


def tagged(groups: list[list[dict[str, str]]]) -> Iterator[dict[str, str]]:
    """Two groups at a time give messages with one question or two, and so one tag or two."""
    for first, second in zip(groups[::2], groups[1::2], strict=False):
        parts = [[first[0]], [second[0]], *zip(first[1:], second[1:], strict=False)]
        for part in parts:
            yield {
                "text": " ".join(row["text"] for row in part),
                "tags": ";".join(sorted({row["label"] for row in part})),
                "selective_group": first[0]["selective_group"],
            }


def write_table(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def filled(template: str, rng: random.Random) -> dict[str, Any]:
    text, spans, done = "", [], 0
    names = {label: rng.sample(some, len(some)) for label, some in NAMES.items()}
    for slot in re.finditer(r"\{(\w+)\}|\[(.+?)\]\((\w+)\)", template):
        label = slot[1] or slot[3]
        name = slot[2] or names[label].pop()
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
    unseen = sorted(text for group in support[:TEST_GROUPS] for texts in group for text in texts)
    write_table(folder / "inbox.csv", [{"text": text} for text in unseen])
    rng = random.Random(0)
    sentences = [filled(template, rng) for template in lines_of("sentences.txt")]
    rng.shuffle(sentences)
    write(folder / "entities_dev.jsonl", sentences[TEST_SENTENCES:])
    write(folder / "entities_test.jsonl", sentences[:TEST_SENTENCES])
    tickets = ticket_groups()
    random.Random(0).shuffle(tickets)
    for end, part in (("", tickets[TEST_TICKET_GROUPS:]), ("_test", tickets[:TEST_TICKET_GROUPS])):
        write_table(folder / f"tickets{end}.csv", [row for group in part for row in group])
        write_table(folder / f"tags{end}.csv", list(tagged(part)))
    trips = [
        [{"text": text, "label": "travel"} for texts in group for text in texts]
        for group in domains["travel"]
    ]
    for week in (1, 2):
        groups = [*tickets[:TEST_TICKET_GROUPS], *trips][week - 1 :: 2]
        rows = [{"text": row["text"], "team": row["label"]} for group in groups for row in group]
        write_table(folder / f"week{week}.csv", random.Random(week).sample(rows, len(rows)))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE)
