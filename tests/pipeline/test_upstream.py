"""A selector notices any change before it in the pipeline, and no change that is none."""

import warnings
from pathlib import Path

import pytest
import spacy
import torch
from spacy.language import Language
from spacy.tokens import Doc, Span

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning

from .. import tiny
from ..formats import make
from ..formats.make import ner_pipeline, with_weights

TEXTS = [row["text"] for row in tiny.texts(60, seed=3)]


def verdicts(nlp, texts=TEXTS):
    ents = [ent for doc in nlp.pipe(texts) for ent in doc.ents]
    return [value for ent in ents for value in (ent.text, ent.label_, ent._.calibrated_conf)]


def is_certified(nlp):
    return nlp.get_pipe("selective_spans").operating_point["overall"]["certified"]


def own_gold(nlp, count=150, key="ents"):
    """What the pipeline proposes early in a text is right."""
    docs = nlp.pipe(row["text"] for row in tiny.texts(count))
    return [
        {
            "text": doc.text,
            "spans": [
                [span.start_char, span.end_char, span.label_]
                for span in (doc.ents if key == "ents" else doc.spans[key])
                if span.end < 6
            ],
        }
        for doc in docs
    ]


@pytest.mark.parametrize("use_upper", [True, False])
def test_a_ruler_before_ner_with_labels_that_ner_lacks(use_upper, tmp_path):
    nlp = ner_pipeline()
    if not use_upper:
        nlp = spacy.blank("en")
        nlp.add_pipe("ner", config={"model": {"use_upper": False}}).add_label("ORG")
        spacy.util.fix_random_seed(0)
        nlp.initialize()
    patterns = [{"label": "EARLY", "pattern": "w3"}, {"label": "LATE", "pattern": "Zed", "id": "z"}]
    nlp.add_pipe("entity_ruler", before="ner").add_patterns(patterns)
    nlp.to_disk(tmp_path / "model")
    gold = own_gold(nlp)
    api.calibrate(tmp_path / "model", gold, tmp_path / "out", spans="ents", method="context")
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        served = spacy.load(tmp_path / "out")
        early = verdicts(served)
        assert api.score(served, ["Zed w3 w1"])[0]["spans"][0]["label"] == "LATE"
        late = verdicts(served)
        assert (late[::3], late[1::3]) == (early[::3], early[1::3])
        assert [value is None for value in late] == [value is None for value in early]
        served.to_disk(tmp_path / "again")
        assert verdicts(spacy.load(tmp_path / "again")) == late
    # The saved ner gives the scores that it gave while it was calibrated.
    api.annotate(tmp_path / "model", gold, tmp_path / "before.jsonl", spans="ents")
    api.annotate(tmp_path / "out", gold, tmp_path / "after.jsonl", spans="ents")
    before, after = (
        [row["features"]["score"] for row in tiny.read_jsonl(tmp_path / name)[1:]]
        for name in ("before.jsonl", "after.jsonl")
    )
    assert after == pytest.approx(before, abs=1e-4)


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    folder, nlp = tmp_path_factory.mktemp("upstream"), tiny.ruler_pipeline()
    nlp.add_pipe("attribute_ruler", first=True).add([[{"LOWER": "met"}]], {"POS": "VERB"})
    nlp.add_pipe("sentencizer", first=True)
    nlp.add_pipe("span_ruler").add_patterns(tiny.PATTERNS)
    nlp.to_disk(folder / "model")
    options = {"spans": "ents", "max_risk": 0.3, "method": "logistic"}
    api.calibrate(folder / "model", tiny.gold_spans(200), folder / "out", **options)
    return folder / "out"


def replace_patterns(ruler):
    ruler.clear()
    ruler.add_patterns(
        [pattern | {"pattern": pattern["pattern"] + "s"} for pattern in tiny.PATTERNS]
    )


def replace_one_pattern(ruler):
    ruler.remove("good")
    ruler.add_patterns([{"label": "ORG", "pattern": "room", "id": "good"}])


def replace_attributes(ruler):
    ruler.clear()
    ruler.add([[{"LOWER": "met"}]], {"POS": "NOUN"})


def reorder(nlp):
    nlp.remove_pipe("sentencizer")
    nlp.add_pipe("sentencizer", after="attribute_ruler")


