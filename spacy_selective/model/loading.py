"""Read and write Hugging Face models, and keep account of the weights that did not fit."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from ..core.errors import SelectiveError, first_line, listed, warn
from .adapters import Adapter
from .location import ADAPTER_CONFIG, Location, loading, quiet
from .vetting import named_code, require_trust


@dataclass(frozen=True)
class Loaded:
    """A model as it was read from its files, before it is vetted."""

    tokenizer: Any
    module: Any
    """The torch module in float32, with any adapter merged."""
    missing: list[str]
    """The weights that the files lack or have in another shape, and that are therefore random."""
    unused: list[str]
    """The weights in the files that the module has no place for."""
    home: Location
    """Where to look for sentence-transformers settings. An adapter with none has its base's."""


def load_config(location: Location, model_class: Any, trust: bool) -> Any:
    """Return the config of the model or adapter at `location`, for the auto class `model_class`.

    Raises a SelectiveError if the model names custom code and `trust` is False, or if its labels
    are not numbered from 0.
    """
    require_trust(location, model_class, trust)
    adapter = Adapter.find(location)
    if adapter is None or location.read("config.json"):
        config = _config(location, model_class, trust)
    else:
        with _base_of(adapter) as base:
            require_trust(base, model_class, trust)
            config = _config(base, model_class, trust)
    if adapter is not None:
        _describe_adapted(config, adapter, model_class)
    if config.num_labels > 1 and set(config.id2label) != set(range(config.num_labels)):
        raise SelectiveError(
            f"{location.name} numbers its labels {listed(config.id2label)}, but its outputs are 0 "
            f'to {config.num_labels - 1}. Renumber "id2label" and "label2id" in its config.json.'
        )
    return config


def _describe_adapted(config: Any, adapter: Adapter, model_class: Any) -> None:
    """Make `config` describe the adapter's head, since the base may have another head or none."""
    claimed = config.architectures or []
    if adapter.trained_as:
        if adapter.outputs:  # The base's task no longer counts, but a class of its own does.
            claimed = [name for name in claimed if not hasattr(transformers, name)]
        config.architectures = [*claimed, adapter.trained_as]
    elif adapter.outputs:
        config.architectures = [*claimed, model_class.__name__]
    if adapter.outputs and config.num_labels != adapter.outputs:
        config.num_labels = adapter.outputs


def load_model(
    location: Location, model_class: Any, trust: bool, *, config: Any = None, tokenizer: Any = None
) -> Loaded:
    """Load and return the model at `location` as `model_class`, merging it if it is an adapter.

    Call this inside `loading`, which turns failures into messages. `trust` allows custom code.
    `config` and `tokenizer`, if given, take the place of those in the model's files.
    """
    config = config or load_config(location, model_class, trust)
    adapter = Adapter.find(location)
    if adapter is None:
        return _load(location, model_class, trust, config, tokenizer)
    if tokenizer is None and location.read("tokenizer_config.json"):
        tokenizer = _tokenizer(location, model_class, trust)
    with _base_of(adapter) as base:
        require_trust(base, model_class, trust)
        loaded = _load(base, model_class, trust, config, tokenizer)
    module, missing = adapter.merge(loaded.module, loaded.tokenizer, loaded.missing)
    unused = loaded.unused
    if adapter.outputs:  # Its head replaces whichever the base had.
        unused = [key for key in unused if key.startswith(f"{module.base_model_prefix}.")]
    inherits = base.name != location.name and not location.read("modules.json")
    return Loaded(loaded.tokenizer, module, missing, unused, base if inherits else location)


def load_saved(folder: Path, model_class: Any, trust: bool) -> Loaded:
    """Load and return the model that `save_model` wrote to `folder`, as `model_class`.

    Raises a SelectiveError if it cannot be read, or if it holds custom code and `trust` is False.
    """
    with loading(str(folder)) as location:
        code = named_code(location, model_class)
        if code and not any(folder.glob("*.py")):
            warn(
                f"{folder} was saved without the code that it names ({listed(code)}), so it runs "
                "as transformers' own class, as it did then. Calibrate the original model again, "
                "with --trust-remote-code."
            )
            trust = False
        else:
            require_trust(location, model_class, trust)
        config = _config(location, model_class, trust)
        return _load(location, model_class, trust, config, use_safetensors=True)


