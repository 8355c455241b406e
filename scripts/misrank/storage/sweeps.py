"""A curve's file: one graph, or a block of a method's seeds, under one intervention."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from misrank.core.circuit import Circuit
from misrank.core.formats import Format
from misrank.core.graph import Graph
from misrank.core.levels import LEVELS
from misrank.core.scored import ScoredGraph
from misrank.scoring.sweep import Point, Sweep
from misrank.storage import hdf5

FORMAT = Format("sweeps", 1)
_AXES = {"values": "metric point prompt", "empty": "metric prompt", "intact": "metric prompt"}


def write_sweeps(path: Path, sweeps: Mapping[str, Sweep]) -> None:
    with hdf5.create(path, FORMAT) as file:
        for name, sweep in sweeps.items():
            group, source = file.create_group(name), sweep.source
            group.attrs.update(
                asdict(source.graph) | {"level": str(source.level), "counts": str(sweep.level)}
            )
            if isinstance(source, Circuit):
                hdf5.put(group, "kept", source.kept, "component")
            else:
                hdf5.put(group, "scores", source.scores, "component")
                group.attrs.update(smallest=source.smallest, input_score=source.input_score)
            hdf5.put_seen(group, "seen", source.seen)
            hdf5.put_texts(group, "metrics", sweep.metrics, "metric")
            hdf5.put_texts(group, "ranking", [point.ranking for point in sweep.points], "point")
            for key in Point._fields[1:]:
                hdf5.put(group, key, [getattr(point, key) for point in sweep.points], "point")
            hdf5.put_fields(group, sweep, _AXES)
            if sweep.competence is not None:
                hdf5.put(group, "competence", sweep.competence, "measure prompt")


def read_sweeps(paths: Iterable[Path]) -> list[Sweep]:
    sweeps = []
    for path in paths:
        with hdf5.read(path, FORMAT) as file:
            for group in file.values():
                facts = group.attrs
                graph = Graph(**{key: facts[key].item() for key in Graph.__dataclass_fields__})
                level, seen = LEVELS[facts["level"]], hdf5.seen(group, "seen")
                source: Circuit | ScoredGraph
                if "kept" in group:
                    source = Circuit(graph, level, group["kept"][...], seen)
                else:
                    source = ScoredGraph(
                        graph,
                        level,
                        group["scores"][...],
                        smallest=int(facts["smallest"]),
                        seen=seen,
                        input_score=float(facts.get("input_score", "nan")),
                    )
                numbers = (group[key][...].tolist() for key in Point._fields[1:])
                points = list(map(Point, hdf5.texts(group, "ranking"), *numbers))
                metrics = hdf5.texts(group, "metrics")
                arrays = hdf5.fields(group, _AXES)
                arrays["competence"] = group["competence"][...] if "competence" in group else None
                sweeps.append(
                    Sweep(source, points, metrics, **arrays, level=LEVELS[facts["counts"]])
                )
    return sweeps
