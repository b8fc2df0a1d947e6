"""The names that `spacy_selective` exports."""

import pkgutil

import spacy_selective


def test_no_submodule_has_a_public_name():
    # Importing a submodule binds its name on the package, which hides a function of that name.
    submodules = {module.name for module in pkgutil.iter_modules(spacy_selective.__path__)}
    assert submodules & set(spacy_selective.__all__) == set()
