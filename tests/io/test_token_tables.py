"""Tables with a token a row. The rows are model-written and model-labelled."""

import json

import pandas as pd
import pytest

import spacy_selective as api
from spacy_selective import SelectiveError
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

from .files import table
from .test_exports import CASES, labelled, labels, spanned, spans

TOKENS = [
    [("Ada", "B-PER"), ("Lee", "I-PER"), ("said", "O"), ('"', "O"), ("NA", "O"), (",", "O")],
    [("Oslo", "B-LOC"), ("Rome", "B-LOC"), ("text", "O")],
    [("No", "O"), ("one", "O")],
]


LAYOUTS = {
    "Sentence #,Word,POS,Tag": lambda s, n, word, tag: [f"Sentence: {s}" * (not n), word, "X", tag],
    "doc_id,sent_id,token,ner_tag": lambda s, n, word, tag: [s // 2, s % 2, word, tag],
    "tag,word,tweet": lambda s, n, word, tag: [tag, word, f"t{s}"],
    "nr,Wort,NE": lambda s, n, word, tag: [n + 1, word, tag],
    "sentence_id,text,label": lambda s, n, word, tag: [s, word, tag.strip("O")],
    "sentence_id,word,chunk,ner": lambda s, n, word, tag: [s, word, "B-NP" if n else "O", tag],
    "token,label": lambda s, n, word, tag: [word, tag],
}


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("header", LAYOUTS)
def test_layouts_of_a_token_a_row(header, delimiter, file):
    rows = [header.split(",")]
    for number, sentence in enumerate(TOKENS):
        rows += [LAYOUTS[header](number, n, *token) for n, token in enumerate(sentence)]
        rows += [[]] * (header == "token,label")
    path = file(table(*rows, delimiter=delimiter), "a.csv" if delimiter == "," else "a.tsv")
    assert spans(path) == [[("Ada Lee", "PER")], [("Oslo", "LOC"), ("Rome", "LOC")], []]
    assert spanned(path).texts[0] == ('Ada Lee said " NA ,',)


@pytest.mark.parametrize(
    ("first", "second", "label"), [("B", "I", "ENTITY"), ("PER-B", "PER-I", "PER"), ("E", "E", "E")]
)
def test_other_spellings_of_a_tag(first, second, label, file):
    path = file(f"sentence_id, word, tag\n1, Ada, {first}\n1, Lee, {second}\n1, ran, O\n")
    assert spans(path) == [[("Ada Lee", label)]]


def test_a_table_of_texts_is_not_taken_for_tokens(file):
    rows = "it is too cold,heat,B-12\nthe lamp is out,light,O\nno water in here,pipes,\n"
    assert labelled(file("text,label,room\n" + rows)).labels == ["heat", "light", "pipes"]


def test_tokens_without_a_header_or_without_tags(file, entities, tmp_path):
    lines = (CASES / "token-a-row.csv").read_text().splitlines()
    gold = spans(CASES / "token-a-row.csv")
    assert spans(file("\n".join(lines[1:])), no_header=True) == gold
    assert spans(file("\n".join(lines[1:]).replace(",", "\t"), "a.tsv")) == gold
    assert spans(pd.read_csv(CASES / "token-a-row.csv")) == gold
    untagged = file("\n".join(line.rpartition(",")[0] for line in lines))
    assert api.apply(entities, untagged, tmp_path / "out.jsonl").rows == 4
    targets = (
        "sentence,token,label\nIt was a bank holiday,bank,easy\nIt was a bank holiday,was,hard"
    )
    assert labels(file(targets))[0] == ("It was a bank holiday", "easy")


def test_a_bad_token_costs_its_sentence_and_unclear_sentences_are_refused(file, tmp_path):
    text = (CASES / "token-a-row.csv").read_text()
    reader = Reader(ReadOptions(skip_bad_rows=True), tmp_path / "out")
    rows = read_gold_spans(reader, file(text.replace("2,van,O", "2,,,O")), "ents")
    assert len(rows) == 3 and list(reader.bad_lines) == [12]
    with pytest.raises(SelectiveError, match="line 12: Its token has no tag like O"):
        spans(file(text.replace("2,van,O", "2,van,")))
    with pytest.raises(SelectiveError, match="nothing shows where a sentence ends"):
        spans(file("word,tag\n" + "Ada,B-PER\nran,O\n" * 600))
    with pytest.raises(SelectiveError, match="Sort the rows"):
        spans(file("sentence_id,word,tag\n" + "1,Ada,B-PER\n2,ran,O\n" * 20))


def test_labels_of_words_are_read_for_a_classifier(file):
    text = "这家餐厅的菜很好吃但是服务很慢"
    assert labels(file(f"sentence,word,label\n{text},菜,好\n{text},服务,差\n"))[1] == (text, "差")
    rows = "sentence,word,label\nyou are a star,star,N\nyou are a star,you,O\n"
    assert labelled(file(rows)).labels == ["N", "O"]
    path = file("sentence_id,word,label\n1,bad,negative\n1,joy,positive\n")
    with pytest.raises(SelectiveError, match=r'Name it with text_a="word"\.'):
        labels(path)
    assert labels(path, text_a="word") == [("bad", "negative"), ("joy", "positive")]


def test_tokens_of_other_notes_and_annotators_are_other_sentences(file):
    words = ["Ada", "ran", "home", "again"]
    rows = [[note, 0, w, "B-PER" if w == "Ada" else "O"] for note in "xy" for w in words]
    path = file(table(["note_id", "sentence_id", "word", "tag"], *rows))
    assert spans(path) == [[("Ada", "PER")]] * 2
    rows = [
        [who, 0, w, "B-PER" if w == "Ada" and who != "x" else "O"] for who in "xyz" for w in words
    ]
    path = file(table(["annotator", "sentence_id", "word", "tag"], *rows))
    assert spans(path) == [[("Ada", "PER")]] and spanned(path).texts == [(" ".join(words),)]


@pytest.mark.parametrize("blank_sentences", [0, 30, 600])
def test_a_plain_tag_keeps_what_looks_like_a_prefix(blank_sentences, file):
    rows = [[n, word, "O"] for n in range(blank_sentences) for word in ("no", "name")]
    marked = ["E-MAIL", "O", "NAME", "NAME", "O", "U-BAHN", "S-BAHN", "O"]
    rows += [["last", word, tag] for word, tag in zip("abcdefgh", marked, strict=True)]
    path = file(table(["sentence_id", "word", "tag"], *rows))
    assert spans(path)[-1] == [("a", "E-MAIL"), ("c d", "NAME"), ("f", "U-BAHN"), ("g", "S-BAHN")]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ([["NAME", "NAME"], ["E-MAIL", "E-MAIL"], ["O", "NAME"]], [("a b", "E-MAIL")]),
        ([["NAME", "NAME"], ["O", "U-BAHN"], ["O", "NAME"]], [("b", "U-BAHN")]),
        ([["B-PER", "L-PER"], ["O", "U-BAHN"]], [("b", "BAHN")]),
        ([["B-PER", "E-PER"], ["O", "E-PER"]], [("b", "PER")]),
        ([["O", "O"], ["PER-B", "PER-I"]], [("a b", "PER")]),
    ],
)
def test_lists_of_tags_are_read_in_the_scheme_of_the_whole_file(tags, expected, file):
    words = [["x", "y"], ["a", "b"], ["v", "w"]]
    rows = [json.dumps({"tokens": x, "tags": y}) for x, y in zip(words, tags, strict=False)]
    assert spans(file("\n".join(rows), "rows.jsonl"))[1] == expected


@pytest.mark.parametrize(("first", "label"), [("E-MAIL", "E-MAIL"), ("B-MAIL", "MAIL")])
def test_conll_keeps_a_plain_tag_that_looks_prefixed(first, label, file):
    path = file(f"to O\nada {first}\n@x E-MAIL\nnow O\n", "rows.conll")
    assert spans(path) == [[("ada @x", label)]]


@pytest.mark.parametrize("blank_sentences", [0, 600])
def test_prefixes_are_read_without_an_o_and_after_many(blank_sentences, file):
    rows = [[n, word, "O"] for n in range(blank_sentences) for word in ("no", "name")]
    rows += [["last", "a", "B-MAIL"], ["last", "b", "E-MAIL"], ["last", "c", "S-PER"]]
    path = file(table(["sentence_id", "word", "tag"], *rows))
    assert spans(path)[-1] == [("a b", "MAIL"), ("c", "PER")]
