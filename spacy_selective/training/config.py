"""The settings of training and of the forest: the shipped defaults, under a user's changes."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from thinc.api import Config

from ..core.errors import SelectiveError, first_line, listed
from ..io.options import PathName

_SHIPPED = Path(__file__).parent.parent / "configs"


class _Training(BaseModel, strict=True):
    base_model: str
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    warmup: Annotated[float, Field(ge=0, le=1)]
    weight_decay: NonNegativeFloat
    max_grad_norm: PositiveFloat
    max_length: PositiveInt | None
    seed: NonNegativeInt


class _Forest(BaseModel, strict=True):
    trees: PositiveInt
    min_samples_leaf: PositiveInt
    max_features: Annotated[float, Field(gt=0, le=1)]


_SECTIONS: dict[str, type[BaseModel]] = {"training": _Training, "forest": _Forest}


def read_config(config: PathName | None, section: str, **overrides: Any) -> dict[str, Any]:
    """One section. `config` is a file, or the name of a shipped one: `quick` or `bert-base`."""
    defaults = _read(_SHIPPED / "quick.cfg")
    own: dict[str, Any] = {}
    if config is not None:
        shipped = _SHIPPED / f"{config}.cfg"
        own = _read(shipped if not Path(config).is_file() and shipped.is_file() else Path(config))
    for name, values in own.items():
        unknown = set(values) - set(defaults[name]) if name in defaults else {f"[{name}]"}
        if unknown:
            raise SelectiveError(
                f"{config} has the unknown setting {listed(sorted(unknown))}. "
                f"The known ones are: {listed(defaults.get(name, defaults))}."
            )
    given = {name: value for name, value in overrides.items() if value is not None}
    try:
        return dict(_SECTIONS[section](**{**defaults[section], **own.get(section, {}), **given}))
    except ValidationError as error:
        fault = error.errors()[0]
        raise SelectiveError(
            f"{fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}."
        ) from None


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SelectiveError(f"There is no config {path}. Give a file, `quick` or `bert-base`.")
    try:
        return dict(Config().from_str(path.read_text("utf-8-sig")))
    except Exception as error:
        raise SelectiveError(f"{path} is not a valid config: {first_line(error)}.") from error
