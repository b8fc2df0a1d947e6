"""Other tools' own files. The rows here and in cases/ are model-written and model-labelled."""

import csv
import io
import json
import re

import pandas as pd
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import DocBin

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.datasets.dataset import with_paths_alike
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.datasets.tag_examples import has_several_labels, read_tags
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

from .test_exports import CASES, EXPECTED, labelled, labels, spanned, spans


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


def tagged(data, **options):
    reader = Reader(ReadOptions(**options), "unused")
    assert has_several_labels(reader, data)
    return read_tags(reader, data, None, None)


def tags(data, **options):
    return [list(row.tags) for row in tagged(data, **options).examples]


def table(*rows, delimiter=","):
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def batch(columns, *rows):
    """Return MTurk's CSV for rows of a HIT's name, a status, and the cells of `columns`."""
    header = ["HITId", "Title", "Description", "AssignmentId", "AssignmentStatus", *columns]
    about = ["Sort a message", "Read the message, and choose what it is about"]
    body = ([hit, *about, f"A{n}", *cells] for n, (hit, *cells) in enumerate(rows))
    return table([*header, "Approve", "Reject"], *body)


def test_mturk_counts_work_that_was_not_rejected(file):
    columns = ["Input.tweet", "Answer.mood.label", "Answer.comments"]
    rows = [
        ("H1", "Submitted", "two\nlines", "glad"),
        ("H2", "Approved", "tied", "glad", "{}"),
        ("H1", "Submitted", "two\nlines", "sad", "a fine task", "", "spam"),
        ("H1", "Rejected", "two\nlines", "sad", ""),
        ("H2", "Approved", "tied", "sad", ""),
        ("H3", "Rejected", "pardoned", "sad", "", "x", ""),
        ("H4", "Rejected", "lost", "sad", ""),
    ]
    path, gold = file(batch(columns, *rows)), [("two\nlines", "glad"), ("pardoned", "sad")]
    assert labels(path) == gold and labelled(path).omissions.unsure == 2
    for name in ("mood", "Answer.mood", "Answer.mood.label"):
        assert labels(path, text_a="Input.tweet", label=name) == gold
    assert labels(pd.read_csv(path)) == gold


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        (["Answer.topic"], ["late|lost"]),
        (["Answer.late", "Answer.lost.lost", "Answer.paid"], ["true", "true", "false"]),
        (["Answer.topic.labels"], ['["late","lost"]']),
        (
            ["Answer.topic.late", "Answer.topic.lost", "Answer.topic.paid"],
            ["true", "TRUE", "false"],
        ),
        (["Answer.late.on", "Answer.lost.on", "Answer.paid.on"], ["true", "true", "false"]),
        (["Answer.taskAnswers"], ['[{"topic":{"labels":["late","lost"]}}]']),
        (["Answer.taskAnswers"], ['[{"topic":{"late":true,"lost":true,"paid":false}}]']),
    ],
)
def test_mturk_forms_of_an_answer(columns, cells, file):
    path = file(batch(["Input.text", *columns], ("H1", "Approved", "a", *cells)))
    assert tags(path) == [["late", "lost"]]


def test_mturk_lone_boxes_entities_pairs_and_several_texts_a_hit(file):
    rows = [("H1", "Approved", "a", value) for value in ("true", "false", "false")]
    assert labels(file(batch(["Input.text", "Answer.toxic.on"], *rows))) == [("a", "0")]
    marked = json.dumps([{"endOffset": 3, "label": "PER", "startOffset": 0}])
    path = file(batch(["Input.text", "Answer.ner.entities"], ("H1", "Approved", "Ada ran", marked)))
    assert spans(path) == [[("Ada", "PER")]]
    columns = ["Input.premise", "Input.hypothesis", "Answer.Q1Answer"]
    assert labels(file(batch(columns, ("H1", "Approved", "a", "b", "yes")))) == [("a", "b", "yes")]
    columns = [f"{name}{n}" for name in ("Input.text", "Answer.q") for n in (1, 2, 3)]
    rows = [("H1", "Approved", *"abc", *answers) for answers in ("xyz", "xyy", "yxz")]
    assert labels(file(batch(columns, *rows))) == [("a", "x"), ("b", "y"), ("c", "z")]


