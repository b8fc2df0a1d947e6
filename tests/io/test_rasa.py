"""Rasa's NLU data. The rows are model-written and model-labelled."""

import json

import pytest

from spacy_selective import SelectiveError, SelectiveWarning

from .files import folder_of
from .test_exports import labelled, labels, spans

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
