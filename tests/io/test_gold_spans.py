import pytest
import spacy
from spacy.tokens import DocBin, Span

from spacy_selective import SelectiveError
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

WORDS = ["Ada", "Vey", "Bo", "left", "#", "Oslo"]
EXPECTED = [("Ada Vey", "PER"), ("Bo", "PER"), ("Oslo", "LOC")]


def read(data, key="ents"):
    return read_gold_spans(Reader(ReadOptions(), "unused"), data, key)


def found(data):
    return [[(e.texts[0][s.start : s.end], s.label) for s in e.spans] for e in data.examples]


@pytest.mark.parametrize(
    "tags",
    ["I-PER I-PER B-PER O O I-LOC", "B-PER I-PER B-PER O O B-LOC", "B-PER L-PER U-PER O O U-LOC"],
)
@pytest.mark.parametrize(
    "line", ["{word}\t{tag}", "{word} NNP B-NP {tag}", "{n}\t{word}\t{tag}\t-\tname"]
)
def test_conll_schemes_and_layouts(tmp_path, tags, line):
    tokens = zip(WORDS, tags.split(), strict=True)
    sentence = "".join(
        line.format(n=n, word=w, tag=t) + "\r\n" for n, (w, t) in enumerate(tokens, 1)
    )
    (tmp_path / "gold").write_text(f"-DOCSTART- O\n\n{sentence}\t\n{sentence}")
    assert found(read(tmp_path / "gold")) == [EXPECTED] * 2


def test_conll_comments_give_the_text_and_the_documents(tmp_path):
    sentences = ["# newdoc id = a\n# text = Bo's\nBo\tB-PER\n's\tO\n", "x\tO\n", "# newdoc\ny\tO\n"]
    (tmp_path / "gold").write_text("\n".join(sentences))
    data = read(tmp_path / "gold")
    assert data.texts == [("Bo's",), ("x",), ("y",)]
    assert data.groups[0] == data.groups[1] != data.groups[2]


def test_a_broken_conll_line_is_named(tmp_path):
    (tmp_path / "gold").write_text("a O\nb B-PER\nc O\nd\n")
    with pytest.raises(SelectiveError, match="line 4: It has no token with a tag"):
        read(tmp_path / "gold")


def test_prodigy_rows():
    span = {"start": 0, "end": 3, "label": "PER", "token_start": 0}
    rows = [{"text": "Bo left", "spans": [span], "answer": x} for x in ("accept", "ignore")]
    assert found(read([*rows, {"text": "None here"}])) == [[("Bo", "PER")], []]


def test_docbin_entities_and_groups(tmp_path):
    doc = spacy.blank("en")(" ".join(WORDS))
    doc.ents = [Span(doc, 0, 2, "PER")]
    doc.spans["sc"] = [Span(doc, 0, 1, "PER"), Span(doc, 0, 2, "ORG")]
    DocBin(docs=[doc]).to_disk(tmp_path / "gold.spacy")
    assert found(read(tmp_path / "gold.spacy")) == [[("Ada Vey", "PER")]]
    assert found(read(tmp_path / "gold.spacy", "sc")) == [[("Ada", "PER"), ("Ada Vey", "ORG")]]


@pytest.mark.parametrize("label", [{"name": "PER"}, [["PER"]], ["PER", None], ["PER", " "]])
@pytest.mark.parametrize("before", ["a", "\U0001f600"])
def test_a_label_that_is_no_name_is_refused(before, label):
    rows = [{"text": f"{before} Ada", "spans": [{"start": 3, "end": 6, "label": label}]}]
    with pytest.raises(SelectiveError, match="needs a start, an end and a label"):
        read(rows)