def test_jira_lists(file, entities, tmp_path):
    header = ["Summary", "Issue key", "Component/s", "Component/s", "Labels", "Labels"]
    header += ["Description", "Comment", "Comment"]
    rows = [
        ["a", "A-1", "web", "app", "x, y", "z", "more", "hi", "ho"],
        ["b", "A-2", "web", *[""] * 6],
    ]
    path = file(table(header, *rows))
    with pytest.warns(SelectiveWarning, match='Summary is taken for the text.*"Description"'):
        assert tags(path) == [["x, y", "z"], []]
    assert tags(path, label="Component/s") == [["web", "app"], ["web"]]
    assert tags(pd.read_csv(path)) == tags(path)
    api.apply(entities, path, tmp_path / "out.csv")
    assert tags(tmp_path / "out.csv") == tags(path)
    assert tags(file("text,tag,tag\na,x,y\nb,y,\n")) == [["x", "y"], ["y"]]


def test_two_annotators_columns_are_no_list(file):
    with pytest.raises(SelectiveError, match="2 columns named label, and they differ"):
        labels(file("text,label,label\na,x,x\nb,x,y\nc,y,\n"))
    assert labels(file("text,label,label\na,x,x\nb,y,y\n")) == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("shares", [("0.5", "0.51"), ("0,5", "0,75"), ("50%", "67 %"), (0.5, 1.0)])
def test_a_share_over_one_half_is_true(shares, file):
    rows = [["a", *shares, 0.9], ["b", 1, "-1.0", 0.4], ["c", 0, 0, 0]]
    path = file(table(["comment_text", "late", "lost", "confidence"], *rows, delimiter=";"))
    with pytest.warns(SelectiveWarning, match="shares of votes"):
        data = tagged(path)
    assert data.label_names == {"late", "lost"}
    assert data.targets(["late", "lost"]).tolist() == [[0, 1], [1, -1], [0, 0]]


def test_minus_one_is_no_where_there_is_no_zero_and_a_measure_is_no_tag(file):
    data = tagged(file("text,late,lost,sharpness\na,1,-1,0.9\nb,-1,1,0.7\n"))
    assert data.label_names == {"late", "lost"}
    assert data.targets(["late", "lost"]).tolist() == [[1, 0], [0, 1]]


def test_a_cell_that_keeps_a_column_from_being_a_tag_is_named(file):
    rows = "text,late,lost,paid\n" + "a,1,0,0\nb,0,1,1\n" * 2
    with pytest.warns(SelectiveWarning, match=r"paid are not read as tags.*line 6 has 1.5"):
        assert tagged(file(rows + "c,0,0,1.5")).label_names == {"late", "lost"}
    with pytest.raises(SelectiveError, match=r"late, lost, paid are not read as tags.* 6 has 200"):
        labels(file(rows + "Total,200,200,200"))


def test_a_taxonomy_is_spelled_alike_in_all_files():
    tasks = json.loads((CASES / "labelstudio-taxonomy.json").read_text())
    first, second = labelled(tasks[:3]), labelled(tasks[3:])
    assert first.for_labels(["Refund", "Late", "Other"]).labels == ["Refund", "Late", "Other"]
    assert second.for_labels(labelled(tasks).labels).labels == ["Delivery/Other"]
    both = [label for data in with_paths_alike([first, second], ()) for label in data.labels]
    assert both == labelled(tasks).labels


@pytest.mark.parametrize("name", [name for name, rows in EXPECTED.items() if "tags" in rows[0]])
def test_convert_writes_tags(name, tmp_path):
    result, rows = api.convert(CASES / name, tmp_path / "a.spacy"), EXPECTED[name]
    assert result.has_tags and {*result.labels} == {tag for row in rows for tag in row["tags"]}
    docs = DocBin().from_disk(tmp_path / "a.spacy").get_docs(spacy.blank("en").vocab)
    cats = [{tag: float(tag in row["tags"]) for tag in result.labels} for row in rows]
    assert [doc.cats for doc in docs] == cats
    assert tags(tmp_path / "a.spacy") == [sorted(row["tags"]) for row in rows]


