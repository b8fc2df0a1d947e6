import gc
import os
import zlib
from functools import cache

os.environ["HF_HUB_OFFLINE"] = "1"
# No test may find a model that this machine has cached.
os.environ["HF_HUB_CACHE"] = os.path.join(os.path.dirname(__file__), "no-cache")
os.environ.setdefault("OMP_NUM_THREADS", "2")
os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"  # Its threads cost a tiny model more than they save.

import catalogue
import pytest
import spacy
from hypothesis import settings
from matplotlib.figure import Figure
from spacy.lang.en import English
from threadpoolctl import ThreadpoolController
from typer.testing import CliRunner

import spacy_selective as api
from spacy_selective.calibration import choice, forest, spans
from spacy_selective.cli.arguments import app
from spacy_selective.measures import intervals
from spacy_selective.model import hardware
from spacy_selective.promises import attempts

from . import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Indexing the special cases of English is most of the time that a tiny pipeline takes to load.
English.Defaults.tokenizer_exceptions = {
    text: tokens
    for text, tokens in English.Defaults.tokenizer_exceptions.items()
    if text in ("'s", "don't", "can't", "U.S.", "Mr.", "Dr.", "Inc.") or text.isspace()
}
# spaCy goes through all installed entry points for every registered name that it looks up.
catalogue.Registry._get_entry_points = cache(catalogue.Registry._get_entry_points)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks through all of torch and transformers.
    gc.set_threshold(20_000)


pools = cache(ThreadpoolController)

# What takes longest, and matters to few tests: growing forests, resampling, drawing plots, waiting
# for the disk, and searching all loaded libraries for their thread pools.
SHORT_CUTS = {
    (choice, "_TRIAL_TREES"): 3,
    (choice, "_REPEATS"): 1,
    (forest, "_LEAST_TREES"): 2,
    (spans, "_TREES"): 10,
    (intervals, "_DRAWS"): 100,
    (Figure, "savefig"): lambda *_, **__: None,
    (os, "fsync"): lambda _: None,
    (hardware, "threadpool_limits"): lambda n, kind: pools().limit(limits=n, user_api=kind),
}
REAL = {place: getattr(*place) for place in SHORT_CUTS}


@pytest.fixture(scope="session", autouse=True)
def short_cuts():
    with pytest.MonkeyPatch.context() as patch:
        for place, value in SHORT_CUTS.items():
            patch.setattr(*place, value)
        yield


@pytest.fixture(scope="module")
def in_full():
    """For a file of tests that takes none of the short cuts."""
    with pytest.MonkeyPatch.context() as patch:
        for place, value in REAL.items():
            patch.setattr(*place, value)
        yield


@pytest.fixture(autouse=True)
def own_attempts(request, monkeypatch):
    """Tests share labelled files, and one's attempts to certify must not count against the next."""
    number = zlib.crc32(request.node.nodeid.encode())
    monkeypatch.setattr(attempts, "LOG", f"{attempts.LOG}.{number}")


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def nli(home):
    return tiny.save_model(home / "nli")


@pytest.fixture(scope="session")
def encoder(home):
    return tiny.save_model(home / "encoder", labels=None, spread=0.03)


@pytest.fixture(scope="session")
def config(home, encoder):
    path = home / "tiny.cfg"
    # The encoder's weights are random, so it has no embeddings to fit a head on.
    training = f'base_model = "{encoder}"\nfit_head = false\nlearning_rate = 0.003'
    path.write_text(f"[training]\n{training}\n[forest]\ntrees = 30\n")
    return path


@pytest.fixture(scope="session")
def trained(home, config):
    api.train(tiny.pairs(1400), home / "trained", heldout_size=400, config=config)
    return home / "trained"


@pytest.fixture(scope="session")
def annotations(home, trained, encoder):
    api.annotate(trained, trained / "heldout.jsonl", home / "annotations.jsonl", sts_model=encoder)
    return home / "annotations.jsonl"


@pytest.fixture(scope="session")
def calibrated(home, trained, annotations):
    api.fit(trained, annotations, home / "calibrated", method="stacked")
    return home / "calibrated"


@pytest.fixture(scope="session")
def nlp(calibrated):
    return spacy.load(calibrated)


@pytest.fixture(scope="session")
def rules(home):
    tiny.ruler_pipeline().to_disk(home / "rules")
    return home / "rules"


@pytest.fixture(scope="session")
def entities(home, rules):
    # Its labelled texts are all one sentence, so any other would be unfamiliar.
    options = {"spans": "ents", "method": "logistic", "unfamiliar": 0}
    api.calibrate(rules, tiny.gold_spans(100), home / "entities", **options)
    return home / "entities"


@pytest.fixture
def cli():
    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(app, [str(x) for x in arguments], input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
