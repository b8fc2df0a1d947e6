"""The ways to ask a model. Servers differ in which parameters they take, so these are tried."""

from dataclasses import dataclass, replace
from typing import Any

from ...core.stored import Stored
from .prompt import Wording

_ROOM_FOR_JSON = 24


@dataclass(frozen=True)
class Style(Stored):
    """The parameters of a request, besides the model and the messages."""

    kind = "llm_style"
    top_logprobs: int
    sets_temperature: bool = True
    limits_length: bool = True
    forces_label: bool = False
    """Whether the server is to allow only a label, for a model that does not keep to the prompt."""

    @property
    def unforced(self) -> "Style":
        """The same style, without `forces_label`."""
        return replace(self, forces_label=False)

    def parameters(self, wording: Wording) -> dict[str, Any]:
        """Return the keywords for a request in this `wording`."""
        found: dict[str, Any] = {"temperature": 0} if self.sets_temperature else {}
        if self.limits_length:
            found["max_tokens"] = wording.most_tokens + _ROOM_FOR_JSON * self.forces_label
        if self.top_logprobs:
            found |= {"logprobs": True, "top_logprobs": self.top_logprobs}
        if self.forces_label:
            label = {"type": "string", "enum": list(wording.labels)}
            schema = {"type": "object", "properties": {"label": label}, "required": ["label"]}
            form = {"schema": schema | {"additionalProperties": False}, "strict": True}
            found["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", **form},
            }
        return found


STYLES = (
    Style(20),
    Style(5),
    Style(5, limits_length=False),
    Style(0),
    Style(0, sets_temperature=False, limits_length=False),
)
"""The best first."""