def test_convert_leaves_unknown_tags_out(tmp_path):
    rows = iter([{"text": "a", "x": 1, "y": -1}, {"text": "b", "x": 0, "y": 1}])
    api.convert(rows, tmp_path / "a.spacy")
    assert tagged_truth(tmp_path / "a.spacy") == [[1, -1], [0, 1]]
    assert api.convert(
        [{"text": "a", "label": "x;y"}], tmp_path / "b.spacy", multi_label=True
    ).has_tags


def tagged_truth(path):
    return read_tags(Reader(ReadOptions(), ""), path, None, None).targets(["x", "y"]).tolist()


def webanno(*layers):
    return "\n".join(["#FORMAT=WebAnno TSV 3.3", *layers, "", ""]) + "\n"


NER = "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value"
POS = "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue|coarseValue"
EVENT = "#T_SP=my.Event|ROLE_my.Event:args_my.Link|uima.tcas.Annotation|kind|sure"
LAYERED = webanno(POS, NER, EVENT, "#T_RL=webanno.custom.Tie|label|BT_webanno.custom.Event") + (
    "#Sentence.id=s1\n#Text=🎉Oslos Bank\\tof\\r\n#Text=Rome \\\\ won\n"
    "1-1 0-7 🎉Oslos N * _ _ _ _ _ _ _ _\n"
    "1-1.1 2-6 Oslo _ _ Q585 LOC _ _ _ _ _ _\n"
    "1-2 8-12 Bank N * *[1] big\\_ORG\\[2\\][1] _ _ _ _ _ _\n"
    "1-3 13-15 of P * *[1] big\\_ORG\\[2\\][1] _ _ _ _ _ _\n"
    "1-4 17-21 Rome N * *[1]|*[2] big\\_ORG\\[2\\][1]|LOC[2] _ _ _ _ _ _\n"
    "1-5 22-23 \\ S * _ _ _ _ _ _ _ _\n"
    "1-6 24-27 won V * _ _ who 1-2[1] win true tie 1-2\n\n"
    "#Text=Ask Dr.\n"
    "2-1 28-31 Ask V * * * _ _ _ _ _ _\n2-2 32-35 Dr. N * *[3] PER[3] _ _ _ _ _ _\n\n"
    "#Text=Lee\n3-1 36-39 Lee N * *[3] PER[3] _ _ _ _ _ _\n"
)
LAYERED = re.sub(r"(?m)^\d.*", lambda line: line[0].replace(" ", "\t") + "\t", LAYERED)


def in_a_group(path, **options):
    rows = read_gold_spans(Reader(ReadOptions(**options), ""), path, "sc").examples
    return [[(row.texts[0][s.start : s.end], s.label) for s in row.spans] for row in rows], rows


def test_webanno_spans_of_every_kind(file):
    path = file(LAYERED, "a.tsv")
    with pytest.warns(SelectiveWarning, match="1 spans have no label"):
        found, rows = in_a_group(path)
    assert [row.texts[0] for row in rows] == ["🎉Oslos Bank\tof\r\nRome \\ won", "Ask Dr. Lee"]
    bank = ("Bank\tof\r\nRome", "big_ORG[2]")
    assert found == [[("Oslo", "LOC"), bank, ("Rome", "LOC")], [("Dr. Lee", "PER")]]
    assert rows[1].unannotated == ((0, 3),)
    for name in ("Event", "Event.kind", "kind"):
        assert in_a_group(path, label=name)[0] == [[("won", "win")], [], []]
    assert in_a_group(path, label="POS.PosValue")[0][1][0] == ("Ask", "V")


