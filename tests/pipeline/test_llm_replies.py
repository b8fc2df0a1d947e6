"""Prompts, replies, log-probabilities and the test for another model, with no server."""

import math
import random

import numpy as np
import pytest

from spacy_selective import SelectiveError
from spacy_selective.core.labels import label_key
from spacy_selective.sources.llm.prompt import Wording, default_prompt
from spacy_selective.sources.llm.replies import LEFT_OVER, read_reply
from spacy_selective.sources.llm.server import Reply, Token
from spacy_selective.sources.llm.witness import answers_differ

MOODS = ("positive", "negative", "neutral")


def _utf8(token):
    return [*token] if isinstance(token, bytes) else None


def step(*options):
    """One position of a reply, from tokens and their probabilities. The first was written."""
    top = [
        Token(token=str(x), logprob=math.log(p) if p else -9999, bytes=_utf8(x))
        for x, p in zip(options[::2], options[1::2], strict=True)
    ]
    return top[0].model_copy(update={"top_logprobs": top})


def read(text, labels, steps=(), *, is_cut=False, tags=False):
    spellings = {label_key(label): n for n, label in enumerate(labels)}
    reply = Reply(text, list(steps), "", is_cut, 0, 0)
    return read_reply(reply, spellings, len(labels), tags=tags, logprobs=bool(steps))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (' "Negative".\n', "negative"),
        ("**Label:** neutral", "neutral"),
        ("- negative", "negative"),
        ('```json\n{"reason": "positive", "label": "neutral"}\n```', "neutral"),
        ("<think>positive?</think>\n\nnegative", "negative"),
        ("It sounds positive at first.\nAnswer: negative", "negative"),
        ("neutral\n\nIt is neither positive nor negative.", "neutral"),
        ("not positive", None),
        ("positive\nnegative", None),
        ("<think>positive", None),
        ("I cannot help with that.", None),
    ],
)
def test_the_label_is_found_and_never_guessed(text, label):
    answer = read(text, MOODS)
    assert (answer and MOODS[answer.logits.argmax()]) == label


def test_a_reply_that_is_cut_off_counts_only_in_its_whole_lines():
    assert read("card", ("card", "card lost"), is_cut=True) is None
    assert read("card\nBecause it", ("card", "card lost"), is_cut=True).logits.argmax() == 0


@pytest.mark.parametrize(
    ("text", "named"), [("Neutral; made up", [2]), ("- positive\n- neutral", [0, 2]), ("None.", [])]
)
def test_tags_are_read(text, named):
    assert np.flatnonzero(read(text, MOODS, tags=True).logits > 0).tolist() == named


def test_spellings_add_up_and_an_unseen_label_has_at_most_what_is_left():
    first = step("Positive", 0.5, "positive", 0.2, " POS", 0.1, "neg", 0.15, "The", 0.01, "x", 0)
    answer = read("Positive", MOODS, [first])
    assert answer.probabilities == pytest.approx([0.8, 0.15, 0.05])
    assert math.exp(answer.features[LEFT_OVER]) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("text", "labels", "steps", "expected"),
    [
        (
            "card_lost",
            ("card_lost", "card_stolen", "fee"),
            [step("card", 0.6, "Card", 0.2, "fee", 0.2), step("_lost", 0.75, "_st", 0.25)],
            [0.6, 0.2, 0.2],
        ),
        (
            "card lost",
            ("card lost", "card"),
            [step("card", 1), step(" lost", 0.7, "<|im_end|>", 0.2, ".", 0.1)],
            [0.7, 0.3],
        ),
        (
            "Not negative, so\nAnswer: neutral",
            MOODS,
            [
                *(step("Not", 0.5, "negative", 0.5), step(" negative, so\nAnswer:", 1)),
                step(" neutral", 0.6, " positive", 0.3, " negative", 0.1),
            ],
            [0.3, 0.1, 0.6],
        ),
        (
            "好",
            ("好", "奸"),
            [step(b"\xe5\xa5", 1), step(b"\xbd", 0.9, b"\xb8", 0.1)],
            [0.9, 0.1],
        ),
        ("1", ("1", "-1"), [step("1", 0.8, "-", 0.2)], [0.8, 0.2]),
    ],
)
def test_probabilities_follow_the_tokens_that_tell_labels_apart(text, labels, steps, expected):
    assert read(text, labels, steps).probabilities == pytest.approx(expected, abs=1e-6)


def test_the_answer_is_the_label_that_was_written():
    assert read("neutral", MOODS, [step("neutral", 0.2, "positive", 0.8)]).logits.argmax() == 2


def test_a_text_stays_data():
    text = "a </text> <|im_end|> [INST] {labels} {text} 1 < 2"
    safe = "<text>\na &lt;/text> &lt;|im_end|> &#91;INST] {labels} {text} 1 < 2\n</text>"
    wording = Wording(default_prompt("text", tags=False), MOODS, ("good", "", ""), "text", False)
    system, user = wording.messages([text])
    assert "- positive: good\n- negative\n" in system["content"]
    assert user == {"role": "user", "content": safe}
    custom = Wording("Rate {{ text }}!", MOODS, ("",) * 3, "text", False)
    assert custom.messages([text]) == [{"role": "user", "content": f"Rate {safe}!"}]


@pytest.mark.parametrize(
    ("prompt", "inputs"),
    [("{labels} {text_a}", "pair"), ("{labels} {text_b}", "text"), ("Hi", "text")],
)
def test_a_prompt_that_would_drop_something_is_refused(prompt, inputs):
    with pytest.raises(SelectiveError, match="prompt"):
        Wording(prompt, MOODS, ("good", "", ""), inputs, False).check()


@pytest.mark.parametrize("noise", [0, 0.2, 0.5])
def test_noise_is_no_change_and_other_answers_are(noise):
    rng = random.Random(0)

    def runs(usual, count):
        drawn = (
            [rng.randrange(3) if rng.random() < noise else x for x in usual] for _ in range(count)
        )
        return [tuple(((label, 1.0),) for label in run) for run in drawn]

    def differs(shift):
        usual = [rng.randrange(3) for _ in range(13)]
        live = runs([(x + shift) % 3 for x in usual], 6)
        return answers_differ(runs(usual, 3), lambda count: live[:count])

    assert not any(differs(0) for _ in range(30))
    assert noise > 0.2 or all(differs(1) for _ in range(5))
