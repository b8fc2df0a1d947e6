"""Install from the wheel, the sdist or a git URL, each in a new environment, and use it there.

python scripts/check_installs.py wheel sdist git
"""

import shutil
import sys
import tempfile
from pathlib import Path

from environments import ROOT, new_environment, run

sys.path.insert(0, str(ROOT))
from tests import tiny

LOAD_BY_NAME = """
import importlib.metadata, importlib.resources, spacy
doc = spacy.load("en_selective")("w1 w2 ||| yes w1")
assert 0 < doc._.calibrated_conf < 1
assert "spacy-selective" in str(importlib.metadata.requires("en_selective")).replace("_", "-")
assert (importlib.resources.files("spacy_selective") / "py.typed").is_file()
"""


def source(kind: str, folder: Path) -> object:
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", cwd=ROOT)
    return next((folder / "dist").iterdir())


def check(kind: str, folder: Path) -> None:
    python = new_environment(
        folder, source(kind, folder), "build", constraints=ROOT / "constraints.txt"
    )
    base = tiny.save_model(folder / "base", labels=None, spread=0.03)
    for seed, name in enumerate(("train", "test")):
        tiny.write_jsonl(folder / f"{name}.jsonl", tiny.pairs(400, seed))
    for command in (
        "train train.jsonl -o model --base-model base --config bert-base --epochs 1",
        "calibrate model model/heldout.jsonl -o output/pipeline --sts-model base --method stacked",
        "evaluate output/pipeline test.jsonl -o report",
        "apply output/pipeline test.jsonl -o scored.jsonl",
    ):
        run(python.with_name("spacy-selective"), *command.split(), cwd=folder, HF_HUB_OFFLINE="1")
    assert len(tiny.read_jsonl(folder / "scored.jsonl")) == 400
    assert "of the 400 rows" in (folder / "report/report.html").read_text("utf-8")

    shutil.copy(ROOT / "project.yml", folder)
    run(python, "-m", "spacy", "project", "run", "package", cwd=folder)
    wheel = next(folder.glob("output/en_selective-*/dist/*.whl"))
    run(python, "-m", "pip", "install", "--no-index", wheel, cwd=folder)
    for gone in (base, folder / "model", folder / "output"):
        shutil.rmtree(gone)
    run(python, "-c", LOAD_BY_NAME, cwd=folder, HF_HUB_OFFLINE="1", HF_HOME=str(folder / "none"))
    print(f"The {kind} install works.")


if __name__ == "__main__":
    for kind in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as temporary:
            check(kind, Path(temporary))