def test_webanno_layers_documents_and_bad_lines(file, entities, tmp_path):
    sentence = "#Text=Ada ran\n1-1\t0-3\tAda\t{}\t_\t\n1-2\t4-7\tran\t_\t{}\t\n"
    bare = webanno("#T_SP=my.Person|", "#T_SP=my.Verb|") + sentence.format("*", "*")
    assert spans(file(bare, "a.tsv")) == [[("Ada", "Person"), ("ran", "Verb")]]
    two = file(webanno("#T_SP=my.A|label", "#T_SP=my.B|label") + sentence.format("x", "y"), "b.tsv")
    with pytest.raises(SelectiveError, match=r"answers for A\.label, B\.label"):
        spans(two)
    assert api.apply(entities, two, tmp_path / "out.jsonl").rows == 1
    case = (CASES / "webanno.tsv").read_text()
    assert len({*spanned(file(case, "c.tsv")).groups}) == 4
    assert (
        len({*spanned(file(case + webanno(NER) + sentence.format("_", "_"), "c.tsv")).groups}) == 2
    )
    with pytest.raises(SelectiveError, match="line 17: Its token is not in the #Text line"):
        spans(file(case.replace("\tMills", "\tMill5"), "d.tsv"))


@settings(max_examples=40)
@given(st.lists(st.text("a🎉\\_[|*;é", min_size=1, max_size=3), min_size=1, max_size=5), st.data())
def test_any_webanno_sentence_is_read_back(tmp_path_factory, words, data):
    first = data.draw(st.integers(0, len(words) - 1))
    last = data.draw(st.integers(first, len(words) - 1))
    escaped = data.draw(st.sampled_from([r"([\\])", r"([\\_[|*;])"]))
    lines, begin = ["#Text=" + re.sub(escaped, r"\\\1", " ".join(words))], 7
    for n, word in enumerate(words):
        end, mark = (
            begin + len(word.encode("utf-16-le")) // 2,
            "X[1]" if first <= n <= last else "_",
        )
        lines.append(f"2-{n + 1}\t{begin}-{end}\t{word}\t{mark}\t")
        begin = end + 1
    path = tmp_path_factory.getbasetemp() / "any.tsv"
    path.write_text(webanno("#T_SP=custom.Span|label") + "\n".join(lines), "utf-8")
    assert spans(path) == [[(" ".join(words[first : last + 1]), "X")]]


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


def test_spans_with_both_offsets_under_one_key():
    forms = [
        [{"name": "Ada", "span": [4, 7], "type": "PER"}],
        [{"name": "Ada Lovelace", "offset": [4, 7], "label": "PER"}],
        [{"span": {"start": 4, "end": 7}, "label": "PER"}],
        {"name": ["Ada"], "span": [[4, 7]], "type": ["PER"]},
        [[[4, 7], "PER"]],
    ]
    assert spans([{"text": "Ask Ada", "entities": x} for x in forms]) == [[("Ada", "PER")]] * 5
    with pytest.raises(SelectiveError, match="the end is exclusive"):
        spans([{"text": "Ask Ada", "entities": [{"name": "Ada", "span": [4, 6], "type": "PER"}]}])


RASA = """\
# A comment
nlu:
  - regex: code
    examples: |
      - [a-z](x)
  - intent: no
    metadata: {mood: flat}
    examples: |
      - to [LA](city:Los Angeles): not [now]{"entity": "time", "role": "from"}
      # later

      -  [Rome][{"entity": "city", "role": "to"}, {"entity": "city", "role": "via"}] [sic] (1)
  - lookup: city
    examples: |
      - Oslo
  - intent: faq/hours
    examples:
    - text: |
        open in [Oslo](city)?
      metadata:
        mood: keen
    - 007
responses:
  utter_faq/hours:
  - text: Always.
"""


@pytest.mark.parametrize("name", ["nlu.yml", "piped"])
def test_rasa_gives_intents_and_entities(name, file):
    path = file(RASA, name)
    assert labels(path) == [
        ("to LA: not now", "no"),
        ("Rome [sic] (1)", "no"),
        ("open in Oslo?", "faq/hours"),
        ("007", "faq/hours"),
    ]
    city = [("Rome", "city")], [("Oslo", "city")]
    assert spans(path) == [[("LA", "city"), ("now", "time")], *city, []]
    assert labelled(path, label="metadata.mood").labels == ["flat", "flat", "keen"]
    assert [row.line for row in labelled(path).examples] == [9, 12, 18, 22]


