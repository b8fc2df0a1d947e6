"""Write the fixtures of the current format version: python -m tests.formats.make

Run it once for each new version. The files of released versions never change. They hold no
weights: `with_weights` makes the same random ones again.
"""

import contextlib
import json
import shutil
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import spacy
from huggingface_hub import constants as hub
from spacy.lang.en.tokenizer_exceptions import TOKENIZER_EXCEPTIONS
from spacy.language import Language

import spacy_selective as api
from spacy_selective.core.versions import FORMAT_VERSION

from .. import tiny

MODELS = {"model": ("different", "same"), "sts": None}
TEXTS = ["w1 w2 w3 ||| yes w1", "Acme and Apple met Ada ||| no w9 on Monday"]
MORE_TEXTS = [*TEXTS, *(" ||| ".join(pair) for pair in tiny.sides(tiny.pairs(10, seed=9)))]
REFITS = {"annotations.jsonl": ("forest", "maxprob"), "spans.jsonl": ("logistic", "logistic")}
"""For each annotation file, a pipeline that has its model, and the method to fit."""
_TINY_NER = {
    "hidden_width": 8,
    "tok2vec": {"width": 8, "depth": 1, "embed_size": 20, "subword_features": False},
}


@Language.component("tests_cue_cats")
def cue_cats(doc):
    same = 0.9 if "yes" in doc.text else 0.2 if "no" in doc.text else 0.55
    doc.cats = {"same": same, "different": 1 - same}
    return doc


@Language.component("tests_word_cats")
def word_cats(doc):
    """Twelve labels, which is enough for them to share their weights."""
    weights = np.ones(12)
    for at, token in enumerate(doc):
        weights[zlib.crc32(token.text.encode()) % 12] += 6 / (at + 1)
    doc.cats = {f"k{at}": float(weight) for at, weight in enumerate(weights / weights.sum())}
    return doc


def word_rows(count):
    """The first word gives the label, and in every third row the second."""
    texts = [row["text_a"] for row in tiny.pairs(count)]
    return [
        {"text": text, "label": f"k{zlib.crc32(text.split()[at % 3 == 0].encode()) % 12}"}
        for at, text in enumerate(texts)
    ]


def ner_pipeline():
    nlp = spacy.blank("en")
    ner = nlp.add_pipe("ner", config={"model": _TINY_NER})
    ner.add_label("ORG")
    nlp.initialize()
    for at, node in enumerate(ner.model.walk()):
        for name in node.param_names:
            draws = np.random.RandomState(at).randint(-99, 100, node.get_param(name).shape)
            node.set_param(name, draws.astype("float32") / 64)
    return nlp


def with_weights(version, folder):
    """A copy of a version's fixtures that can be loaded."""
    copy = shutil.copytree(version, folder / "copy")
    for name, labels in MODELS.items():
        tiny.save_model(folder / name, labels=labels)
    tiny.save_model(folder / "tagger", labels=tiny.IOB, seed=2)
    for config in copy.glob("**/selective_*/*/config.json"):
        name = config.parent.name.replace("calib_t", "model")
        name = "tagger" if "token_classifier" in config.parent.parent.name else name
        shutil.copy(folder / name / "model.safetensors", config.parent)
    ner_pipeline().get_pipe("ner").model.to_disk(copy / "ner/ner/model")
    tokenizer = spacy.blank("en").tokenizer
    tokenizer.rules = TOKENIZER_EXCEPTIONS  # All of them, of which other tests keep only a few.
    for config in copy.rglob("config.cfg"):
        tokenizer.to_disk(config.parent / "tokenizer")
    return copy


def _later(judged):
    tags = (value for tag in judged.get("tags", {}).values() for value in tag.values())
    return [*judged.get("shortlist", ()), *tags]


def outputs(pipeline, texts=TEXTS):
    return [
        [
            doc._.calibrated_conf,
            doc._.abstain,
            *(x for e in doc.ents for x in (e._.calibrated_conf, e._.abstain)),
            *(x for stretch in doc.user_data.get(("._.", "mask", None, None), ()) for x in stretch),
            *(x for result in (doc._.selective or {}).values() for x in _later(result)),
        ]
        for doc in spacy.load(pipeline).pipe(texts)
    ]


def answers(pipeline):
    point = spacy.load(pipeline).pipeline[-1][1].operating_point
    return {"operating_point": point, "outputs": outputs(pipeline, MORE_TEXTS)}


def refitted(version, annotations, output):
    model, method = REFITS[annotations]
    api.fit(version / model, version / annotations, output, method=method, coverage=0.6)
    return answers(output)


def _classifiers(target):
    for name, labels in MODELS.items():
        tiny.save_model(name, labels=labels)
    options = {"sts_model": "sts", "method": "stacked", "train": tiny.pairs(60, seed=1)}
    api.calibrate("model", tiny.pairs(60), target / "classifier", coverage=0.5, **options)
    # Steps too small to move a float32 leave the second model with weights that can be remade.
    tiny.save_model("base", labels=("wrong", "right"))
    Path("still.cfg").write_text('[training]\nbase_model = "base"\nlearning_rate = 1e-60\n')
    options = {"method": "calib-t", "config": "still.cfg", "coverage": 0.5}
    api.calibrate("model", tiny.pairs(300), target / "calib-t", **options)


