"""Calibrated confidence and abstention for spaCy.

The names below are the public interface, with the factories, attributes and commands in
docs/reference.md. Every submodule is private. They load on first use, since spaCy imports torch.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .commands.annotate import annotate as annotate
    from .commands.apply import apply as apply
    from .commands.calibrate import calibrate as calibrate
    from .commands.cascade import cascade as cascade
    from .commands.convert import convert as convert
    from .commands.distill import distill as distill
    from .commands.evaluate import evaluate as evaluate
    from .commands.explain import explain as explain
    from .commands.fit import fit as fit
    from .commands.match import match as match
    from .commands.monitor import monitor as monitor
    from .commands.review import review as review
    from .commands.serve import serve as serve
    from .commands.suspects import suspects as suspects
    from .commands.threshold import threshold as threshold
    from .commands.train import train as train
    from .core.errors import CertificationError as CertificationError
    from .core.errors import SelectiveError as SelectiveError
    from .core.errors import SelectiveWarning as SelectiveWarning
    from .io.docs import make_pair as make_pair
    from .matching.matcher import Matcher as Matcher
    from .model.hardware import use_gpu as use_gpu
    from .serving.ray_engine import score_dataset as score_dataset
    from .serving.score import score as score
    from .tasks.documents import Judgement as Judgement
    from .tasks.extensions import accepted as accepted
    from .tasks.spans.redaction import redact as redact
    from .tasks.spans.render import render_spans as render_spans

_HOMES = {
    "CertificationError": "core.errors",
    "Judgement": "tasks.documents",
    "Matcher": "matching.matcher",
    "SelectiveError": "core.errors",
    "SelectiveWarning": "core.errors",
    "accepted": "tasks.extensions",
    "annotate": "commands.annotate",
    "apply": "commands.apply",
    "calibrate": "commands.calibrate",
    "cascade": "commands.cascade",
    "convert": "commands.convert",
    "distill": "commands.distill",
    "evaluate": "commands.evaluate",
    "explain": "commands.explain",
    "fit": "commands.fit",
    "make_pair": "io.docs",
    "match": "commands.match",
    "monitor": "commands.monitor",
    "redact": "tasks.spans.redaction",
    "render_spans": "tasks.spans.render",
    "review": "commands.review",
    "score": "serving.score",
    "score_dataset": "serving.ray_engine",
    "serve": "commands.serve",
    "suspects": "commands.suspects",
    "threshold": "commands.threshold",
    "train": "commands.train",
    "use_gpu": "model.hardware",
}
__all__ = list(_HOMES)

if "spacy.tokens" in sys.modules:  # Then it costs nothing, and Docs from a DocBin can be read.
    importlib.import_module(f"{__name__}.tasks.extensions")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
