"""The settings of training and of the forest: the shipped defaults, under a user's changes."""

from pathlib import Path
from typing import Any

from thinc.api import Config

from ..core.errors import SelectiveError, first_line, listed
from ..data.options import PathName

_SHIPPED = Path(__file__).parent.parent / "configs"
_MAY_BE_ZERO = ("seed", "warmup", "weight_decay")
_SHARES = ("warmup", "max_features")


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
    settings = {**defaults[section], **own.get(section, {}), **given}
    for name, value in settings.items():
        _check(name, value, defaults[section][name])
    return settings


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SelectiveError(f"There is no config {path}. Give a file, `quick` or `bert-base`.")
    try:
        return dict(Config().from_str(path.read_text("utf-8-sig")))
    except Exception as error:
        raise SelectiveError(f"{path} is not a valid config: {first_line(error)}.") from error


def _check(name: str, value: Any, default: Any) -> None:
    if isinstance(default, str):
        valid, wanted = isinstance(value, str), "a name in quotes"
    else:
        kinds = (int, float) if isinstance(default, float) else (int,)
        valid = type(value) in kinds and (value >= 0 if name in _MAY_BE_ZERO else value > 0)
        valid = (valid and (name not in _SHARES or value <= 1)) or value is default is None
        wanted = f"a {'' if float in kinds else 'whole '}number "
        wanted += "from 0" if name in _MAY_BE_ZERO else "above 0"
        wanted += " up to 1" if name in _SHARES else ""
    if not valid:
        raise SelectiveError(f"{name} cannot be {value!r}. Set it to {wanted}.")
