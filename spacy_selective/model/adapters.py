"""Merge PEFT adapters such as LoRA into their base model, so that serving needs no peft."""

import importlib.util
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import SelectiveError, first_line
from .location import ADAPTER_CONFIG, Location
from .parity import agree, sample_output

_LAST_LAYER = re.compile(r"(classifier|score|classification_head|logits_proj)(\.out_proj)?\.weight")
_TASK_CLASSES = {
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
}
_SECOND_NAMES = {r"\.modules_to_save\.(default\.)?": "."}
"""With bias="all", peft saves a head's biases twice, once under a name that it cannot load."""


@dataclass(frozen=True)
class Adapter:
    """A saved PEFT adapter, and the name of the base model that it was trained on."""

    location: Location
    base: str
    shapes: dict[str, Sequence[int]]
    """The shape of each of the adapter's weights, by the name that it has in the base model."""
    trained_as: str | None
    """The class of the model that the adapter was trained in, if its config says."""

    @classmethod
    def find(cls, location: Location) -> "Adapter | None":
        """Return the adapter that is saved at `location`, or None if there is none.

        Raises a SelectiveError if there is one and peft is not installed.
        """
        config = location.read(ADAPTER_CONFIG)
        if not config:
            return None
        if importlib.util.find_spec("peft") is None:
            raise SelectiveError(
                f"{location.name} holds an adapter, and merging it needs peft. Install it with "
                "`pip install 'spacy-selective[peft]'`."
            )
        from peft import load_peft_weights

        shapes = {
            key.removeprefix("base_model.model.").replace(".base_layer", ""): weight.shape
            for key, weight in load_peft_weights(location.path, "cpu", **location.options).items()
        }
        base = "@".join(filter(None, map(config.get, ("base_model_name_or_path", "revision"))))
        trained_as = (config.get("auto_mapping") or {}).get("base_model_class")
        return cls(location, base, shapes, trained_as or _TASK_CLASSES.get(config.get("task_type")))

    @property
    def outputs(self) -> int | None:
        """The number of outputs of the adapter's head, or None if it has no head."""
        # The adapter's config does not give this number.
        sizes = (shape[0] for key, shape in self.shapes.items() if _LAST_LAYER.fullmatch(key))
        return next(sizes, None)

    def merge(self, module: Any, tokenizer: Any, missing: Sequence[str]) -> tuple[Any, list[str]]:
        """Merge the adapter into its base `module`, whose files lacked the weights `missing`.

        Returns the merged module, and the names of the weights that neither the base nor the
        adapter has. Raises a SelectiveError if peft cannot merge it, or if merging changes the
        output for a sample text.
        """
        lacking = [key for key in missing if key not in self.shapes]
        words = module.get_input_embeddings()
        name = next(name for name, layer in module.named_modules() if layer is words)
        size = self.shapes.get(f"{name}.weight", [max(len(tokenizer), len(words.weight))])[0]
        if size != len(words.weight):
            module.resize_token_embeddings(size, mean_resizing=False)
            if not any(key.startswith(name) for key in self.shapes):
                lacking.append(f"{name}.weight")
        # A model that is to be trained may have been given another head than the adapter's.
        for key, weight in module.state_dict().items():
            if self.shapes.get(key, weight.shape) != weight.shape:
                lacking.append(key)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                adapted = self._attach(module)
                before = sample_output(module, tokenizer)
                merged = _unwrap(adapted.merge_and_unload(safe_merge=True))
                after = sample_output(merged, tokenizer)
        except Exception as error:
            raise SelectiveError(
                f"The adapter {self.location.name} cannot be merged into {self.base}: "
                f"{first_line(error)}. Give one that peft can merge, such as LoRA, and that was "
                "trained on that base for this task."
            ) from error
        if not agree(after, before):
            raise SelectiveError(
                f"The adapter {self.location.name} cannot be merged into {self.base}: merging "
                "changes its answers, as when it adapts weights that layers share. Train it "
                "without layer_replication, and with no tied embeddings in target_modules."
            )
        return merged.requires_grad_().eval(), lacking

    def _attach(self, module: Any) -> Any:
        """Return a PeftModel around `module`, whose layers peft replaces in place."""
        from peft import PeftConfig, PeftModel

        location = self.location
        config = PeftConfig.from_pretrained(location.path, **location.options)
        if config.is_prompt_learning:
            raise ValueError("it learns a prompt, not a change of weights")
        if self.outputs is None:
            # For a task, peft demands a head, which transformers' add_adapter does not save.
            config.task_type = None
        renamed = getattr(module, "_checkpoint_conversion_mapping", None) or {}
        return PeftModel.from_pretrained(
            module,
            location.path,
            config=config,
            torch_device="cpu",
            ignore_mismatched_sizes=True,
            key_mapping=renamed | _SECOND_NAMES,
            strict_adapter_check="error",
            **location.options,
        )


def _unwrap(module: Any) -> Any:
    """Remove the wrappers that LN tuning and its like leave, which would misname saved weights."""
    for name, child in list(module.named_children()):
        if type(child).__module__.startswith("peft."):
            setattr(module, name, child.unload_and_optionally_merge_module(True, True, None))
        _unwrap(getattr(module, name))
    return module
