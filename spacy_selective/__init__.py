"""Calibrated confidence and abstention for spaCy.

The names below are the public interface, with the factories, attributes and commands in
docs/reference.md. Every submodule is private. They load on first use, since spaCy imports torch.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core.errors import CertificationError as CertificationError
    from .core.errors import SelectiveError as SelectiveError
    from .core.errors import SelectiveWarning as SelectiveWarning
    from .pipeline.extensions import accepted as accepted
    from .pipeline.judgement import Judgement as Judgement
    from .pipeline.render import render_spans as render_spans
    from .signals.pairs import make_pair as make_pair
    from .workflow.annotating import annotate as annotate
    from .workflow.applying import apply as apply
    from .workflow.converting import convert as convert
    from .workflow.evaluating import evaluate as evaluate
    from .workflow.fitting import calibrate as calibrate
    from .workflow.fitting import fit as fit
    from .workflow.ray_engine import score_dataset as score_dataset
    from .workflow.serving import score as score
    from .workflow.thresholding import threshold as threshold
    from .workflow.training import train as train

_HOMES = {
    "CertificationError": "core.errors",
    "Judgement": "pipeline.judgement",
    "SelectiveError": "core.errors",
    "SelectiveWarning": "core.errors",
    "accepted": "pipeline.extensions",
    "annotate": "workflow.annotating",
    "apply": "workflow.applying",
    "calibrate": "workflow.fitting",
    "convert": "workflow.converting",
    "evaluate": "workflow.evaluating",
    "fit": "workflow.fitting",
    "make_pair": "signals.pairs",
    "render_spans": "pipeline.render",
    "score": "workflow.serving",
    "score_dataset": "workflow.ray_engine",
    "threshold": "workflow.thresholding",
    "train": "workflow.training",
}
__all__ = list(_HOMES)

if "spacy.tokens" in sys.modules:  # Then it costs nothing, and Docs from a DocBin can be read.
    importlib.import_module(f"{__name__}.pipeline.extensions")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
