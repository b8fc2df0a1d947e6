"""Read the settings of training and of the forest: the shipped defaults and a user's changes."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic.dataclasses import dataclass
from thinc.api import Config

from ..core.errors import SelectiveError, first_line, listed
from ..io.options import PathName

_SHIPPED = Path(__file__).parent.parent / "configs"


@dataclass(frozen=True, config=ConfigDict(strict=True))
class Recipe:
    """The `[training]` section of a config. configs/default.cfg has the defaults."""

    base_model: str
    fit_head: bool
    epochs: PositiveInt | None
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    warmup: Annotated[float, Field(ge=0, le=1)]
    weight_decay: Annotated[float, Field(ge=0)]
    max_grad_norm: PositiveFloat
    max_length: PositiveInt | None
    seed: NonNegativeInt


@dataclass(frozen=True, config=ConfigDict(strict=True))
class _Forest:
    trees: PositiveInt
    min_samples_leaf: PositiveInt
    max_features: Annotated[float, Field(gt=0, le=1)]


_SECTIONS: dict[str, type[Recipe | _Forest]] = {"training": Recipe, "forest": _Forest}


def read_config(config: PathName | None, section: str, **overrides: Any) -> dict[str, Any]:
    """Return the validated settings of `section`, which is `training` or `forest`.

    `config` is a file, the name of a shipped config (`quick` or `bert-base`), or None. Its values
    replace the defaults, and `overrides` that are not None replace both. Raises a
    SelectiveError for a config that cannot be read, an unknown setting or a bad value.
    """
    defaults = _read(_SHIPPED / "default.cfg")
    changes: dict[str, Any] = {}
    if config is not None:
        shipped = _SHIPPED / f"{config}.cfg"
        changes = _read(
            shipped if not Path(config).is_file() and shipped.is_file() else Path(config)
        )
    for name, values in changes.items():
        unknown = set(values) - set(defaults[name]) if name in defaults else {f"[{name}]"}
        if unknown:
            raise SelectiveError(
                f"{config} has the unknown setting {listed(sorted(unknown))}. "
                f"The known ones are: {listed(defaults.get(name, defaults))}."
            )
    given = {name: value for name, value in overrides.items() if value is not None}
    try:
        return asdict(
            _SECTIONS[section](**{**defaults[section], **changes.get(section, {}), **given})
        )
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
