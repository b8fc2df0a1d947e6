"""Labels that an annotator gave earlier, which come with each row in a column of their own."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from spacy.language import Language

from ..core import limits
from ..core.errors import SelectiveError, listed, warn
from ..core.header import Header
from ..core.labels import LabelMap, label_key, label_text
from ..io.exports.answers import structured
from ..io.recorded import recorded_with
from .abilities import AdaptsToRows
from .annotator import Annotator, AnnotatorSettings, AnnotatorStamp, Answer, position_of, words_in
from .base import Changes, Texts
from .chosen import spread
from .configs import ColumnConfig
from .stated import FORMS, Scale, is_blank

NO_SCORE = "no_stated_confidence"
"""The signal that is 1 for a row with a label and no score, where the labelled rows had such."""
_ENOUGH_TO_TELL = 8
"""This many scores that are off the scale, if they are most of a batch, are another scale."""
_LEAST_DOUBT = 1e-3


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(ColumnConfig, AnnotatorSettings):
    """The config of `selective_column`, with its values checked."""


@dataclass(frozen=True)
class ColumnStamp(AnnotatorStamp):
    """Which columns were read, and how."""

    kind = "column"
    column: str
    score_column: str | None
    scale: Scale


class RecordedLabels(Annotator, AdaptsToRows):
    """Judges the labels in a column, with the confidence in another if there is one."""

    factory, prefix, named_by, options = "selective_column", "column", "column", ("score_column",)
    settings: ColumnSettings

    def __init__(self, nlp: Language, name: str, settings: ColumnSettings) -> None:
        super().__init__(nlp, name, settings)
        self.scale = Scale()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(filter(None, (self.settings.column, self.settings.score_column)))
        )

    def accompany(self, labels: Sequence[str], rows: Sequence[Texts], renames: LabelMap) -> None:
        """Take on `labels`, unless most answers are others. Those then count as its own labels."""
        counts, keys = self._count_words(rows), set(map(label_key, labels))
        keys |= {word for word, name in renames.model.items() if label_key(name) in keys}
        known = sum(count for word, count in counts.items() if label_key(word) in keys)
        if not self.has_tags and 2 * known < counts.total():
            usual = [word for word, count in counts.most_common(limits.LABELS) if count > 1]
            labels = usual if len(usual) > 1 else labels
        super().accompany(labels, rows, renames)
        self.adapt_to(rows)

    def adapt_to(self, rows: Sequence[Texts]) -> None:
        """Settle the scale of the scores. Refuses columns that hold no labels, or no scores."""
        self._check_words(self._count_words(rows))
        self.scale, spellings = Scale(), self.spellings()
        if not (column := self.settings.score_column):
            return
        named = ((row, self._named(row, spellings)) for row in rows)
        cells = [cell for row, found in named for cell in self._cells(row, found or {}, spellings)]
        self.scale, filled = Scale.of(cells), [cell for cell in cells if not is_blank(cell)]
        strays = [cell for cell in filled if self.scale.probability(cell) is None]
        if 5 * len(strays) >= len(filled):
            raise SelectiveError(
                f"The column {column} has {listed(dict.fromkeys(map(str, strays)), 5)} where a "
                f"confidence is needed. It can hold {', '.join(FORMS.values())}. Convert it, or "
                "leave out --score-column."
            )

    def _count_words(self, rows: Sequence[Texts]) -> Counter[str]:
        values = (recorded_with(row).get(self.settings.column) for row in rows)
        spellings = self.spellings()
        found = (words_in(value, spellings, are_tags=self.has_tags) for value in values)
        return Counter(label_text(word) for words in found for word in words or ())

    def _check_words(self, counts: Counter[str]) -> None:
        column, spellings = self.settings.column, self.spellings()
        if not counts:
            scores = "probabilities from 0 to 1" if self.has_tags else "scores"
            raise SelectiveError(
                f"The column {column} has no labels. Name the annotator's column, whose cells have "
                f"a label, a list of labels, or a dict of their {scores} and nothing else."
            )
        foreign = {k: n for k, n in counts.most_common() if position_of(k, spellings) is None}
        message = (
            f"The column {column} has {listed(foreign, 5)}, and the gold labels are "
            f"{listed(self.labels)}. If those are other names for the same labels, pair them with "
            "--label-map FROM=TO."
        )
        if len(foreign) == len(counts):
            raise SelectiveError(message)
        if foreign:
            warn(message)

    def answers(self, rows: Sequence[Texts]) -> list[Answer | None]:
        spellings = self.spellings()
        named = [self._named(row, spellings) if self._is_whole(row) else None for row in rows]
        cells = [
            self._cells(r, found or {}, spellings) for r, found in zip(rows, named, strict=True)
        ]
        scores = [[*map(self.scale.probability, row)] for row in cells]
        self._check_scale([cell for row in cells for cell in row])
        return [
            None if found is None else self._answer(found, stated)
            for found, stated in zip(named, scores, strict=True)
        ]

    def _is_whole(self, row: Texts) -> bool:
        if missing := [name for name in self.columns if name not in recorded_with(row)]:
            self.warn_once(
                f"{self.name} got a row without {listed(missing)}, and abstains on it. Put that "
                "into doc.user_data, or give `score` a dict for each row."
            )
        return not missing

    def _named(self, row: Texts, spellings: Mapping[str, int]) -> dict[int, int] | None:
        """Map each output that the row names to its place in the cell. None is for no answer."""
        value = recorded_with(row).get(self.settings.column)
        if (words := words_in(value, spellings, are_tags=self.has_tags)) is None:
            return None
        positions = [position_of(word, spellings) for word in words]
        known = {
            position: place for place, position in enumerate(positions) if position is not None
        }
        if self.has_tags:
            return known if known or not words else None
        return known if len(set(positions)) == len(known) == 1 else None

    def _cells(
        self, row: Texts, named: Mapping[int, int], spellings: Mapping[str, int]
    ) -> list[Any]:
        """Return the score of each `named` output: the row's only one, or from a list or dict."""
        if not self.settings.score_column:
            return []
        value = structured(recorded_with(row).get(self.settings.score_column))
        if isinstance(value, dict):
            by_output = {position_of(word, spellings): score for word, score in value.items()}
            return [by_output.get(position) for position in named]
        if isinstance(value, list | tuple | np.ndarray):
            said = recorded_with(row).get(self.settings.column)
            fits = len(value) == len(words_in(said, spellings, are_tags=self.has_tags) or ())
            return [value[place] if fits else value for place in named.values()]
        return [value] * len(named)

    def _check_scale(self, cells: Collection[Any]) -> None:
        column, filled = self.settings.score_column, [x for x in cells if not is_blank(x)]
        if len(filled) < len(cells) and not self.scale.has_gaps:
            self.warn_once(f"Rows with a label and an empty {column} get the lowest confidence.")
        strays = [cell for cell in filled if self.scale.probability(cell) is None]
        if len(filled) >= _ENOUGH_TO_TELL and self.scale.mistakes_for_percent(filled):
            strays = filled
        if not strays:
            return
        scale = f"{self.name} is calibrated for {self.scale.described}"
        if len(strays) >= _ENOUGH_TO_TELL and 2 * len(strays) > len(filled):
            raise SelectiveError(
                f"The column {column} has {listed(dict.fromkeys(map(str, strays)), 3)}, and "
                f"{scale}. Convert the column. If the annotator was asked in another way, "
                "calibrate again."
            )
        self.warn_once(f"{scale}. Rows with anything else in {column} get the lowest confidence.")

    def _answer(self, named: Mapping[int, int], stated: Sequence[float | None]) -> Answer:
        scale, count = self.scale, len(self.outputs)
        scores = np.array([scale.least if x is None else x for x in stated] or [1.0] * len(named))
        features = {NO_SCORE: float(None in stated)} if scale.has_gaps else {}
        if not self.has_tags:
            probabilities, logits = spread(np.array([*named]), scores, count, scale.most)
            return Answer(probabilities[0], logits[0], features)
        # A tag that it names stays above one half, and still rises with its score.
        probabilities = np.full(count, max(1 - scale.most, _LEAST_DOUBT))
        probabilities[[*named]] = np.maximum(np.minimum(scores, scale.most), 0.501 + scores / 100)
        return Answer.of_tags(probabilities, features)

    def header(self) -> Header:
        names = self.settings.column, self.settings.score_column
        stamp = ColumnStamp(self.named_outputs, *names, self.scale, aliases=dict(self.aliases))
        return Header(self.request, self.labels, f"column:{self.settings.column}", stamp)

    def changes_since(self, fitted: Header, *, weights_only: bool = False) -> Changes:
        if not self.has_labels_of(fitted):
            return Changes(["the annotator, or for other labels"])
        then, now = vars(cast(ColumnStamp, fitted.source)), vars(self.settings)
        names = [name for name in ("column", "score_column") if now[name] != then[name]]
        return Changes((), [f"{name} is {now[name]}, not {then[name]}" for name in names])

    def restore(self, annotated: Header) -> bool:
        stamp = annotated.source
        if not isinstance(stamp, ColumnStamp) or stamp.column != self.settings.column:
            return False
        self.configure(score_column=stamp.score_column)
        self.scale = stamp.scale
        return self.restore_words(stamp)

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"scale": self.scale}

    def load(self, folder: Path, state: Mapping[str, Any], fitted: Header | None) -> Header | None:
        self.scale = state["scale"]
        return super().load(folder, state, fitted)
