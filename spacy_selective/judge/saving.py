"""A judge in a component's folder, and a whole pipeline in the user's."""

import contextlib
from contextvars import ContextVar
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from spacy.language import Language

from ..calibration.selector import Selector
from ..core.atomic import atomic_folder
from ..core.bundle import read_bundle, write_bundle
from ..core.errors import SelectiveError, other_weights
from ..core.stored import from_state, to_state
from ..core.versions import current_component
from ..signals.base import signals_of
from ..sources.history import COMPONENT_STATE
from .judge import Judge

PIPELINE = "pipeline"
"""The kind of output folder."""
_SELECTOR, _PACKAGE = "selector.json", "spacy-selective"

without_selectors: ContextVar[bool] = ContextVar("without_selectors", default=False)
"""Set to open a pipeline whose selector is refused, in order to calibrate it again."""


def save_judge(judge: Judge, folder: Path) -> None:
    """Write the source, the selector and the signals' models into a component's folder."""
    if judge.selector is not None:  # A calibrated pipeline is what gets shipped.
        judge.source.history = judge.source.history.without_dynamics()
    state = to_state(judge.source.save(folder))
    judge.drop_outdated_selector()
    write_bundle(
        folder / COMPONENT_STATE, {"source": state, "calibrated": judge.selector is not None}
    )
    if judge.selector is not None:
        judge.selector.save(folder / _SELECTOR)
    for signal in judge.signals:
        signal.save(folder)


def load_judge(judge: Judge, folder: Path) -> None:
    """Read what `save_judge` wrote. Refuses a selector that does not belong to its model."""
    state, source = read_bundle(folder / COMPONENT_STATE, current_component), judge.source
    is_wanted = state["calibrated"] and not without_selectors.get()
    judge.adopt(None)
    if state["calibrated"] and not is_wanted:
        with contextlib.suppress(SelectiveError):  # The selector itself may be what is damaged.
            judge.unloaded_policy = Selector.load(folder / _SELECTOR).policy
    selector = Selector.load(folder / _SELECTOR) if is_wanted else None
    header = source.load(folder, from_state(state["source"]), selector.header if selector else None)
    if selector is None or header is None:
        return
    if names := source.changes_since(header, weights_only=True).retrained:
        raise other_weights(source.name, names[0])
    read = signals_of(header.kept_for(selector.widths))
    signals = tuple(signal.ready(judge.context(folder=folder)) for signal in read)
    judge.adopt(replace(selector, header=replace(header, signals=signals)))
    judge.warn_of(judge.departures())


def write_pipeline(nlp: Language, folder: Path) -> None:
    """Write a pipeline into an existing folder."""
    # Left to itself, `spacy package` would rule out the later releases that can open this.
    others = [name for name in nlp.meta.get("requirements", []) if not name.startswith(_PACKAGE)]
    nlp.meta["requirements"] = [*others, f"{_PACKAGE}>={version(_PACKAGE)}"]
    nlp.to_disk(folder)


def save_pipeline(nlp: Language, output: Path) -> None:
    """Write a pipeline to `output`, where an earlier one stays whole if that fails."""
    with atomic_folder(output, PIPELINE) as folder:
        write_pipeline(nlp, folder)
