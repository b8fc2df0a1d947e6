"""How many phone numbers `selective_contacts` finds, and how much else it hides.

    python benchmarks/contacts.py DATA

DATA holds uner_ewt/ and wikigold/. It needs presidio-analyzer, which brings phonenumbers.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import spacy
from common import show
from masks import TEST

from spacy_selective.datasets.span_examples import read_gold_spans
from spacy_selective.io.options import ReadOptions
from spacy_selective.io.rows import Reader

FORMS = ("international", "national")
SENTENCES = ("Call me on {}, please.", "Tel:{}", "Ring the desk ({}) first.")
CORPORA = {"UNER": TEST, "WikiGold": "wikigold/wikigold.conll.txt"}
Finder = Callable[[str], list[tuple[int, int]]]


def numbers(form: str) -> Iterator[str]:
    """Yield libphonenumber's example of a landline and of a mobile number in each region."""
    import phonenumbers

    style = getattr(phonenumbers.PhoneNumberFormat, form.upper())
    kinds = phonenumbers.PhoneNumberType.FIXED_LINE, phonenumbers.PhoneNumberType.MOBILE
    for region, kind in product(sorted(phonenumbers.SUPPORTED_REGIONS), kinds):
        if number := phonenumbers.example_number_for_type(region, kind):
            yield phonenumbers.format_number(number, style)


def is_covered(find: Finder, number: str) -> bool:
    """Return True if no digit of `number` is left readable in any of the sentences."""
    for text in (sentence.format(number) for sentence in SENTENCES):
        hidden = {place for start, end in find(text) for place in range(start, end)}
        if any(letter.isdigit() and n not in hidden for n, letter in enumerate(text)):
            return False
    return True


def main(data: Path) -> None:
    from presidio_analyzer.predefined_recognizers import PhoneRecognizer

    nlp, peer = spacy.blank("en"), PhoneRecognizer()
    nlp.add_pipe("selective_contacts")
    finders: dict[str, Finder] = {
        "ours": lambda text: [(x.start_char, x.end_char) for x in nlp(text).ents],
        "Presidio": lambda text: [(x.start, x.end) for x in peer.analyze(text, ["PHONE_NUMBER"])],
    }
    table = []
    for form in FORMS:
        examples = [*numbers(form)]
        covered = (sum(is_covered(find, x) for x in examples) for find in finders.values())
        table.append([form, len(examples), *covered])
    show(["Form", "Numbers", *finders], table)

    table = []
    for name, file in CORPORA.items():
        gold = read_gold_spans(Reader(ReadOptions(), ""), data / file, "ents")
        labels = [token.ent_type_ for doc in nlp.pipe(x for (x,) in gold.texts) for token in doc]
        table.append([name, len(labels), labels.count("EMAIL"), labels.count("PHONE")])
    show(["Corpus", "Words", "Hidden as addresses", "Hidden as numbers"], table)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