def test_rasa_faults_and_its_json(file):
    with pytest.raises(SelectiveError, match="line 9: Its entity is not written like"):
        labels(file(RASA.replace('"entity": "time"', "entity: time"), "a.yml"))
    with pytest.raises(SelectiveError, match="line 4: this is not valid YAML"):
        labels(file(RASA.replace("    examples", "\texamples", 1), "a.yml"))
    with pytest.warns(SelectiveWarning, match="line 10: 1 lines of this intent"):
        assert len(labels(file(RASA.replace("# later", "later"), "a.yml"))) == 4
    example = {"text": "to LA", "intent": "go", "entities": [{"start": 3, "end": 5, "entity": "x"}]}
    whole = {"rasa_nlu_data": {"common_examples": [example], "entity_synonyms": [{"value": "a"}]}}
    assert spans(path := file(json.dumps(whole), "a.json")) == [[("LA", "x")]]
    assert labels(path) == [("to LA", "go")]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("mturk-batch.csv", 9),
        ("jira-repeated-labels.csv", 8),
        ("rasa-nlu.yml", 4),
        ("webanno.tsv", 4),
    ],
)
def test_apply_takes_the_texts(name, rows, entities, tmp_path):
    api.apply(entities, CASES / name, tmp_path / "out.jsonl")
    texts = [json.loads(line)["text"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert len(texts) == rows and [*dict.fromkeys(texts)] == [row["text"] for row in EXPECTED[name]]


@pytest.mark.parametrize(
    ("column", "label"),
    [
        ("Answer.spam", "Answer.spam"),
        ("Answer.spam.on", "spam"),
        ("Answer.spam.on", "Answer.spam.on"),
    ],
)
def test_mturk_counts_no_rejected_work_for_a_named_box(column, label, file):
    rows = [
        ("H1", "Approved", "a", "false", "true"),
        *[("H1", "Rejected", "a", "true", "true")] * 2,
    ]
    path = file(batch(["Input.text", column, "Answer.rude"], *rows))
    assert labels(path, label=label) == [("a", "0")]


def test_a_batch_is_known_by_its_answers(file):
    assert labels(file("HITId,Input.text,label\nH1,late,x\n")) == [("late", "x")]
    rows = [("H1", "Approved", "a", "x"), *[("H1", "Rejected", "a", "y")] * 2]
    assert labels(file(batch(["text", "Answer.topic"], *rows))) == [("a", "x")]


def test_several_texts_of_a_hit_are_no_pair_beside_another_question(file):
    columns = [f"{name}{n}" for name in ("Input.text", "Answer.q") for n in (1, 2, 3)]
    path = file(batch([*columns, "Answer.age"], ("H1", "Approved", *"abcxyz", 31)))
    with pytest.raises(SelectiveError, match='Choose with label="q"'):
        labels(path)
    assert labels(path, label="q") == [("a", "x"), ("b", "y"), ("c", "z")]
    assert labels(path, text_a="text3", label="age") == [("c", "31")]


@pytest.mark.parametrize(
    "content",
    [
        "text,mood,neg,pos\na,glad,0,0.7\nb,sad,0.6,0\n",
        "text,mood,first,second\na,1,0.3,0.7\nb,0,0.6,0.4\n",
        "text,mood,model_score\na,1,0.7\nb,0,0\n",
        "text,mood,is_reply\na,1,0\nb,0,1\nc,-1,0\n",
    ],
)
def test_a_label_beside_scores_is_not_taken_for_tags(content, file, tmp_path):
    path, output = file(content), tmp_path / "out.spacy"
    with pytest.raises(SelectiveError, match=r"no label column.*are tags"):
        api.convert(path, output)
    assert not api.convert(path, output, label="mood").has_tags
    assert api.convert(path, output, multi_label=True).has_tags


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


def test_a_sub_token_does_not_shorten_the_span_around_it(file):
    lines = ["#FORMAT=WebAnno TSV 3.2", "#T_SP=webanno.custom.Name|value", "", "#Text=New Yorker"]
    lines += ["1-1\t0-3\tNew\tORG[1]", "1-2\t4-10\tYorker\tORG[1]", "1-2.1\t4-8\tYork\tORG[1]"]
    assert spans(file("\n".join(lines), "a.tsv")) == [[("New Yorker", "ORG")]]


def test_spans_in_a_column_of_another_name_are_pointed_to():
    rows = [{"text": "Ada ran", "mentions": [{"span": [0, 3], "type": "PER"}]}]
    with pytest.raises(SelectiveError, match='pass label="mentions"'):
        spans(rows)
    assert spans(rows, label="mentions") == [[("Ada", "PER")]]


def in_taxonomy(text, *path):
    result = {"from_name": "topic", "value": {"taxonomy": [[*path]]}}
    return {"data": {"text": text}, "annotations": [{"result": [result]}]}


def test_paths_whose_ends_differ_only_in_case_stay_apart():
    tasks = [in_taxonomy("a", "Billing", "Other"), in_taxonomy("b", "Delivery", "other")]
    assert labelled(tasks).labels == ["Billing/Other", "Delivery/other"]


def test_apply_counts_the_gold_as_evaluate_does(file, tmp_path):
    names = ["Billing/Other", "Delivery/Other"]
    rows = [
        {"text": f"row {n}", "guess": names[n % 2], "label": names[(n + (n % 9 == 0)) % 2]}
        for n in range(90)
    ]
    pipeline, output = tmp_path / "pipeline", tmp_path / "out.jsonl"
    api.calibrate("column:guess", rows, pipeline, unfamiliar=0, threshold=0.01)
    votes = [("H1", 0), ("H2", 1), ("H1", 1), ("H1", 0), ("H3", 0), ("H3", 1)]
    work = [(hit, "Approved", hit, names[0], names[n]) for hit, n in [*votes, ("H1", 0)]]
    path = file(batch(["Input.text", "Input.guess", "Answer.topic"], *work))
    result = api.apply(pipeline, path, output, label="topic")
    assert (result.rows, result.risk) == (7, 0.5)
    tasks = [in_taxonomy(text, "Billing", "Other") for text in "ab"]
    for task, name in zip(tasks, names, strict=True):
        task["data"]["guess"] = name
    assert api.apply(pipeline, tasks, tmp_path / "other.jsonl", label="topic").risk == 0.5


@pytest.mark.parametrize(
    "votes",
    [
        [(0, 1, 1, 0), (3, 2, 0, 1), (2, 0, 0, 0), (3, 3, 1, 0)],
        [(0, 1, 1, 0), (3, 0, 0, 1), (2, 0, 0, 0), (3, 1, 1, 0)],
        [("", 1, 1, ""), (3, 2, "", 1), (2, "", "", "")],
        [(0, 1, 2, 0), (3, 2, 0, 3), (2, 0, 0, 0)],
    ],
)
def test_counts_of_votes_are_refused_with_a_fix_that_works(votes, file, tmp_path):
    header, output = ["text", "joy", "anger", "fear", "grief"], tmp_path / "out.spacy"
    path = file(table(header, *([f"row {n}", *row] for n, row in enumerate(votes))))
    for options in ({}, {"multi_label": True}):
        with pytest.raises(SelectiveError, match=r"counts of votes in joy.* 3 has 3.*Divide"):
            api.convert(path, output, **options)
    shares = ([f"row {n}", *((x or 0) / 3 for x in row)] for n, row in enumerate(votes))
    assert tags(file(table(header, *shares))) == [
        [tag for tag, count in zip(header[1:], row, strict=True) if count in (2, 3)]
        for row in votes
    ]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *[(name, (0, 3)) for name in ("_visits", "fold", "retweet_count", "Unnamed: 0")],
        ("visits", (0, 4000)),
        ("annotators", (3, 5)),
    ],
)
def test_other_whole_numbers_are_no_votes(name, cells, file):
    rows = [["text", "late", "lost", name], ["a", 1, 0, cells[0]], ["b", 0, 1, cells[1]]]
    assert tags(file(table(*rows))) == [["late"], ["lost"]]


