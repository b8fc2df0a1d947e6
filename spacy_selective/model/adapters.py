"""PEFT adapters such as LoRA. They are merged into their base, so serving needs no peft."""

import importlib.util
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import SelectiveError, first_line
from .location import ADAPTER_CONFIG, Location

_LAST_LAYER = re.compile(r"(classifier|score)(\.out_proj)?\.weight")


@dataclass(frozen=True)
class Adapter:
    location: Location
    base: str
    shapes: dict[str, Sequence[int]]
    """Of its weights, by the names that they have in the base."""

    @classmethod
    def find(cls, location: Location) -> "Adapter | None":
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
        return cls(location, base, shapes)

    @property
    def outputs(self) -> int | None:
        """The size of its head, if it has one. Its config does not say."""
        sizes = (shape[0] for key, shape in self.shapes.items() if _LAST_LAYER.fullmatch(key))
        return next(sizes, None)

    def merge(self, module: Any, tokens: int, made_up: Sequence[str]) -> tuple[Any, list[str]]:
        """The merged module, and the weights that neither the base nor the adapter has."""
        from peft import PeftModel

        location, lacking = self.location, [key for key in made_up if key not in self.shapes]
        words = module.get_input_embeddings()
        name = next(name for name, part in module.named_modules() if part is words)
        size = self.shapes.get(f"{name}.weight", [max(tokens, len(words.weight))])[0]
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
                adapted = PeftModel.from_pretrained(
                    module,
                    location.path,
                    torch_device="cpu",
                    ignore_mismatched_sizes=True,
                    strict_adapter_check="error",
                    **location.options,
                )
            if adapted.active_peft_config.is_prompt_learning:
                raise ValueError("it learns a prompt, not a change of weights")
            merged = adapted.merge_and_unload(safe_merge=True)
        except Exception as error:
            raise SelectiveError(
                f"The adapter {location.name} cannot be merged into {self.base}: "
                f"{first_line(error)}. Give one that peft can merge, such as LoRA, and that was "
                "trained on that base for this task."
            ) from error
        return merged.requires_grad_().eval(), lacking
