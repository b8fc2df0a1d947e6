"""The Thinc model around a Hugging Face classifier: all that we use of spacy-transformers."""

from typing import Any

from spacy_transformers.data_classes import HFObjects
from spacy_transformers.layers.hf_wrapper import HFWrapper
from thinc.api import Model
from transformers import AutoModelForSequenceClassification

from .hardware import spacy_device


def wrap(tokenizer: Any = None, module: Any = None) -> Model[Any, Any]:
    """Moves `module` to spaCy's device, and lets spaCy's optimizers update its weights.

    Nothing runs through it, since its shim switches off a GPU's autocast.
    """
    spacy_device()
    model: Model[Any, Any] = HFWrapper(
        HFObjects(tokenizer, module, None),
        grad_scaler_config={},  # The default is one dict, shared and written to.
        model_cls=AutoModelForSequenceClassification,
    )
    return model