CHANGES = {
    "more was added": lambda nlp: nlp.add_pipe("entity_ruler", "more", first=True),
    "merge_entities was added": lambda nlp: nlp.add_pipe("merge_entities", after="entity_ruler"),
    "last runs after it": lambda nlp: nlp.add_pipe("entity_ruler", "last"),
    "attribute_ruler does not run": lambda nlp: nlp.disable_pipe("attribute_ruler"),
    "sentencizer does not run": lambda nlp: nlp.remove_pipe("sentencizer"),
    "trace_entity_ruler does not": lambda nlp: nlp.disable_pipe("selective_trace_entity_ruler"),
    "entity_ruler has other patterns": lambda nlp: replace_patterns(nlp.get_pipe("entity_ruler")),
    "ruler has other patterns": lambda nlp: replace_one_pattern(nlp.get_pipe("entity_ruler")),
    "span_ruler has other patterns": lambda nlp: replace_patterns(nlp.get_pipe("span_ruler")),
    "attribute_ruler has other": lambda nlp: replace_attributes(nlp.get_pipe("attribute_ruler")),
    "overwrite = True": lambda nlp: setattr(nlp.get_pipe("entity_ruler"), "overwrite", True),
    "another order": reorder,
    "lost_string_patterns": lambda nlp: (ruler := nlp.get_pipe("entity_ruler")).from_bytes(
        ruler.to_bytes()
    ),
    "word vectors": lambda nlp: nlp.vocab.set_vector("Acme", torch.ones(4).numpy()),
}


@pytest.mark.filterwarnings("ignore:.*W036")
@pytest.mark.parametrize("message", CHANGES)
def test_a_change_upstream_voids_the_certificate(certified, message, tmp_path):
    nlp = spacy.load(certified)
    nlp("Acme met Ada")
    assert is_certified(nlp)
    CHANGES[message](nlp)
    with pytest.warns(SelectiveWarning, match=f"{message}.*void"):
        nlp("Acme met Ada")
    assert not is_certified(nlp)
    nlp.to_disk(tmp_path)
    if message == "lost_string_patterns":  # Saving and loading brings them back.
        assert is_certified(spacy.load(tmp_path))
        return
    with pytest.warns(SelectiveWarning, match=message):
        assert not is_certified(spacy.load(tmp_path))


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("span_ruler.spans_filter", {"@misc": "spacy.first_longest_spans_filter.v1"}),
        ("span_ruler.ents_filter.@misc", "spacy.prioritize_new_ents_filter.v1"),
        ("sentencizer.punct_chars", ["!"]),
        ("selective_trace_entity_ruler.annotator", "other"),
    ],
)
def test_a_nested_setting_is_watched_too(certified, setting, value):
    with pytest.warns(SelectiveWarning, match=f"{setting.split('.')[0]} has .*void"):
        assert not is_certified(spacy.load(certified, config={f"components.{setting}": value}))


def test_the_docs_of_another_pipeline_void_the_certificate_while_they_come(certified):
    nlp, other = spacy.load(certified), tiny.ruler_pipeline()
    for name in ("selective_trace_entity_ruler", "selective_spans"):
        other.add_pipe(name, source=nlp)
    with pytest.warns(SelectiveWarning, match="Docs of another pipeline"):
        api.score(other, ["Acme met Ada"])
    assert not is_certified(other)
    nlp("Acme met Ada")
    assert is_certified(nlp)


def test_a_pipeline_of_format_1_knows_what_ran(tmp_path):
    folder = with_weights(Path(make.__file__).parent / "v1", tmp_path) / "logistic"
    with pytest.warns(SelectiveWarning, match="selective_trace_input does not run"):
        nlp = spacy.load(folder, disable=["selective_trace_input"])
    nlp.enable_pipe("selective_trace_input")
    assert nlp.get_pipe("selective_spans").judge.departures() == []


def test_a_second_calibration_and_a_later_component_change_nothing(certified, tmp_path):
    api.calibrate(certified, tiny.gold_spans(60), tmp_path / "both", spans="ruler")
    with warnings.catch_warnings(action="error", category=SelectiveWarning):
        nlp = spacy.load(tmp_path / "both")
        nlp.add_pipe("merge_entities")
        nlp("Acme met Ada")
    assert is_certified(nlp)


@pytest.fixture(scope="module")
def with_transformer(encoder, tmp_path_factory):
    folder, nlp = tmp_path_factory.mktemp("transformer"), spacy.blank("en")
    nlp.add_pipe("transformer", config={"model": {"name": encoder}})
    listener = {
        "@architectures": "spacy-transformers.TransformerListener.v1",
        "pooling": {"@layers": "reduce_mean.v1"},
    }
    model = {"@architectures": "spacy.TextCatCNN.v2", "exclusive_classes": True}
    textcat = nlp.add_pipe("textcat", config={"model": model | {"tok2vec": listener}})
    for label in ("same", "different"):
        textcat.add_label(label)
    nlp.initialize()
    nlp.to_disk(folder / "model")
    api.annotate(folder / "model", tiny.texts(60), folder / "rows.jsonl")
    api.fit(folder / "model", folder / "rows.jsonl", folder / "out")
    return folder


