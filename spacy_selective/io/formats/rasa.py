"""Rasa's NLU training data in YAML: a row for each example of an intent."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from ...core.errors import SelectiveError, clipped, warn
from .files import BadRow, File, Row

_NLU = re.compile(
    r"^nlu:(?:[ \t]*(?:#.*)?\n)++[ \t]*-\s+(?:intent|synonym|regex|lookup|examples):", re.MULTILINE
)
_ENTITY = re.compile(
    r"\[(?P<words>[^\][]+)\]"
    r"(?:\((?P<name>[^:)]+)(?::[^)]+)?\)|(?P<json>\{[^}]+\}|\[\s*\{[^\]]*\]))"
)
"""`[LA](city)`, `[LA](city:Los Angeles)`, `[LA]{"entity": "city"}`, or a list of such objects."""


def looks_like_rasa(file: File) -> bool:
    """Return True if `file` is named as YAML, or opens with Rasa's `nlu` section."""
    return file.suffix in (".yml", ".yaml") or bool(_NLU.search(file.opening))


def read_rasa(file: File) -> Iterator[Row | BadRow]:
    """Yield a row with `text`, `intent` and `entities` for each example in `file`.

    Synonyms, regexes and lookup tables are no examples, and are passed over. Raises SelectiveError
    if the file is not valid YAML, or has no `nlu` section.
    """
    sections = [part["nlu"] for part in map(_mapping, _documents(file)) if "nlu" in part]
    if not sections:
        raise SelectiveError(
            f"{file.name} is YAML without an `nlu` section. Of YAML, only Rasa's NLU training data "
            "is read, which is usually data/nlu.yml. Save other rows as CSV or JSON Lines."
        )
    for block in (_mapping(node) for section in sections for node in _items(section)):
        if "intent" in block:
            intent = _string(block["intent"])
            for line, example, metadata in _examples(block.get("examples"), file):
                yield _row(line, example, intent, _metadata(block) | metadata)


def _documents(file: File) -> list[yaml.Node]:
    """Parse the file into nodes, which know their line and leave an intent named `no` a string."""
    text = file.whole().decode(file.encoding, "surrogateescape")
    try:
        return list(yaml.compose_all(text, yaml.BaseLoader))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = "it has a control character, or bytes in another encoding"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = clipped(str(error.problem), 100)
    except RecursionError:
        line, problem = 1, "it nests too deeply"
    raise SelectiveError(
        f"{file.name}, line {line}: this is not valid YAML ({problem}). Indent with spaces, and "
        "write `examples: |` above a list of examples."
    )


def _mapping(node: yaml.Node | None) -> dict[str, yaml.Node]:
    is_mapping = isinstance(node, yaml.MappingNode)
    return {_string(key): value for key, value in node.value} if node and is_mapping else {}


def _items(node: yaml.Node | None) -> list[yaml.Node]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _string(node: yaml.Node | None) -> str:
    return str(node.value).strip() if isinstance(node, yaml.ScalarNode) else ""


def _metadata(block: dict[str, yaml.Node]) -> dict[str, str]:
    entries = _mapping(block.get("metadata"))
    return {name: value for name, node in entries.items() if (value := _string(node))}


def _examples(node: yaml.Node | None, file: File) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Yield the line, the marked text and the metadata of each example under `examples`."""
    for item in _items(node):
        entry = _mapping(item)
        yield item.start_mark.line + 1, _string(entry.get("text", item)), _metadata(entry)
    if not isinstance(node, yaml.ScalarNode):
        return
    is_block, strays = node.style == "|", []
    for offset, text in enumerate(map(str.strip, node.value.split("\n")), start=1):
        line = node.start_mark.line + 1 + offset * is_block
        if text.startswith("-"):
            yield line, text[1:].strip(), {}
        elif text and not text.startswith("#"):
            strays.append(line)
    if strays:
        warn(
            f"{file.name}, line {strays[0]}: {len(strays)} lines of this intent do not start with "
            "`-`, so they are skipped, as Rasa skips them. If they are examples, add the `-`."
        )


def _row(line: int, marked: str, intent: str, metadata: dict[str, str]) -> Row | BadRow:
    if not marked:
        return BadRow(line, marked, "Its example has no text. Put one with a colon in quotes.")
    text, done, entities = "", 0, list[dict[str, Any]]()
    for mark in _ENTITY.finditer(marked):
        if not (names := _entity_names(mark)):
            problem = 'Its entity is not written like [Oslo](city) or [Oslo]{"entity": "city"}.'
            return BadRow(line, marked, problem)
        text += marked[done : mark.start()]
        start, text, done = len(text), text + mark["words"], mark.end()
        entities += [{"start": start, "end": len(text), "label": name} for name in names]
    fields = {"text": text + marked[done:], "intent": intent, "entities": entities}
    return Row(line, fields | ({"metadata": metadata} if metadata else {}))


def _entity_names(mark: re.Match[str]) -> list[str]:
    """Return the entity types of one mark, without roles and groups, or none if it is malformed."""
    if mark["name"]:
        return [mark["name"].strip()]
    try:
        given = json.loads(mark["json"])
        names = [entity["entity"] for entity in (given if isinstance(given, list) else [given])]
    except (ValueError, TypeError, KeyError, RecursionError):
        return []
    return list(dict.fromkeys(names)) if all(isinstance(name, str) for name in names) else []
