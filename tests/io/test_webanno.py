"""WebAnno TSV. The rows are model-written and model-labelled."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spacy_selective as api
from spacy_selective import SelectiveError, SelectiveWarning
from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

from .files import folder_of
from .test_exports import CASES, spanned, spans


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


def test_a_sub_token_does_not_shorten_the_span_around_it(file):
    lines = ["#FORMAT=WebAnno TSV 3.2", "#T_SP=webanno.custom.Name|value", "", "#Text=New Yorker"]
    lines += ["1-1\t0-3\tNew\tORG[1]", "1-2\t4-10\tYorker\tORG[1]", "1-2.1\t4-8\tYork\tORG[1]"]
    assert spans(file("\n".join(lines), "a.tsv")) == [[("New Yorker", "ORG")]]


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