def _cats(target):
    for component in ("tests_cue_cats", "tests_word_cats"):
        nlp = spacy.blank("en")
        nlp.add_pipe(component)
        nlp.to_disk(component)
    Path("forest.cfg").write_text("[forest]\ntrees = 3\n")
    cats = "tests_cue_cats"
    api.annotate(cats, tiny.pairs(20), target / "annotations.jsonl")
    api.calibrate(cats, tiny.pairs(80), target / "forest", method="forest", config="forest.cfg")
    api.calibrate(cats, tiny.pairs(300), target / "blend")
    api.calibrate(cats, tiny.pairs(300), target / "certified", method="stacked", max_risk=0.1)
    per_label = target / "per-label"
    api.calibrate(cats, tiny.pairs(300), per_label, max_risk=0.1, for_labels=["same"])
    api.threshold(per_label, output=per_label, threshold=0.999, for_labels=["different"])
    options = {"method": "stacked", "coverage": 0.5}
    api.calibrate("tests_word_cats", word_rows(150), target / "shared", **options)
    options |= {"sts_model": "sts", "second_opinions": ["tests_word_cats"], "unfamiliar": 0.2}
    api.calibrate(cats, tiny.pairs(120), target / "outside", **options)


def _later_kinds(target):
    options = {"sts_model": "sts", "method": "stacked", "shortlist": 0.8}
    api.calibrate("tests_word_cats", word_rows(150), target / "shortlist", **options)
    rows = [row | {"label": "yes" if row["label"] == "same" else "no"} for row in tiny.texts(60)]
    shutil.copytree("model", "nli")  # The same weights, so that `with_weights` can make them.
    config = Path("nli/config.json")
    config.write_text(config.read_text().replace('"same"', '"entailment"'))
    api.calibrate("nli", rows, target / "zero-shot", zero_shot="w1 {}", sts_model="none")
    tags = [row | {"label": [row["label"]]} for row in tiny.pairs(450)]
    options = {"sts_model": "sts", "method": "per-tag", "multi_label": True, "max_risk": 0.2}
    api.calibrate("tests_cue_cats", tags, target / "tags", **options)


def _cascades(target):
    options = {"sts_model": "none", "method": "maxprob", "unfamiliar": 0}
    api.calibrate("tests_cue_cats", tiny.pairs(100), "first", **options)
    options |= {"method": "stacked"}
    api.calibrate("tests_cue_cats", tiny.pairs(100, seed=1), "second", **options)
    rows = tiny.pairs(400, seed=2)
    api.cascade(["first", "second"], rows, target / "cascade", max_risk=0.1, cost=[1, 5])
    with (
        mock.patch.multiple("spacy_selective.training.student", _WIDTH=4, _HIDDEN=4),
        mock.patch("spacy_selective.judge.cascade.teaching._MOST_NGRAMS", 200),
    ):
        api.distill("first", tiny.pairs(400, seed=3), target / "distilled", max_changed=0.1)


def _spans(target):
    tiny.ruler_pipeline().to_disk("rules")
    gold = tiny.gold_spans(40)
    api.calibrate("rules", gold, target / "logistic", spans="ents", method="logistic")
    api.annotate("rules", gold[:20], target / "spans.jsonl", spans="ents")
    wrong = [{"text": f"{row['text']} or Ada Day", "spans": row["spans"]} for row in gold]
    api.calibrate("rules", wrong, target / "context", spans="ents")
    nlp = ner_pipeline()
    nlp.to_disk("ner")
    docs = nlp.pipe(row["text"] for row in tiny.texts(120))
    early = [
        {"text": d.text, "spans": [[e.start_char, e.end_char, "ORG"] for e in d.ents if e.end < 7]}
        for d in docs
    ]
    api.calibrate("ner", early, target / "ner", spans="ents", method="logistic")
    tiny.save_model("tagger", labels=tiny.IOB, seed=2)
    docs = tiny.tagging("tagger").pipe(row["text"] for row in tiny.texts(300))
    sure = [
        {"text": d.text, "spans": [[e.start_char, e.end_char, e.label_] for e in d.ents[::2]]}
        for d in docs
    ]
    options = {"spans": "ents", "method": "context", "second_opinions": ["tagger"]}
    api.calibrate("tagger", sure, target / "mask", min_recall=0.2, **options)


def main():
    hub.HF_HUB_OFFLINE = True  # With an empty cache too, so that no default encoder is found.
    hub.HF_HUB_CACHE = "no-cache"
    target = Path(__file__).parent.resolve() / f"v{FORMAT_VERSION}"
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        for make in (_classifiers, _cats, _later_kinds, _cascades, _spans):
            make(target)
        found = {path.name: answers(path) for path in sorted(target.iterdir()) if path.is_dir()}
        found |= {name: refitted(target, name, "refitted") for name in REFITS}
    lines = [f"{json.dumps(name)}: {json.dumps(answers)}" for name, answers in found.items()]
    (target / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for pattern in ("**/model.safetensors", "ner/ner/model", "**/tokenizer", ".*.json"):
        for file in list(target.glob(pattern)):
            file.unlink()
    for folder in list(target.rglob("vocab")):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