@contextlib.contextmanager
def _base_of(adapter: Adapter) -> Iterator[Location]:
    location = adapter.location
    folder = Path(location.path)
    if any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin")):
        # transformers would attach the adapter itself, and then report on its weights alone.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as copy:
            for file in folder.iterdir():
                if file.is_file() and file.name != ADAPTER_CONFIG:
                    shutil.copy(file, copy)
            yield replace(location, path=copy)
        return
    try:
        with loading(adapter.base) as base:
            yield base
    except SelectiveError as error:
        raise SelectiveError(
            f"{location.name} is an adapter for {adapter.base}. {error}"
        ) from error


def _options(location: Location, model_class: Any, trust: bool) -> dict[str, Any]:
    """Return the keywords for `from_pretrained`, trusting code only if `model_class` needs it."""
    # Plain trust would also run code that only the model's other classes need.
    runs_code = trust and bool(named_code(location, model_class))
    return {"trust_remote_code": runs_code, **location.options}


def _config(location: Location, model_class: Any, trust: bool) -> Any:
    return transformers.AutoConfig.from_pretrained(
        location.path, **_options(location, model_class, trust)
    )


def _tokenizer(location: Location, model_class: Any, trust: bool) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        location.path, **_options(location, model_class, trust)
    )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise SelectiveError(
            f"{location.name} has no tokenizer files. Add them with "
            f"tokenizer.save_pretrained({location.name!r})."
        )
    return tokenizer


def _load(
    location: Location,
    model_class: Any,
    trust: bool,
    config: Any,
    tokenizer: Any = None,
    **more: Any,
) -> Loaded:
    module, report = model_class.from_pretrained(
        location.path,
        config=config,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        trust_remote_code=trust,
        **location.options,
        **more,
    )
    tokenizer = _tokenizer(location, model_class, trust) if tokenizer is None else tokenizer
    prepare(tokenizer, module, model_class)
    missing = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    return Loaded(tokenizer, module, sorted(missing), sorted(report["unexpected_keys"]), location)


def prepare(tokenizer: Any, module: Any, model_class: Any) -> None:
    """Ready a module and its tokenizer for batches and for saving, without changing any output."""
    if type(module).__module__.startswith("transformers_modules."):
        module.register_for_auto_class(model_class)  # Only then is its code saved with it.
    for layer in module.eval().modules():
        if isinstance(layer, transformers.PreTrainedModel):
            layer.config.return_dict = True
            layer.config.output_attentions = False  # Only with eager attention could it be saved.
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    config = module.config.get_text_config()
    if getattr(config, "pad_token_id", None) is None:
        # A decoder reads the last token that is not padding, so no row may end in this one.
        pad = tokenizer.pad_token_id or 0
        config.pad_token_id = int(not pad) if tokenizer("a")["input_ids"][-1:] == [pad] else pad
    for tensor in module.parameters():
        # Weights arrive mapped from their file, and would change or fault if it were rewritten.
        tensor.data = tensor.data.clone()


@contextlib.contextmanager
def writing() -> Iterator[None]:
    """Turn the exceptions by which safetensors and tokenizers report a full disk into OSError."""
    try:
        yield
    except Exception as error:
        if "os error" not in str(error):
            raise
        raise OSError(first_line(error)) from error


def save_model(folder: Path, tokenizer: Any, module: Any) -> None:
    """Write an ordinary Hugging Face folder, which does not say where the model came from."""
    module.config.name_or_path = ""
    for key in ("name_or_path", "local_files_only", "is_local"):
        tokenizer.init_kwargs.pop(key, None)
    with quiet(), writing():
        module.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    for file in folder.glob("*.safetensors"):  # safetensors makes its files owner-only.
        os.chmod(file, (folder / "config.json").stat().st_mode)


def fingerprint(module: torch.nn.Module, *settings: str | int | None) -> str:
    """Return a hash of the module's weights, and of `settings` if any of them is set.

    The weights' names and order are left out, since they vary between releases of transformers.
    """
    hashes = {
        hashlib.sha256(tensor.detach().cpu().contiguous().numpy().data).digest()
        for tensor in module.parameters()
    }
    used = json.dumps(settings).encode() if any(settings) else b""
    return hashlib.sha256(b"".join(sorted(hashes)) + used).hexdigest()[:32]
