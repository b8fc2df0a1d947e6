import os

os.environ["HF_HUB_OFFLINE"] = "1"
# No test may find a model that this machine has cached.
os.environ["HF_HUB_CACHE"] = os.path.join(os.path.dirname(__file__), "no-cache")
os.environ.setdefault("OMP_NUM_THREADS", "2")

import pytest
import spacy
from hypothesis import settings
from typer.testing import CliRunner

import spacy_selective as api
from spacy_selective.cli import app

from . import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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
    path.write_text(
        f'[training]\nbase_model = "{encoder}"\nlearning_rate = 0.003\n[forest]\ntrees = 30\n'
    )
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
    api.calibrate(rules, tiny.gold_spans(100), home / "entities", spans="ents", method="logistic")
    return home / "entities"


@pytest.fixture
def cli():
    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(app, [str(x) for x in arguments], input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