def test_many_ones_and_no_two_are_no_votes(file):
    rows = [[f"row {n}", n % 2, 1 - n % 2, n % 4] for n in range(30)]
    path = file(table(["text", "late", "lost", "priority"], *rows))
    assert tags(path) == [["lost"], ["late"]] * 15


@pytest.mark.parametrize("blank_sentences", [0, 30, 600])
def test_a_plain_tag_keeps_what_looks_like_a_prefix(blank_sentences, file):
    rows = [[n, word, "O"] for n in range(blank_sentences) for word in ("no", "name")]
    marked = ["E-MAIL", "O", "NAME", "NAME", "O", "U-BAHN", "S-BAHN", "O"]
    rows += [["last", word, tag] for word, tag in zip("abcdefgh", marked, strict=True)]
    path = file(table(["sentence_id", "word", "tag"], *rows))
    assert spans(path)[-1] == [("a", "E-MAIL"), ("c d", "NAME"), ("f", "U-BAHN"), ("g", "S-BAHN")]


@pytest.mark.parametrize("blank_sentences", [0, 600])
def test_prefixes_are_read_without_an_o_and_after_many(blank_sentences, file):
    rows = [[n, word, "O"] for n in range(blank_sentences) for word in ("no", "name")]
    rows += [["last", "a", "B-MAIL"], ["last", "b", "E-MAIL"], ["last", "c", "S-PER"]]
    path = file(table(["sentence_id", "word", "tag"], *rows))
    assert spans(path)[-1] == [("a b", "MAIL"), ("c", "PER")]


