"""A text that is too long for a model is read in windows."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spacy_selective.model.classifier import Classifier, LoadOptions
from spacy_selective.model.inference import Backend
from spacy_selective.model.windows import Passages, windows

from .. import tiny

WORDS = st.lists(st.sampled_from([*tiny.WORDS, "a,b.c", "\n\n", "漢字", "x" * 40]), max_size=300)


@pytest.fixture(scope="module")
def classifier(nli):
    return Classifier.load(nli, LoadOptions(windows=True))


@given(st.integers(0, 3000), st.integers(1, 600), st.sampled_from([4, 16]))
def test_the_kept_parts_tile_the_tokens(length, room, overlap):
    found = list(windows(length, room, overlap))
    assert [n for x in found for n in range(length)[x.kept]] == list(range(length))
    for read, kept in found:
        assert read.start <= kept.start < kept.stop <= read.stop == read.start + min(room, length)


@given(WORDS, st.sampled_from([(), ("yes no",)]), st.booleans())
def test_passages_fit_and_leave_nothing_out(classifier, words, other, is_first):
    text = " ".join(f"{word} n{number}" for number, word in enumerate(["w1"] * 3 + words))
    passages = Passages.of([(text, *other) if is_first else (*other, text)], classifier.encoder)
    assert not any(row.truncated for row in classifier.encoder.encode(passages.rows))
    read = {word for row in passages.rows for word in row[0 if is_first else -1].split()}
    assert read >= {f"n{number}" for number in range(len(words))}
    assert all(len(row) == 1 + len(other) and {*other} <= {*row} for row in passages.rows)
    assert passages.weights.sum() == pytest.approx(1)


def test_short_rows_are_as_without_windows_and_a_long_one_is_the_mean(classifier, nli):
    rows = [("w1 w2",), ("yes " * 70 + "no " * 70,), ("w3",)]
    found = classifier.infer(rows, Backend(), [1])
    plain = Classifier.load(nli, LoadOptions()).infer(rows, Backend(), [1])
    assert found.logits[::2] == pytest.approx(plain.logits[::2], abs=1e-5)
    assert (found.truncated.any(), plain.truncated[1], found.states.shape[0]) == (False, True, 3)
    first, *_, last = found.windows[1]
    assert first == pytest.approx(classifier.infer([("yes " * 60,)], Backend()).logits[0], abs=1e-4)
    assert last == pytest.approx(classifier.infer([("no " * 60,)], Backend()).logits[0], abs=1e-4)
    assert (found.windows[1].min(0) < found.logits[1]).all()


def test_what_the_model_does_not_see_has_no_weight(classifier):
    passages = Passages.of([("yes" + " " * 4000 + "no " * 199,)], classifier.encoder)
    has_body = np.array(["no" in text for (text,) in passages.rows])
    assert passages.weights[~has_body].tolist() == pytest.approx([1 / 200])


def test_a_long_text_without_tokens_is_read(classifier):
    assert Passages.of([("\u200b " * 20_000,)], classifier.encoder).weights.sum() == pytest.approx(
        1
    )


def test_a_pair_of_two_long_texts_is_truncated(classifier):
    assert classifier.infer([("w1 " * 90, "w2 " * 90)], Backend()).truncated.all()


def test_the_gradient_is_that_of_the_mean_logits(nli):
    classifier = Classifier.load(nli, LoadOptions(windows=True))
    rows, gold = [("w1 w2",), ("yes w3 " * 40 + "no " * 50,)], np.array([0, 2])
    loss = classifier.backprop(rows, gold, dropout=False)
    ours = [weight.grad.clone() for weight in classifier.module.parameters()]
    classifier.module.zero_grad()
    passages = classifier.passages(rows)
    ids = [torch.tensor([row.ids]) for row in classifier.encoder.encode(passages.rows)]
    logits = torch.cat([classifier.module(x).logits for x in ids])
    logits = logits * torch.tensor(passages.weights)[:, None]
    means = torch.stack([logits[0], logits[1:].sum(0)])
    (expected := torch.nn.functional.cross_entropy(means, torch.tensor(gold))).backward()
    assert loss == pytest.approx(expected.item(), abs=1e-4)
    for got, weight in zip(ours, classifier.module.parameters(), strict=True):
        assert torch.allclose(got, weight.grad, atol=1e-4)
