"""A redacted text keeps its lines, and placeholders say who is who."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacy_selective.io.escaping import escape_row
from spacy_selective.tasks.spans.placeholders import Labelled, with_placeholders
from spacy_selective.tasks.spans.redaction import blanked, united

STRETCHES = st.lists(st.tuples(st.integers(0, 25), st.integers(1, 9)), max_size=5)


def replaced(marked):
    """In `marked`, {...} is masked and <LABEL:...> is a span."""
    text, mask, spans, starts = "", [], [], {}
    for part in re.split(r"([{}>]|<[\w ]+:)", marked):
        if part[:1] in ("{", "<"):
            starts[part[0]] = len(text), part[1:-1]
        elif part == "}":
            mask.append([starts["{"][0], len(text)])
        elif part == ">":
            spans.append(Labelled(starts["<"][0], len(text), starts["<"][1]))
        else:
            text += part
    return with_placeholders(text, mask, spans)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("{<PER:Zoë Day>}, {<PER:Bo>}, {<PER:ZOE  DAY's>}", "[PER_1], [PER_2], [PER_1]"),
        ("{Day} is {<PER:Ada Day>}, or {<PER:Ada>}", "[PER_1] is [PER_1], or [PER_1]"),
        ("{<PER:Ada Day>}, {<PER:Bo Day>}, {Day}, {Bo}", "[PER_1], [PER_2], [PER_3], [PER_2]"),
        ("{<PER:A B C>}, {<PER:B C>}, {C}", "[PER_1], [PER_1], [PER_1]"),
        ("{<LOC:New York>}, {<LOC:York>}, {new york}", "[LOC_1], [LOC_2], [LOC_1]"),
        ("{<TEL:(555) 0199>}, {<TEL:555-0199>}, {<TEL:555-0188>}", "[TEL_1], [TEL_1], [TEL_2]"),
        ("{<TO:a.b@x.org>}, {<TO:ab@x.org>}, {<TO:A.B@X.org>}", "[TO_1], [TO_2], [TO_1]"),
        ("{<PER:Paris Day>} in {<LOC:Paris>}", "[PER_1] in [LOC_1]"),
        ("{<LOC:Ada>}, {<PER:Ada>}, {<PER:Ada>}", "[PER_1], [PER_1], [PER_1]"),
        ("{<PER:Ada>'s, <work of art:Emma>}.", "[PER_1] [WORK_OF_ART_1]."),
        ("{<PER:Ada>}: {thank you Ada} {Thank you}", "[PER_1]: [MASKED_1] [PER_1] [MASKED_1]"),
        (
            "{<PER:Ada>}: {ada@x.org} {-} <ORG:{Ada} Ltd>",
            "[PER_1]: [MASKED_1] [MASKED_2] [PER_1] Ltd",
        ),
        ("{<PER:Ada\r\n  Day>\n\nso\nlong} x", "[PER_1]\r\n  \n\n[MASKED_1]\n[MASKED_2] x"),
        ("<PER:{Ada}\n>x", "[PER_1]\nx"),
        ("[PER_1] and [per_3] met {<PER:Ada> <PER:Bo>}", "[PER_1] and [per_3] met [PER_2] [PER_4]"),
        ("{<PER:राम>} {<PER:रमा>}", "[PER_1] [PER_2]"),
    ],
)
def test_placeholders(marked, expected):
    assert replaced(marked) == expected


@given(st.text("ab'-s \n\r\u2028", min_size=35, max_size=35), STRETCHES, STRETCHES)
def test_nothing_masked_is_readable_and_all_else_stays(text, stretches, spans):
    mask = united([(start, start + size) for start, size in stretches])
    blocks = blanked(text, mask)
    named = with_placeholders(text, mask, [Labelled(a, a + size, "PER") for a, size in spans])
    shown = "".join(x for n, x in enumerate(text) if not any(a <= n < b for a, b in mask))
    assert len(blocks) == len(text)
    for redacted in (blocks, named):
        assert re.sub(r"\[\w+]|█|\s", "", redacted) == re.sub(r"\s", "", shown)
        assert re.findall("[\n\r\u2028]", redacted) == re.findall("[\n\r\u2028]", text)


def test_a_table_moves_a_mask_that_runs_across_lines():
    row = {"redacted": blanked("- Ada \n Day x", [[2, 11]]), "mask": [[2, 11]]}
    assert escape_row(row) == {"redacted": "'- ███ \n ███ x", "mask": "[[3, 12]]"}
