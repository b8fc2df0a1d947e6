import pytest
import safetensors.numpy

import spacy_selective as api

from .. import tiny
from ..topics import rows, saved


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("topics"))


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    """An encoder in which a text is its bag of words."""
    folder = tmp_path_factory.mktemp("words")
    tiny.save_model(folder, labels=None, spread=0.01)
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"] *= 100
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


@pytest.fixture(scope="session")
def routed(model, words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("routed") / "out"
    return api.calibrate(model, rows(600), folder, sts_model=words)
