"""Register each language's negation words in spaCy's `misc` registry."""

from collections.abc import Callable, Iterable

from spacy.util import registry

_PREFIX = "spacy_selective.negation."
_WORDS = {
    "en": "no not never none nobody nothing nowhere neither nor without cannot n't nt "
    "dont doesnt didnt isnt arent wasnt werent cant couldnt wont wouldnt shouldnt hasnt havent",
    "de": "nicht nichts nie niemals niemand nirgends nirgendwo nein weder ohne "
    "kein keine keinem keinen keiner keines keins keineswegs",
    "fr": "ne n' pas non jamais rien aucun aucune ni sans nul nulle guère",
    "es": "no nunca jamás nada nadie ningún ninguno ninguna ni sin tampoco",
    "it": "non no mai niente nulla nessuno nessuna nessun né senza neanche nemmeno",
    "pt": "não nunca jamais nada ninguém nenhum nenhuma nem sem tampouco",
    "nl": "niet geen nooit niets niemand nergens noch zonder nee",
}


def _provider(words: str) -> Callable[[], Iterable[str]]:
    return lambda: words.split()


for _language, _words in _WORDS.items():
    registry.misc.register(_PREFIX + _language, func=_provider(_words))


def negation_words(language: str) -> frozenset[str]:
    """Return the case-folded negation words for a language code, or none if it has no entry."""
    if not registry.has("misc", _PREFIX + language):
        return frozenset()
    return frozenset(word.casefold() for word in registry.misc.get(_PREFIX + language)())
