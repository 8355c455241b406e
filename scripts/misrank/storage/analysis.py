"""scores.h5, pairs.h5 and bootstrap.h5."""

from pathlib import Path

import numpy as np

from misrank.analysis.bootstrap import Bootstrap
from misrank.analysis.pairs import Group, Pairs
from misrank.core.formats import Format
from misrank.core.interventions import INTERVENTIONS
from misrank.scoring.scores import Scores
from misrank.storage import hdf5

SCORES, PAIRS, BOOTSTRAP = Format("scores", 1), Format("pairs", 1), Format("bootstrap", 1)
_PAIR_AXES = dict.fromkeys(["group", "first", "second", "q_order"], "pair")
_PAIR_AXES |= dict.fromkeys(["f_order", "test_order"], "intervention metric pair")
_BOOTSTRAP_AXES = {
    "supported": "intervention metric pair",
    "misranked": "intervention metric group draw",
}


def write_scores(path: Path, scores: Scores) -> None:
    with hdf5.create(path, SCORES) as file:
        hdf5.put_texts(file, "circuits", scores.circuits, "circuit")
        hdf5.put_texts(file, "metrics", scores.metrics, "metric")
        hdf5.put_texts(file, "interventions", INTERVENTIONS, "intervention")
        group = file.create_group("scores", track_order=True)
        for split, values in scores.values.items():
            hdf5.put(group, split, values, "intervention metric circuit prompt")
            group[split].attrs["intact_accuracy"] = scores.intact_accuracy[split]
        if scores.mistakes is not None:
            hdf5.put(file, "mistakes", scores.mistakes, "prompt")


def read_scores(path: Path) -> Scores:
    with hdf5.read(path, SCORES) as file:
        splits = file["scores"].items()
        right = {split: float(values.attrs["intact_accuracy"]) for split, values in splits}
        names = hdf5.texts(file, "circuits"), hdf5.texts(file, "metrics")
        mistakes = file["mistakes"][...] if "mistakes" in file else None
        return Scores(*names, {split: values[...] for split, values in splits}, right, mistakes)


def write_pairs(path: Path, pairs: Pairs) -> None:
    with hdf5.create(path, PAIRS) as file:
        hdf5.put_texts(file, "groups/method", [group.method for group in pairs.groups], "group")
        hdf5.put_texts(file, "groups/pair_type", [g.pair_type for g in pairs.groups], "group")
        hdf5.put(file, "groups/swaps", [group.swaps for group in pairs.groups], "group")
        hdf5.put_fields(file, pairs, _PAIR_AXES)


def read_pairs(path: Path) -> Pairs:
    with hdf5.read(path, PAIRS) as file:
        methods, types = hdf5.texts(file, "groups/method"), hdf5.texts(file, "groups/pair_type")
        groups = list(map(Group, methods, types, file["groups/swaps"][...].tolist()))
        return Pairs(groups, **hdf5.fields(file, _PAIR_AXES))


def write_bootstrap(path: Path, bootstrap: Bootstrap) -> None:
    with hdf5.create(path, BOOTSTRAP) as file:
        file.attrs["confidence"] = bootstrap.confidence
        hdf5.put_fields(file, bootstrap, _BOOTSTRAP_AXES | {"noise": "intervention metric group"})


def read_bootstrap(path: Path) -> Bootstrap:
    with hdf5.read(path, BOOTSTRAP) as file:
        found = hdf5.fields(file, _BOOTSTRAP_AXES)
        unknown = np.full(found["misranked"].shape[:-1], np.nan)  # in the first release's files
        noise = np.asarray(file.get("noise", unknown))
        return Bootstrap(float(file.attrs["confidence"]), **found, noise=noise)