@pytest.mark.parametrize("position", [0, 7, -1])
def test_changed_torch_weights_end_the_selector(with_transformer, position, tmp_path):
    nlp = spacy.load(with_transformer / "out")
    assert nlp("w1 w2")._.calibrated_conf is not None
    nlp.to_disk(tmp_path / "out")
    with torch.no_grad():
        list(nlp.get_pipe("transformer").model.transformer.parameters())[position].add_(0.5)
    with pytest.warns(SelectiveWarning, match="drops its selector"):
        assert nlp("w1 w2")._.calibrated_conf is None
    nlp.get_pipe("transformer").to_disk(tmp_path / "out/transformer")
    with pytest.raises(SelectiveError, match="other weights of transformer"):
        spacy.load(tmp_path / "out")
    with pytest.raises(SelectiveError, match="made by another model"):
        api.fit(tmp_path / "out", with_transformer / "rows.jsonl", tmp_path / "refit")


@pytest.mark.parametrize("factory", ["spancat", "spancat_singlelabel"])
def test_a_span_categorizer_gives_its_scores(factory, tmp_path):
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    suggester = {"@misc": "spacy.ngram_suggester.v1", "sizes": [1]}
    nlp.add_pipe(factory, config={"suggester": suggester}).add_label("ORG")
    nlp.initialize()
    nlp.to_disk(tmp_path / "model")
    gold = own_gold(nlp, 30, "sc")
    api.annotate(tmp_path / "model", gold, tmp_path / "rows.jsonl", spans="sc")
    scores = [row["features"]["score"] for row in tiny.read_jsonl(tmp_path / "rows.jsonl")[1:]]
    docs = nlp.pipe(row["text"] for row in gold)
    assert scores == [x for doc in docs for x in doc.spans["sc"].attrs["scores"].ravel().tolist()]
    api.fit(tmp_path / "model", tmp_path / "rows.jsonl", tmp_path / "out", method="logistic")
    setting = {"components.selective_spans.remove_abstained": True}
    group = spacy.load(tmp_path / "out", config=setting)(gold[0]["text"]).spans["sc"]
    assert 0 < len(group) == len(group.attrs["scores"]) < len(nlp(gold[0]["text"]).spans["sc"])


@pytest.fixture
def own_extension():
    undo = []

    def set_extension(kind, name, **settings):
        default, _, getter, setter = kind.get_extension(name)
        ours = {"getter": getter, "setter": setter} if getter else {"default": default}
        undo.append(lambda: kind.set_extension(name, force=True, **ours))
        kind.set_extension(name, force=True, **settings)

    yield set_extension
    for step in undo:
        step()


@pytest.mark.parametrize("settings", [{"default": False}, {"getter": lambda _: False}])
@pytest.mark.parametrize(("kind", "name"), [(Doc, "abstain"), (Span, "annotator")])
def test_an_extension_of_the_users_own_is_refused_and_kept(
    calibrated, entities, own_extension, kind, name, settings
):
    own_extension(kind, name, **settings)
    theirs, text = kind.get_extension(name), "Acme w1 ||| yes w1"
    clashing, other = (calibrated, entities) if kind is Doc else (entities, calibrated)
    nlp = spacy.load(clashing)
    with pytest.raises(SelectiveError, match=f"Other code uses {kind.__name__}._.{name}"):
        nlp(text)
    assert kind.get_extension(name) == theirs
    assert len(api.score(nlp, [text])) == 1
    assert spacy.load(other)(text).text == text


@Language.component("tests_signs_its_work")
def signs_its_work(doc):
    doc._.abstain = "ask Ada"
    for ent in doc.ents:
        ent._.annotator = "Ada"
    return doc


def test_a_value_that_other_code_set_is_not_overwritten(calibrated, entities):
    for folder, name in ((calibrated, r"Doc._.abstain"), (entities, r"Span._.annotator")):
        nlp = spacy.load(folder)
        twice = nlp(nlp("Acme w1 ||| yes w1"))
        assert twice._.abstain is not None or twice.ents[0]._.annotator == "entity_ruler:good"
        nlp.add_pipe("tests_signs_its_work", before=nlp.pipe_names[-1])
        with pytest.raises(SelectiveError, match=name):
            nlp("Acme w1 ||| yes w1")