@pytest.mark.parametrize(
    ("sides", "question", "items", "named"),
    [
        (("s{}_a", "s{}_b"), "q{}", 3, ("s_a", "s_b")),
        (("s{}_a", "s{}_b"), "q{}_same.label", 2, ("s_a", "s_b")),
        (("s{}_1", "s{}_2"), "Q{}Answer", 3, ("s_1", "s_2")),
        (("sentence1_{}", "sentence2_{}"), "label_{}", 11, None),
        (("{}_premise", "{}_hypothesis"), "{}_label", 2, None),
    ],
)
def test_an_item_has_its_number_anywhere_in_a_name(sides, question, items, named, file):
    numbers = range(1, items + 1)
    gold = [(f"left {n}", f"right {n}", "xy"[n % 2]) for n in numbers]
    columns = [f"Input.{side.format(n)}" for n in numbers for side in sides]
    columns += [f"Answer.{question.format(n)}" for n in numbers]
    cells = [text for row in gold for text in row[:2]] + [row[2] for row in gold]
    path = file(batch(columns, ("H1", "Approved", *cells)))
    options = dict(zip(("text_a", "text_b"), named, strict=True)) if named else {}
    if named:
        with pytest.raises(SelectiveError, match='text_a="{}".* text_b="{}"'.format(*named)):
            labels(path)
    assert labels(path, **options) == gold


def test_the_column_of_all_answers_can_be_named(file):
    def answers(*forms):
        statuses = ["Approved", "Rejected", "Rejected"]
        work = (("H1", x, "a", json.dumps([form])) for x, form in zip(statuses, forms, strict=True))
        return file(batch(["Input.text", "Answer.taskAnswers"], *work))

    path = answers(*({"topic": {"label": label}} for label in "xyy"))
    for name in ("Answer.taskAnswers", "taskAnswers", "Answer.taskAnswers.0.topic.label"):
        assert labels(path, label=name) == [("a", "x")]
    path = answers(*[{"topic": "x", "mood": "y"}] * 3)
    with pytest.raises(SelectiveError, match='Choose with label="topic"'):
        labels(path, label="Answer.taskAnswers")


