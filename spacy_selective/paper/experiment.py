"""Training, scoring and calibrating for one task. Each step is stored, and reused if it matches."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.forest import Forest, ForestSettings
from ..calibration.methods import FitSettings, fit_method
from ..calibration.stacked import fit_stacked
from ..calibration.targets import ANNOTATION_SCORES
from ..commands.annotate import annotate
from ..commands.train import train
from ..core.atomic import atomic_file, beside, locked
from ..core.errors import require_choice
from ..core.header import Header, Role
from ..core.identity import digest
from ..core.numeric import Array
from ..core.table import SignalTable
from ..datasets.annotations import read_annotations, texts_of_rows, write_annotations
from ..datasets.examples import read_labelled
from ..io.options import PathName, ReadOptions
from ..io.rows import Reader
from ..judge.judge import Judge
from ..judge.opening import open_pipeline
from ..model.inference import Backend
from ..signals.base import signals_of
from ..signals.calib_t import CalibT
from ..signals.words import WordFeatures
from ..tasks.label.task import LabelTask
from ..training.config import read_config
from ..training.finetune import Checkpoint, Recipe
from . import stress
from .results import Run, write_results
from .scale import Scale
from .sets import locate

Rows = list[dict[str, str]]
_DUPLICATES = {"1": "duplicate", "0": "not_duplicate"}
_SCIKIT_LEARN_DEFAULTS = ForestSettings(trees=100, min_samples_leaf=1, max_features=1.0)


@dataclass(frozen=True)
class _Data:
    train: Rows
    heldout: Rows | int
    """The rows, or how many to split off."""
    tests: Mapping[str, Rows]


def reproduce(task: str, data: Path, output: Path, scale: Scale) -> list[list[str]]:
    """Write table.md, results.json and the plots into `output`, and return the table."""
    require_choice("The task", task, ("dd", "nli"))
    recipe = Recipe(**read_config(scale.config, "training"))
    sets = _duplicates(data, output, scale) if task == "dd" else _inference(data, output, scale)
    with locked(output / "results.json"):  # Two runs would stamp each other's steps as theirs.
        runs = [
            _run(output / f"seed-{seed}", sets, replace(recipe, seed=seed), scale.config)
            for seed in range(scale.seeds)
        ]
    about = {"task": task, "model": recipe.base_model, "seeds": scale.seeds}
    split_off = sets.heldout if isinstance(sets.heldout, int) else 0
    about |= {"train_rows": len(sets.train) - split_off, "heldout_rows": len(runs[0].heldout)}
    return write_results(runs, about, output)


def _read(path: Path, output: Path, renames: Mapping[str, str] | None = None) -> Rows:
    data = read_labelled(Reader(ReadOptions(label_map=renames), output), path, "pair").scorable()
    return [data.plain_row(example) for example in data.known().examples]


def _sample(rows: Rows, most: int) -> Rows:
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[: most or None])
    return [rows[at] for at in chosen]


def _duplicates(folder: Path, output: Path, scale: Scale) -> _Data:
    names = ("MRPC train", "MRPC", "QQP")
    rows, *tests = (_read(locate(name, folder), output, _DUPLICATES) for name in names)
    held = scale.heldout_rows or 800
    return _Data(
        _sample(rows, scale.train_rows and scale.train_rows + held),
        held,
        {name: _sample(own, scale.test_rows) for name, own in zip(names[1:], tests, strict=True)},
    )


def _inference(folder: Path, output: Path, scale: Scale) -> _Data:
    names = ("SNLI train", "SNLI dev", "SNLI", "MNLI matched", "MNLI mismatched")
    rows, dev, *tests = (_read(locate(name, folder), output) for name in names)
    originals = stress.original_files(folder)
    stressed = {
        name: [row for path in paths for row in _read(path, output)]
        for name, paths in originals.items()
    } or stress.rebuild(tests[1], folder)
    return _Data(
        _sample(rows, scale.train_rows),
        dev[: scale.heldout_rows or 3000],
        {name: _sample(own, scale.test_rows) for name, own in zip(names[2:], tests, strict=True)}
        | {name: _sample(own, scale.stress_rows) for name, own in stressed.items() if own},
    )


def _step(target: Path, inputs: Sequence[Any], make: Callable[[], object]) -> str:
    """Make `target` unless it was last made from these inputs. Returns a hash of them."""
    stamp, key = beside(target, "inputs"), f"{digest([json.dumps(inputs)]):016x}"
    if not (target.exists() and stamp.exists() and stamp.read_text("utf-8") == key):
        stamp.unlink(missing_ok=True)
        make()
        stamp.write_text(key, "utf-8")
    return key


def _run(folder: Path, data: _Data, recipe: Recipe, config: PathName | None) -> Run:
    model, annotations = folder / "model", folder / "annotations.jsonl"
    split: Any = {"heldout_size" if isinstance(data.heldout, int) else "heldout": data.heldout}
    key = _step(
        model,
        [asdict(recipe), data.train, data.heldout],
        partial(train, data.train, model, config=config, seed=recipe.seed, **split),
    )
    signals = list(WordFeatures("pair", ()).roles)
    _step(
        annotations, [key, signals], partial(annotate, model, model / "heldout.jsonl", annotations)
    )
    heldout, rows = read_annotations(annotations)
    pipeline, tests = cache(partial(open_pipeline, model)), {}
    for name, own in data.tests.items():
        path = folder / f"test-{name.replace(' ', '-')}.jsonl"
        _step(path, [key, signals, own], partial(_score, pipeline, heldout.header, own, path))
        tests[name] = read_annotations(path)[0]
    pipeline.cache_clear()
    second = folder / "calib-t.npz"
    _step(
        second, [key, data.tests], partial(_calib_t, heldout, rows, data.tests, recipe, key, second)
    )
    with np.load(second) as stored:
        return _calibrate(heldout, tests, dict(stored), recipe.seed, config)


def _score(pipeline: Callable[[], Judge], header: Header, rows: Rows, path: Path) -> None:
    context = pipeline().context()
    header = replace(header, signals=tuple(own.ready(context) for own in signals_of(header)))
    with warnings.catch_warnings():  # The stress tests are built to get accuracy below chance.
        warnings.filterwarnings("ignore", "Accuracy on")
        data = read_labelled(Reader(ReadOptions(), path), rows, "pair")
        data = replace(data, name=path.stem)
        wanted = [name for name, role in header.roles.items() if role is not Role.INPUT]
        found = pipeline().predict(data.texts, header, wanted, f"Scoring {data.name}")
        table = pipeline().task.grade(found, data, pipeline().title).table
    table = replace(table, gold_probs=np.zeros((len(table), 1)))
    write_annotations(path, table, ({"label": table.header.labels[at]} for at in table.gold))


def _calib_t(
    heldout: SignalTable,
    rows: Sequence[Mapping[str, Any]],
    tests: Mapping[str, Rows],
    recipe: Recipe,
    key: str,
    path: Path,
) -> None:
    texts, checkpoint = texts_of_rows(rows), Checkpoint(beside(path, "checkpoint"), key)
    signal, taught = CalibT.train(texts, heldout, recipe, checkpoint)
    sets = {"heldout": [texts[at] for at in np.flatnonzero(~taught)]}
    scores: dict[str, Any] = {"taught": taught}
    for name, own in (sets | {name: texts_of_rows(own) for name, own in tests.items()}).items():
        scores[name] = signal.score_all(own, Backend())
    with atomic_file(path) as draft, draft.open("wb") as stream:
        np.savez(stream, **scores)
    checkpoint.path.unlink()


def _calibrate(
    heldout: SignalTable,
    tests: Mapping[str, SignalTable],
    second: Mapping[str, Array],
    seed: int,
    config: PathName | None,
) -> Run:
    forest = ForestSettings(**read_config(config, "forest"))
    untaught = heldout.take(~second["taught"]).with_columns({CalibT.kind: second["heldout"]})
    auto = fit_method(heldout, FitSettings(LabelTask.methods, forest=forest, seed=seed))
    estimators = {
        "Calib T": fit_method(untaught, FitSettings(LabelTask.methods, "calib-t")).estimator,
        "Calib C": Forest.fit(heldout, None, forest, seed),
        **{f"forest {name}": Forest.fit(heldout, name, forest, seed) for name in ANNOTATION_SCORES},
        "forest as3, scikit-learn's defaults": Forest.fit(
            heldout, "as3", _SCIKIT_LEARN_DEFAULTS, seed
        ),
        "stacked": fit_stacked(heldout),
        "auto": auto.estimator,
    }
    confidences = {
        name: {
            method: estimator.confidence(table.with_columns({CalibT.kind: second[name]}))
            for method, estimator in estimators.items()
        }
        for name, table in tests.items()
    }
    return Run(heldout, tests, confidences, auto.method)
