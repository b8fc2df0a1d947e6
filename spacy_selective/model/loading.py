"""Reading and writing Hugging Face models, with our messages in place of the library's."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache

from ..core.errors import SelectiveError, first_line

TRUST_VARIABLE = "SPACY_SELECTIVE_TRUST_REMOTE_CODE"
_HUB_SECONDS = 5
_ONE_AT_A_TIME = threading.RLock()
"""transformers patches torch globally while it loads a model."""


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hide the library's load report and bars: we check what it reports ourselves."""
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


def is_local(name: str) -> bool:
    """Whether to load without the hub. Refuses a model that is neither here nor reachable."""
    if Path(name).is_dir():
        if not any((Path(name) / file).is_file() for file in ("config.json", "modules.json")):
            raise SelectiveError(
                f"{name} holds no model: it has no config.json. Give a folder that "
                "save_pretrained or nlp.to_disk wrote, or a hub name."
            )
        return True
    if Path(name).exists() or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise SelectiveError(f"There is no model folder {name}. Check the path.")
    if _hub_answers():
        return False
    with contextlib.suppress(ValueError):
        if isinstance(try_to_load_from_cache(name, "config.json"), str):
            return True
    raise SelectiveError(
        f"The model {name} is neither a folder nor in the Hugging Face cache, and the hub "
        "cannot be reached. Connect, or download it elsewhere and give its folder."
    )


def _hub_answers() -> bool:
    """The library would retry for minutes, file by file, before it gave up."""
    from huggingface_hub import constants, get_session

    if constants.HF_HUB_OFFLINE:
        return False
    try:
        get_session().head(constants.ENDPOINT, timeout=_HUB_SECONDS)
    except Exception:  # The exception types are those of whichever HTTP client the hub uses.
        return False
    return True


@contextlib.contextmanager
def loading(name: str) -> Iterator[dict[str, Any]]:
    """Yield the options for loading `name`, and turn a failure into one message."""
    options = {"local_files_only": is_local(name)}
    try:
        with _ONE_AT_A_TIME, quiet():
            yield options
    except SelectiveError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            fix = (
                "It needs code of its own. If you trust that, set trust_remote_code, or for a "
                f"saved pipeline, {TRUST_VARIABLE}=1."
            )
        elif Path(name).is_dir():
            fix = "Check that the folder is complete."
        else:
            fix = "Check the name on the hub, or give a folder."
        raise SelectiveError(f"Cannot load the model {name}: {first_line(error)}. {fix}") from error


def load_model(
    name: str, model_class: Any, tokenizer: Any = None, **options: Any
) -> tuple[Any, Any, list[str]]:
    """The tokenizer, the float32 module, and the names of the weights that had to be made up."""
    trust = {"trust_remote_code": options.pop("trust_remote_code", False)}
    with loading(name) as source:
        module, report = model_class.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **source, **trust, **options
        )
        if tokenizer is None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source, **trust)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise SelectiveError(
            f"{name} has no tokenizer files. Add them with tokenizer.save_pretrained({name!r})."
        )
    if tokenizer.pad_token is None:  # Decoders have none, and find the last token by it.
        tokenizer.pad_token = tokenizer.eos_token
    if getattr(module.config, "pad_token_id", None) is None:
        module.config.pad_token_id = tokenizer.pad_token_id
    for tensor in module.parameters():
        # Weights arrive mapped from their file, and would change or fault if it were rewritten.
        tensor.data = tensor.data.clone()
    made_up = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    return tokenizer, module.eval(), sorted(made_up)


@contextlib.contextmanager
def writing() -> Iterator[None]:
    """safetensors and tokenizers report a full disk as exceptions of their own."""
    try:
        yield
    except Exception as error:
        if "os error" not in str(error):
            raise
        raise OSError(first_line(error)) from error


def save_model(folder: Path, tokenizer: Any, module: Any) -> None:
    """Write an ordinary Hugging Face folder that does not say where its source was."""
    module.config.name_or_path = ""
    for key in ("name_or_path", "local_files_only", "is_local"):
        tokenizer.init_kwargs.pop(key, None)
    with quiet(), writing():
        module.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    for file in folder.glob("*.safetensors"):  # safetensors makes its files owner-only.
        os.chmod(file, (folder / "config.json").stat().st_mode)


def fingerprint(module: torch.nn.Module) -> str:
    """A hash of the weights alone: names and order vary between releases of transformers."""
    hashes = {
        hashlib.sha256(tensor.detach().cpu().contiguous().numpy().data).digest()
        for tensor in module.parameters()
    }
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()[:32]
