"""Train, score and calibrate for one of the paper's tasks, reusing each step that is stored."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.choice import fit_method
from ..calibration.forest import Forest, ForestSettings
from ..calibration.methods import FitSettings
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
from ..training.config import Recipe, read_config
from ..training.finetune import Checkpoint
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
    """The held-out rows, or how many of the training rows to split off."""
    tests: Mapping[str, Rows]


def reproduce(task: str, data: Path, output: Path, scale: Scale) -> list[list[str]]:
    """Run the experiment for `task`, `dd` (duplicate detection) or `nli`, and return its table.

    The data sets are read from the folder `data`, or downloaded into it. The models, table.md,
    results.json and the plots are written into `output`.
    """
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
    return [rows[index] for index in chosen]


def _samples(sets: Mapping[str, Rows], most: int) -> dict[str, Rows]:
    return {name: _sample(rows, most) for name, rows in sets.items()}


def _duplicates(folder: Path, output: Path, scale: Scale) -> _Data:
    names = ("MRPC train", "MRPC", "QQP")
    sets = {name: _read(locate(name, folder), output, _DUPLICATES) for name in names}
    held = scale.heldout_rows or 800
    training = _sample(sets.pop("MRPC train"), scale.train_rows and scale.train_rows + held)
    return _Data(training, held, _samples(sets, scale.test_rows))


def _inference(folder: Path, output: Path, scale: Scale) -> _Data:
    names = ("SNLI train", "SNLI dev", "SNLI", "MNLI matched", "MNLI mismatched")
    sets = {name: _read(locate(name, folder), output) for name in names}
    training, dev = sets.pop("SNLI train"), sets.pop("SNLI dev")
    originals = stress.original_files(folder)
    stressed = {
        name: [row for path in paths for row in _read(path, output)]
        for name, paths in originals.items()
    } or stress.rebuild(sets["MNLI matched"], folder)
    stressed = {name: rows for name, rows in stressed.items() if rows}
    tests = _samples(sets, scale.test_rows) | _samples(stressed, scale.stress_rows)
    return _Data(_sample(training, scale.train_rows), dev[: scale.heldout_rows or 3000], tests)


def _step(target: Path, inputs: Sequence[Any], make: Callable[[], object]) -> str:
    """Call `make` unless `target` was last made from these inputs, and return a hash of them."""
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
        partial(
            train,
            data.train,
            model,
            config=config,
            seed=recipe.seed,
            long_texts="truncate",
            **split,
        ),
    )
    signals = list(WordFeatures("pair", ()).roles)
    make = partial(annotate, model, model / "heldout.jsonl", annotations)
    _step(annotations, [key, signals], make)
    heldout, rows = read_annotations(annotations)
    pipeline, tests = cache(partial(open_pipeline, model)), {}
    for name, test_rows in data.tests.items():
        path = folder / f"test-{name.replace(' ', '-')}.jsonl"
        score = partial(_score, pipeline, heldout.header, test_rows, path)
        _step(path, [key, signals, test_rows], score)
        tests[name] = read_annotations(path)[0]
    pipeline.cache_clear()
    second = folder / "calib-t.npz"
    calib_t = partial(_calib_t, heldout, rows, data.tests, recipe, key, second)
    _step(second, [key, data.tests], calib_t)
    with np.load(second) as stored:
        return _calibrate(heldout, tests, dict(stored), recipe.seed, config)


def _score(pipeline: Callable[[], Judge], header: Header, rows: Rows, path: Path) -> None:
    context = pipeline().context()
    header = replace(header, signals=tuple(signal.ready(context) for signal in signals_of(header)))
    with warnings.catch_warnings():  # The stress tests are built to get accuracy below chance.
        warnings.filterwarnings("ignore", "Accuracy on")
        data = read_labelled(Reader(ReadOptions(), path), rows, "pair")
        data = replace(data, name=path.stem)
        wanted = [name for name, role in header.roles.items() if role is not Role.INPUT]
        found = pipeline().predict(data.texts, header, wanted, f"Scoring {data.name}")
        table = pipeline().task.grade(found, data, pipeline().title).table
    table = replace(table, gold_probs=np.zeros((len(table), 1)))
    write_annotations(path, table, ({"label": table.header.labels[gold]} for gold in table.gold))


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
    sets = {"heldout": [texts[index] for index in np.flatnonzero(~taught)]}
    scores: dict[str, Any] = {"taught": taught}
    for name, set_texts in (sets | {name: texts_of_rows(tests[name]) for name in tests}).items():
        scores[name] = signal.score_all(set_texts, Backend())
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
