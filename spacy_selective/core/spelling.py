"""Spell the flags in a message as Python keywords, unless the command line is running.

Messages are written with flags: "pass --text-a body" reads `pass text_a="body"` in Python.
"""

import importlib
import json
import re
import shlex
from collections.abc import Iterable
from contextvars import ContextVar

from .options import KEYWORDS, Option

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)
verbatim: ContextVar[tuple[str, ...]] = ContextVar("verbatim", default=())
"""The user's latest texts and file names that hold something like a flag."""

_MOST_VERBATIM = 200
_FLAG = r"--[a-z]+(?:-[a-z]+)*"
_QUOTED = r"""(?<!\w)(?:"[^"]*"|'.*?'(?!\w))+"""
_SHELL_COMMAND = r"`(?!--)[^`]*`"
_WORD_END = r"(?=[.,:;)`]*(?:\s|$))"
_VALUE = re.compile(rf"[ =](?!--)({_QUOTED}|[^\s`'\"]+?){_WORD_END}")
_AFTER_A_VALUE = re.compile(r"$|[.,:;)`]| (?:--|\(|(?:is|has|needs|to say) )")
_PROSE = re.compile("and|or|nor|with|without|which|that|too|again|instead|is|has|does|needs")
"""Words that follow a flag in a sentence, and are not its value."""


def keep_verbatim(text: str) -> str:
    """Note that `text` is the user's, so that no message respells it, and return it."""
    if re.search(_FLAG, text) and text not in verbatim.get():
        verbatim.set((*verbatim.get()[-_MOST_VERBATIM:], text))
    return text


def spelled(message: str, kept: Iterable[str]) -> str:
    """Return `message` with keywords for flags, or as it is on the command line.

    The texts `kept`, anything in quotes, and shell commands in backticks stay as they are.
    """
    if on_command_line.get() or "--" not in message:
        return message
    # This fills KEYWORDS. A program that only loads a pipeline has not imported it.
    importlib.import_module("spacy_selective.commands.options")
    skipped = [*map(re.escape, sorted(kept, key=len, reverse=True)), _QUOTED, _SHELL_COMMAND]
    flag = rf"(?<![^\s(])(?P<tick>`?)(?P<flag>{_FLAG})(?:(?==)|{_WORD_END})"
    pattern, pieces, position = re.compile("|".join([*skipped, flag])), [], 0
    while found := pattern.search(message, position):
        text, end = found[0], found.end()
        if found["flag"] in KEYWORDS:
            text, end = _keyword(found["flag"], message, end)
            end += bool(found["tick"]) and message.startswith("`", end)
            text += "," * ("=" in text and message.startswith(" --", end))
        pieces += [message[position : found.start()], text]
        position = end
    return "".join([*pieces, message[position:]])


def _keyword(flag: str, message: str, end: int) -> tuple[str, int]:
    """Return the Python for a flag that ends at `end`, and the position after its values."""
    option, values, start = KEYWORDS[flag], [], end
    if option.scalar is bool:
        return f"{option.name}={flag == option.flag}", end
    while (found := _VALUE.match(message, start)) and _is_value(option, found):
        values.append(found[1])
        end = found.end()
        if not (option.repeatable and message.startswith(f" {flag} ", end)):
            break
        start = end + len(f" {flag}")
    if values:
        return f"{option.name}={_literal(option, values)}", end
    # Without backticks, `to` or `label` would read as a word of the sentence.
    return option.name if "_" in option.name else f"`{option.name}`", end


def _is_value(option: Option, found: re.Match[str]) -> bool:
    """Return True if the word after a flag is its value, and False if the sentence goes on."""
    word = found[1]
    if "=" in option.metavar:
        return "=" in word
    if word == option.metavar or f"`{word}`" in option.help:
        return True
    if option.scalar is not str:
        return bool(re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", word))
    ends_clause = bool(_AFTER_A_VALUE.match(found.string, found.end()))
    return word[0] in "'\"" or (ends_clause and not _PROSE.fullmatch(word))


def _literal(option: Option, words: list[str]) -> str:
    """Return the Python literal for a flag's values, which are given as the shell takes them."""
    if option.scalar is not str or (words == [option.metavar] and "=" not in option.metavar):
        return words[0]
    try:
        values = shlex.split(" ".join(words))
    except ValueError:  # A user's value that was not quoted for the shell.
        values = words
    if "=" in option.metavar:
        return json.dumps(dict(value.partition("=")[::2] for value in values), ensure_ascii=False)
    return json.dumps(values if option.repeatable else values[0], ensure_ascii=False)
