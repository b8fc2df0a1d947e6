"""Read how a model's files say to run it, and refuse a model that we would run differently."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import transformers

from ..core.errors import SelectiveError, listed
from .location import TRUST_ADVICE, Location

_LEFTOVER = re.compile(
    r"(^|\.)(pooler|lm_head|\w*predictions|seq_relationship|vocab_(transform|layer_norm|projector))\."
    r"|(^|\.)(position_ids|token_type_ids|inv_freq|masked_bias|attn\.bias|attention\.bias|config)$"
)
"""Weights that may go unused: pre-training heads, and constants that older transformers saved."""
_OTHER_TASKS = ("ForTokenClassification", "ForMultipleChoice")
"""The classes for other tasks whose heads have the name and the shape of a classifier's."""
_CROSS_ENCODER_EXTRAS = (
    *("do_lower_case", "processing_kwargs", "model_args", "model_kwargs", "tokenizer_args"),
    *("processor_kwargs", "config_args", "config_kwargs"),
)


def named_code(location: Location, model_class: Any) -> list[str]:
    """Return the custom classes that a model names for its config, tokenizer and `model_class`."""
    config = location.read("config.json")
    classes = config.get("auto_map") or {}
    tokenizer = location.read("tokenizer_config.json")
    tokenizers = tokenizer.get("auto_map") or ({} if tokenizer.get("tokenizer_class") else classes)
    if isinstance(tokenizers, dict):
        tokenizers = tokenizers.get("AutoTokenizer", ())
    module = classes.get(model_class.__name__)
    # A stock module takes the stock config, whichever one a fine-tune inherited from its base.
    is_stock = not module and config.get("model_type") in transformers.CONFIG_MAPPING
    named = (module, None if is_stock else classes.get("AutoConfig"), *tokenizers)
    return [name for name in named if name]


def require_trust(location: Location, model_class: Any, trust: bool) -> None:
    """Raise a SelectiveError if the model names custom code and `trust` is False.

    Otherwise transformers would silently run a stock class in place of the model's.
    """
    if not trust and (code := named_code(location, model_class)):
        raise SelectiveError(
            f"{location.name} has an auto_map to {listed(code)}. {TRUST_ADVICE} If transformers' "
            "own class is meant, as when a fine-tune inherited the entry, remove it from auto_map."
        )


def require_whole_classifier(
    name: str, claimed: Sequence[str], module: Any, missing: Sequence[str], unused: Sequence[str]
) -> None:
    """Raise a SelectiveError unless `module` is the sequence classifier that was saved as `name`.

    `claimed` are the classes that its config says saved it. `missing` and `unused` name the weights
    that its files lack, and those that `module` has no place for.
    """
    _require_saving_class(name, claimed, module, unused)
    if other := [saver for saver in claimed if saver.endswith(_OTHER_TASKS)]:
        for_spans = ", or for its entities pass --spans ents" * ("Token" in other[0])
        raise SelectiveError(
            f"{name} was trained as {other[0]}, which does not label whole texts. Give a sequence "
            f"classifier{for_spans}."
        )
    if missing:
        raise SelectiveError(
            f"{name} is not a fine-tuned classifier: it has no weights for {listed(missing, 2)}. "
            "Fine-tune it with `spacy-selective train --base-model`."
        )
    _require_all_used(name, module, unused)


def require_whole_tagger(
    name: str, claimed: Sequence[str], module: Any, missing: Sequence[str], unused: Sequence[str]
) -> None:
    """Raise a SelectiveError unless `module` is the token classifier that was saved as `name`.

    The arguments are those of `require_whole_classifier`.
    """
    _require_saving_class(name, claimed, module, unused)
    stock = [saver for saver in claimed if hasattr(transformers, saver)]
    is_other = stock and not any(saver.endswith("ForTokenClassification") for saver in stock)
    if missing or is_other:
        cause = f"it was saved as {stock[0]}" if is_other else f"it lacks {listed(missing, 2)}"
        raise SelectiveError(
            f"{name} has no entity labels: {cause}. For spans, give a fine-tuned token classifier "
            "or a spaCy pipeline."
        )
    _require_all_used(name, module, unused)