def test_bigbio_spans_and_passages():
    def marked(label, *pieces):
        return {"type": label, "text": [text[a:b] for a, b in pieces], "offsets": [*pieces]}

    text = "Ada left. New York waits."
    entities = [marked("PER", [0, 3]), marked("LOC", [10, 13], [14, 18])]
    passages = [marked("title", [0, 9]), marked("abstract", [10, 25])]
    document = {"document_id": "1", "passages": passages, "entities": entities, "relations": []}
    for row in ({"text": text, "entities": entities}, document):
        assert spans([row]) == [[("Ada", "PER"), ("New York", "LOC")]]
        assert spanned([row]).texts == [(text,)]
    for row, problem in [
        ({"text": text, "entities": [marked("PER", [0, 3], [10, 13])]}, "in separate pieces"),
        ({"text": f"So {text}", "entities": entities[:1]}, "says that it is 'Ada'"),
        (document | {"passages": passages * 2}, "must follow one another"),
    ]:
        with pytest.raises(SelectiveError, match=problem):
            spans([row])


def folder_of(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def one_name(word, label):
    header = "#FORMAT=WebAnno TSV 3.3\n#T_SP=webanno.custom.Name|value\n\n"
    return f"{header}#Text={word}\n1-1\t0-{len(word)}\t{word}\t{label}\n"


def test_a_folder_of_inception_is_read_if_it_has_one_version(entities, tmp_path):
    files = {
        "annotation/a.txt/INITIAL_CAS.tsv": one_name("Ada", "_"),
        "annotation/a.txt/kim.tsv": one_name("Ada", "ORG"),
        "curation/a.txt/CURATION_USER.tsv": one_name("Ada", "PER"),
        "curation/b.txt/CURATION_USER.tsv": one_name("Oslo", "LOC"),
    }
    project = folder_of(files, tmp_path / "project")
    with pytest.raises(SelectiveError, match=r"two versions.*kim\.tsv.*`curation`"):
        spans(project)
    assert spans(project / "annotation") == [[("Ada", "ORG")]]
    assert spans(project / "curation") == [[("Ada", "PER")], [("Oslo", "LOC")]]
    api.apply(entities, project / "curation", output := tmp_path / "out.jsonl")
    documents = [json.loads(line)["document"] for line in output.read_text().splitlines()]
    assert documents == ["a.txt/CURATION_USER.tsv", "b.txt/CURATION_USER.tsv"]


def test_a_rasa_project_is_read_from_its_data(tmp_path):
    def nlu(intent, example):
        return f"nlu:\n- intent: {intent}\n  examples: |\n    - {example}\n"

    files = {
        "domain.yml": "intents: [hi]\n",
        "data/nlu.yml": nlu("hi", "hello"),
        "data/stories.yml": "stories: []\n",
        "data/travel/nlu.yaml": "# A long preamble.\n" * 300 + nlu("go", "to [Oslo](city)"),
        "train_test_split/test_data.yml": nlu("hi", "hello"),
    }
    folder_of(files, tmp_path)
    assert labels(tmp_path) == labels(tmp_path / "data") == [("hello", "hi"), ("to Oslo", "go")]
    folder_of({"data/old.md": "## intent:bye\n"}, tmp_path)
    with pytest.warns(SelectiveWarning, match="another format are not read"):
        assert spans(tmp_path) == [[], [("Oslo", "city")]]
    for example in ('[a]{"role": "to"}', '[a][{"entity": "x"}, {"entity": "y"}]'):
        with pytest.raises(SelectiveError, match=r"row 3: That is line 4 of data/z\.yml\. Its"):
            spans(folder_of({"data/z.yml": nlu("go", example)}, tmp_path))


def test_a_folder_of_tables_points_to_a_file(tmp_path):
    with pytest.raises(SelectiveError, match=r"Name a file, such as .*a\.tsv\.$"):
        labels(folder_of({"a.tsv": "text\tlabel\na\tx\n"}, tmp_path))
