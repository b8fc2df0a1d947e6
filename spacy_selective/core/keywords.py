"""Turn a function's record of options into keyword arguments."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .options import Scoped, from_keywords, options_of
from .spelling import keep_verbatim, verbatim

Result = TypeVar("Result")


def with_keywords(function: Callable[..., Result]) -> Callable[..., Result]:
    """Return `function` with a keyword for each field of its last parameter, `options`.

    The signature and the docstring list those keywords, and any other raises TypeError.
    """
    *leading, record = inspect.signature(function).parameters.values()
    declared = list(options_of(record.annotation))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        try:
            given = inspect.signature(call).bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        token = verbatim.set(verbatim.get())
        try:
            for value in given.values():
                _keep_names(value)
            arguments = {entry.name: given[entry.name] for entry in leading if entry.name in given}
            options = from_keywords(record.annotation, given)
            with options.scope() if isinstance(options, Scoped) else contextlib.nullcontext():
                return function(**arguments, options=options)
        finally:
            verbatim.reset(token)

    set_parameters(call, [*leading, *(entry.parameter() for entry in declared)])
    helps = {x.name: x.help + " A list gives several." * x.repeatable for x in declared if x.help}
    if lines := [f"    {name}: {sentences}" for name, sentences in helps.items()]:
        call.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
    return call


def set_parameters(function: Any, parameters: Sequence[inspect.Parameter]) -> None:
    """Give `function` these parameters in its signature and its annotations."""
    signature = function.__signature__ = inspect.signature(function).replace(parameters=parameters)
    function.__annotations__ = {entry.name: entry.annotation for entry in parameters}
    function.__annotations__["return"] = signature.return_annotation


def _keep_names(argument: object) -> None:
    """Keep the paths and names in an argument from being taken for flags in a message."""
    for value in argument if isinstance(argument, list | tuple) else [argument]:
        if isinstance(value, str | os.PathLike):
            keep_verbatim(os.path.basename(keep_verbatim(str(value))))
