"""Turn Label Studio's tasks into rows, and records into its predictions, for a project's form."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from ...core.errors import SelectiveError
from ...core.labels import label_key
from ...io.columns import Columns, value_in
from ...io.formats.files import Row
from ...io.options import ReadOptions
from ...judge.judge import Judge
from ...tasks.questions import Control
from ...tasks.view import Record
from .refusals import Refusal

_VARIABLE = re.compile(r"\$([\w.-]+)")


@dataclass(frozen=True)
class Form:
    """Where a project's labelling interface has the texts, and the control for our answers."""

    control: Control
    from_name: str
    to_name: str
    sources: Mapping[str, str]
    """The key in a task's data for each of our text fields. Empty if they have the usual names."""
    spellings: Mapping[str, str]
    """The control's value for each of our labels that it has."""

    @classmethod
    def of(cls, xml: Any, control: Control, labels: Sequence[str], texts: Sequence[str]) -> "Form":
        """Find the `control` in `xml` that has most of our `labels`, and the `texts` for it.

        Without `xml`, the form is that of `review`. Raises a Refusal if no control suits.
        """
        if xml is None:
            return cls(control, "label", texts[0], {}, {label: label for label in labels})
        try:
            root = ElementTree.fromstring(xml)
        except (ElementTree.ParseError, TypeError, ValueError):
            raise Refusal(422, "The labelling interface is not valid XML.") from None
        shown = {
            tag.get("name"): found[1]
            for tag in root.iter("Text")
            if (found := _VARIABLE.fullmatch(tag.get("value", "").strip()))
            and tag.get("valueType") != "url"
        }
        is_multiple, forms = control.attributes.get("choice") == "multiple", []
        for tag in root.iter(control.tag):
            target = tag.get("toName", "")
            keys = _pair([*shown.values()]) if len(texts) == 2 else [shown.get(target, "")]
            spellings = _spellings(tag, control, labels)
            if all(keys) and spellings and (tag.get("choice") == "multiple" or not is_multiple):
                sources = dict(zip(texts, keys, strict=True))
                form = cls(control, tag.get("name", ""), target, sources, spellings)
                forms.append(("value" not in tag.attrib, len(spellings), form))
        if not forms:
            wanted = f"<{control.tag}{' choice=multiple' * is_multiple}>"
            about = " and ".join(f'<Text value="${name}">' for name in texts)
            raise Refusal(
                422,
                f"The labelling interface needs a {wanted} with some of the pipeline's labels, "
                f"which /info lists, for {about}. `review` writes such an interface.",
            )
        return max(forms, key=lambda found: found[:2])[2]

    def fields(self, task: Any) -> Any:
        """Return the row of a `task`, or None if it has no data."""
        if not isinstance(task, dict) or not isinstance(data := task.get("data"), dict):
            return None
        return {name: value_in(Row(0, data), key) for name, key in self.sources.items()} | {
            name: value for name, value in data.items() if name not in self.sources
        }

    def prediction(self, judge: Judge, record: Record, text: str, *, quotes: bool) -> Record:
        """Return the prediction for the `record` of `text`. Without `quotes` it has none of that.

        Its score is the confidence in its most doubtful part.
        """
        review, kind, results = judge.task.review, self.control.tag.lower(), list[Record]()
        sureness: dict[Any, float] = {}
        for verdict in judge.task.view.verdicts_in(record) if judge.selector else ():
            if (score := review.sureness(verdict)) is not None:
                sureness[_place(verdict)] = min(score, sureness.get(_place(verdict), 1))
        link, scores = {"from_name": self.from_name, "to_name": self.to_name, "type": kind}, []
        for value in review.question(record).for_label_studio(text):
            names = [self.spellings[label] for label in value[kind] if label in self.spellings]
            score = sureness.get(_place(value))
            if score is not None and (names or not value[kind]):  # No tags are an answer too.
                scores.append(score)
            if names:
                shown = {k: v for k, v in value.items() if quotes or k != "text"} | {kind: names}
                scored = {} if score is None else {"score": score}
                results.append({"id": f"p{len(results)}", **link, "value": shown, **scored})
        return {"result": results, "score": min(scores, default=None)}


def _place(fields: Mapping[str, Any]) -> tuple[Any, Any]:
    return fields.get("start"), fields.get("end")


def _pair(keys: Sequence[str]) -> Sequence[str]:
    """Return the two of `keys` that have the usual names of a pair, or else the only two."""
    try:
        usual = Columns("", keys, ReadOptions()).texts("pair", labelled=False)
    except SelectiveError:
        usual = ()
    return next((pair for pair in (usual, keys) if len(pair) == 2), [""])


def _spellings(tag: ElementTree.Element, control: Control, labels: Sequence[str]) -> dict[str, str]:
    if "value" in tag.attrib:  # Its options come with each task.
        return {label: label for label in labels}
    values: dict[str, str] = {}
    for option in tag.iter(control.item_tag):
        value, alias = option.get("value", ""), option.get("alias", "")
        for name in (value, alias, *option.get("predicted_values", "").split(",")):
            values.setdefault(label_key(name), alias or value)
    return {label: values[key] for label in labels if (key := label_key(label)) in values}