def _require_saving_class(
    name: str, claimed: Sequence[str], module: Any, unused: Sequence[str]
) -> None:
    actual = type(module).__name__
    if any(".lora_" in key for key in unused):
        raise SelectiveError(
            f"{name} has LoRA layers among its weights. Give the folder that the PeftModel's "
            "save_pretrained writes, or save the result of merge_and_unload()."
        )
    if foreign := [
        saver for saver in claimed if saver != actual and not hasattr(transformers, saver)
    ]:
        raise SelectiveError(
            f"{name} was saved by the class {listed(foreign)}, and would run as {actual}. Save it "
            "with its code (register_for_auto_class) and set trust_remote_code. If the two "
            f'predict alike, set "architectures" to ["{actual}"] in its config.json.'
        )


def _require_all_used(name: str, module: Any, unused: Sequence[str]) -> None:
    actual = type(module).__name__
    if unused := [key for key in unused if not _LEFTOVER.search(key)]:
        raise SelectiveError(
            f"{name} has weights that {actual} would not use: {listed(unused, 2)}. If they take "
            "part in its predictions, save it with its code (register_for_auto_class) and set "
            f"trust_remote_code. If not, load it as {actual} and save it again."
        )


def is_multi_label(config: Any) -> bool:
    """Return True if the model with this config puts a sigmoid on each of several outputs."""
    is_declared = config.problem_type == "multi_label_classification"
    return bool(config.num_labels > 1 and (is_declared or _activation(config) == "Sigmoid"))


def _activation(config: Any) -> str:
    declared = (getattr(config, "sentence_transformers", None) or {}).get("activation_fn")
    declared = declared or getattr(config, "sbert_ce_default_activation_function", None)
    return str(declared or "Identity").rpartition(".")[2]


def refuse_setfit(location: Location) -> None:
    """Raise a SelectiveError if `location` holds a SetFit model, which transformers cannot run."""
    if location.read("config_setfit.json") or Path(location.path, "model_head.pkl").is_file():
        raise SelectiveError(
            f"{location.name} is a SetFit model, which transformers cannot run. Wrap it in a "
            "ten-line spaCy component, as docs/other-models.md shows, and calibrate that pipeline."
        )


def score_objection(config: Any) -> str | None:
    """Return why the model's scores are no softmax or sigmoid of its logits, or else None."""
    several = config.num_labels > 1
    if several and config.problem_type == "regression":
        return f"is a regressor with {config.num_labels} outputs"
    activation = _activation(config)
    if activation not in ("Identity", "Sigmoid", *["Softmax"] * several):
        return f"puts {activation} on {'each of its outputs' if several else 'its output'}"
    return None


def adopt_cross_encoder(location: Location, tokenizer: Any, config: Any) -> None:
    """Copy a CrossEncoder's length limit, activation and prompt into `tokenizer` and `config`.

    Those two are what we save. Other models are left alone. Raises a SelectiveError if the
    CrossEncoder has settings or modules that we do not apply.
    """
    modules = location.read("modules.json")
    settings = location.read("config_sentence_transformers.json") if modules else {}
    if settings.get("model_type") != "CrossEncoder":
        return
    first = location.read("sentence_bert_config.json")
    extras = [key for key in _CROSS_ENCODER_EXTRAS if first.get(key)]
    if "message" in first.get("modality_config", ()):
        extras.append("a chat template")
    for position, module in enumerate(modules):
        if position or not re.fullmatch(r"sentence_transformers\..*\.Transformer", module["type"]):
            extras.append(f"the module {module['type'].rpartition('.')[2]}")
    if extras:
        raise SelectiveError(
            f"The CrossEncoder {location.name} uses {listed(extras)}, which selective_classifier "
            "does not apply. Run it in a component of your own that writes doc.cats, and "
            "calibrate that pipeline."
        )
    tokenizer.model_max_length = first.get("max_seq_length") or tokenizer.model_max_length
    if activation := settings.get("activation_fn"):
        config.sentence_transformers = {"activation_fn": activation}
    if prompt := (settings.get("prompts") or {}).get(settings.get("default_prompt_name")):
        config.selective_prompt = prompt
