"""Write the fixtures of the current format version: python -m tests.formats.make

Run it once for each new version. The folders of released versions never change. They hold no
weights: `with_weights` makes the same random ones again.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import spacy
from spacy.language import Language

import spacy_selective as api
from spacy_selective.core.table import FORMAT_VERSION

from .. import tiny

MODELS = {"model": ("different", "same"), "sts": None}
TEXTS = ["w1 w2 w3 ||| yes w1", "Acme and Apple met Ada ||| no w9 on Monday"]


@Language.component("tests_cue_cats")
def cue_cats(doc):
    same = 0.9 if "yes" in doc.text else 0.2 if "no" in doc.text else 0.55
    doc.cats = {"same": same, "different": 1 - same}
    return doc


def with_weights(version, folder):
    """A copy of a version's fixtures that can be loaded."""
    copy = shutil.copytree(version, folder / "copy")
    for name, labels in MODELS.items():
        tiny.save_model(folder / name, labels=labels)
        shutil.copy(
            folder / name / "model.safetensors", copy / "classifier/selective_classifier" / name
        )
    return copy


def outputs(pipeline):
    return [
        [
            doc._.calibrated_conf,
            doc._.abstain,
            *(x for e in doc.ents for x in (e._.calibrated_conf, e._.abstain)),
        ]
        for doc in spacy.load(pipeline).pipe(TEXTS)
    ]


def main():
    target = Path(__file__).parent.resolve() / f"v{FORMAT_VERSION}"
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        for name, labels in MODELS.items():
            tiny.save_model(name, labels=labels)
        options = {"sts_model": "sts", "method": "stacked", "train": tiny.pairs(60, seed=1)}
        api.calibrate("model", tiny.pairs(60), target / "classifier", coverage=0.5, **options)
        nlp = spacy.blank("en")
        nlp.add_pipe("tests_cue_cats")
        nlp.to_disk("cats")
        Path("forest.cfg").write_text("[forest]\ntrees = 3\n")
        api.annotate("cats", tiny.pairs(20), target / "annotations.jsonl")
        api.calibrate(
            "cats", tiny.pairs(80), target / "forest", method="forest", config="forest.cfg"
        )
        api.calibrate("cats", tiny.pairs(300), target / "blend")
        tiny.ruler_pipeline().to_disk("rules")
        api.calibrate(
            "rules", tiny.gold_spans(40), target / "logistic", spans="ents", method="logistic"
        )
        wrong = [
            {"text": f"{row['text']} or Ada Day"} | {"spans": row["spans"]}
            for row in tiny.gold_spans(40)
        ]
        api.calibrate("rules", wrong, target / "context", spans="ents")
        expected = {path.name: outputs(path) for path in sorted(target.iterdir()) if path.is_dir()}
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for file in [*target.rglob("model.safetensors"), *target.glob("*/tokenizer")]:
        file.unlink()
    for folder in target.glob("*/vocab"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
