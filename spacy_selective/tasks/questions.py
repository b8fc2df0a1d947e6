"""The questions that a reviewer can be asked, each as the annotation tools spell it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ..core.labels import NO_LABEL_FITS
from ..datasets.tag_examples import split_tags
from ..io.exports.gold_spans import GoldSpan, marked_up
from ..io.exports.typed import TYPED

TYPING_HINT = "If no label fits, type a new one"


class Control(NamedTuple):
    """A control in Label Studio's labelling interface."""

    tag: str
    item_tag: str
    """The tag of each of its options."""
    attributes: Mapping[str, str]


@dataclass(frozen=True)
class Question(ABC):
    """What a reviewer is asked of a row, with the answer that we propose."""

    options: Sequence[str]
    """The labels to choose from, the likeliest first."""

    control: ClassVar[Control]
    takes_typing: ClassVar[bool] = False
    """Whether the tools add a text field, for a label that is not among the options."""
    has_drop_down: ClassVar[bool] = False
    """Whether an answer is a single option, so that a spreadsheet can offer a list of them."""

    @property
    def hints(self) -> Mapping[str, str]:
        """Further columns to show. A question that has any shows its options in its own order."""
        return {}

    @abstractmethod
    def in_a_cell(self, text: str) -> str:
        """Return the proposed answer about `text` as a reviewer would write it in a table."""

    @abstractmethod
    def for_label_studio(self, text: str) -> list[dict[str, Any]]:
        """Return the `value` of each result in Label Studio's prediction for `text`."""

    @abstractmethod
    def for_prodigy(self, text: str, explanation: str) -> dict[str, Any]:
        """Return the fields of a Prodigy task that ask this question about `text`."""


@dataclass(frozen=True)
class _Choice(Question):
    chosen: Sequence[str] = ()

    takes_typing = True
    _choice_style: ClassVar[str] = "single"

    def for_label_studio(self, text: str) -> list[dict[str, Any]]:
        return [{"choices": list(self.chosen)}]

    def for_prodigy(self, text: str, explanation: str) -> dict[str, Any]:
        options = [
            {"id": option, "text": option}
            | ({"meta": explanation} if option in self.chosen else {})
            for option in self.options
        ]
        field = {"view_id": "text_input", "field_id": TYPED, "field_placeholder": TYPING_HINT}
        blocks = [{"view_id": "choice"}, field]
        config = {"view_id": "blocks", "blocks": blocks, "choice_style": self._choice_style}
        return {"options": options, "accept": list(self.chosen), "config": config}


@dataclass(frozen=True)
class OneLabel(_Choice):
    """Asks for one of the `options`. `chosen` has the proposed one, or is empty."""

    shortlist: Sequence[str] | None = None
    """If there is one, the options start with it."""

    control = Control("Choices", "Choice", {"choice": "single", "required": "true"})
    has_drop_down = True

    @property
    def hints(self) -> Mapping[str, str]:
        return {} if self.shortlist is None else {"shortlist": ", ".join(self.shortlist)}

    def in_a_cell(self, text: str) -> str:
        return "".join(self.chosen)


@dataclass(frozen=True)
class AnyTags(_Choice):
    """Asks for any number of the `options`. `chosen` has the proposed ones."""

    control = Control("Choices", "Choice", {"choice": "multiple"})
    _choice_style = "multiple"

    def in_a_cell(self, text: str) -> str:
        chosen = list(self.chosen) or [NO_LABEL_FITS]
        is_plain = all(split_tags(tag) == [tag] for tag in chosen)
        return ", ".join(chosen) if is_plain else json.dumps(chosen, ensure_ascii=False)


@dataclass(frozen=True)
class AllSpans(Question):
    """Asks for all the spans of a text, each with one of the `options`."""

    spans: Sequence[GoldSpan] = ()
    """The proposed ones."""

    control = Control("Labels", "Label", {})

    def in_a_cell(self, text: str) -> str:
        marked = marked_up(text, self.spans)
        return json.dumps(self._quoted(text), ensure_ascii=False) if marked is None else marked

    def for_label_studio(self, text: str) -> list[dict[str, Any]]:
        return [
            {"start": start, "end": end, "text": text[start:end], "labels": [label]}
            for start, end, label in self.spans
        ]

    def for_prodigy(self, text: str, explanation: str) -> dict[str, Any]:
        return {"spans": self._quoted(text)}

    def _quoted(self, text: str) -> list[dict[str, Any]]:
        return [span._asdict() | {"text": text[span.start : span.end]} for span in self.spans]
