"""Find a model's files, and give one message for each way in which reading them fails."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

from ..core.errors import SelectiveError, first_line

TRUST_VARIABLE = "SPACY_SELECTIVE_TRUST_REMOTE_CODE"
TRUST_ADVICE = (
    "It needs code of its own. If you trust that, set trust_remote_code, or for a saved "
    f"pipeline, {TRUST_VARIABLE}=1."
)
ADAPTER_CONFIG = "adapter_config.json"
_CONFIGS = ("config.json", "modules.json", ADAPTER_CONFIG)
_HUB_SECONDS = 5
_ONE_AT_A_TIME = threading.RLock()
"""Models load one at a time, since transformers patches torch globally while it loads one."""


@dataclass(frozen=True)
class Location:
    """The folder or hub repository that holds a model's files."""

    name: str
    """The model's name as the user gave it, for messages."""
    path: str
    """A folder, or a hub name without its revision."""
    options: dict[str, Any]
    """The keywords to pass to `from_pretrained` and its like."""

    def read(self, file: str) -> Any:
        """Return the content of one of the model's JSON files, or {} if it has no such file."""
        found = transformers.utils.cached_file(
            self.path, file, _raise_exceptions_for_missing_entries=False, **self.options
        )
        return json.loads(Path(found).read_text("utf-8")) if found else {}


def trusts_saved_code() -> bool:
    """Return True if the environment allows a saved pipeline to run its model's custom code."""
    return os.environ.get(TRUST_VARIABLE) == "1"


@contextlib.contextmanager
def loading(name: str) -> Iterator[Location]:
    """Yield the location of a model, given as a folder, `NAME` or `NAME@REVISION`.

    Any exception in the block becomes a SelectiveError that gives the cause and a fix.
    """
    location = _locate(name)
    try:
        with _ONE_AT_A_TIME, quiet():
            yield location
    except SelectiveError:
        raise
    except Exception as error:
        raise SelectiveError(
            f"Cannot load the model {name}: {first_line(error)}. {_advice(location, error)}"
        ) from error


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hide transformers' progress bars and its load report, whose findings we check ourselves."""
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _locate(name: str) -> Location:
    if Path(name).is_dir():
        if not any((Path(name) / file).is_file() for file in _CONFIGS):
            raise SelectiveError(
                f"{name} holds no model: it has no config.json. Give a folder that "
                "save_pretrained or nlp.to_disk wrote, or a hub name."
            )
        return Location(name, name, {"local_files_only": True})
    path, _, pinned = name.partition("@")
    if Path(path).exists() or path.startswith((".", "/", "~")) or path.count("/") > 1:
        hint = " Only a hub name takes @REVISION." if pinned else ""
        raise SelectiveError(f"There is no model folder {name}. Check the path.{hint}")
    revision = pinned or None
    offline = not _hub_answers()
    if offline and not _is_cached(path, revision):
        raise SelectiveError(
            f"The model {name} is neither a folder nor in the Hugging Face cache, and the hub "
            "cannot be reached. Connect, or download it elsewhere and give its folder."
        )
    return Location(name, path, {"local_files_only": offline, "revision": revision})


def _is_cached(path: str, revision: str | None) -> bool:
    found = (try_to_load_from_cache(path, file, revision=revision) for file in _CONFIGS)
    try:
        return any(isinstance(file, str) for file in found)
    except ValueError:  # No hub name has that form.
        return False


def _hub_answers() -> bool:
    """Return True if the hub can be reached. transformers would retry for minutes to find out."""
    from huggingface_hub import constants, get_session

    if constants.HF_HUB_OFFLINE:
        return False
    try:
        get_session().head(constants.ENDPOINT, timeout=_HUB_SECONDS)
    except Exception:  # The exception types are those of whichever HTTP client the hub uses.
        return False
    return True


def _advice(location: Location, error: BaseException) -> str:
    cause: BaseException | None = error
    while cause is not None:  # transformers wraps the hub's exceptions in an OSError.
        if isinstance(cause, GatedRepoError):
            return (
                f"Ask for access at https://huggingface.co/{location.path}, then run "
                "`hf auth login` or set HF_TOKEN."
            )
        if isinstance(cause, RevisionNotFoundError):
            return "After the @, give one of its branches, tags or commits."
        cause = cause.__cause__
    if "trust_remote_code" in str(error):
        return TRUST_ADVICE
    if isinstance(error, ImportError):
        return "Install the package that it needs."
    if Path(location.path).is_dir():
        return "Check that the folder is complete."
    given = "name and revision" if location.options["revision"] else "name"
    return f"Check the {given} on the hub, log in if the model is private, or give a folder."
