"""The graph as DVC reads it from dvc.yaml, and what DVC finds stale in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import networkx

from cutline.core.errors import CutlineError, suggest
from cutline.core.stage import Stage

_MOST_EDGES = 100


@dataclass(frozen=True)
class Node:
    """A stage as the scheduler sees it. `needs` names the stages that it depends on directly."""

    name: str
    needs: tuple[str, ...] = ()
    outs: tuple[str, ...] = ()
    stale: bool = True  # it or an upstream stage changed; DVC checks again before running it
    refresh: bool = False
    kind: str = "plan"
    runs_on: str = "one core"  # the resource that it needs, as in `Stage.needs`
    has_metrics: bool = False


@contextmanager
def opened() -> Iterator[Any]:
    """Open the DVC repository in the current folder, and turn DVC's errors into ours."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(".") as repo:
            yield repo
    except DvcException as error:
        raise CutlineError(f"DVC cannot say what is stale: {error}") from None


def survey(
    repo: Any, declared: Sequence[Stage], targets: Sequence[str] = (), *, refresh: bool = False
) -> list[Node]:
    """Return the targets, or all stages, and their dependencies in run order, marked if stale.

    The plans must be current. With `refresh`, crawls count as stale unless they are frozen.
    """
    from dvc.repo import lock_repo
    from dvc.repo.reproduce import get_active_graph, plan_repro

    with lock_repo(repo):
        graph = get_active_graph(repo.index.graph)  # its edges point upstream
        stages = {stage.addressing: stage for stage in graph}
        for target in targets:
            if target not in stages:
                raise CutlineError(f"there is no stage '{target}'; {suggest(target, stages)}")
        chosen = plan_repro(graph, [stages[name] for name in targets or stages])
        changed = set(_changed(repo, chosen))
    nodes: dict[str, Node] = {}
    by_name = {each.name: each for each in declared}
    for stage in chosen:
        name = stage.addressing
        needs = tuple(each.addressing for each in graph.successors(stage))
        definition = by_name.get(name)
        again = refresh and definition is not None and definition.crawls and not stage.frozen
        # A stale `plan` does not count: the plans are current, so `changed` shows its effects.
        follows = any(nodes[each].stale for each in needs if each != "plan")
        outs = tuple(out.def_path for out in stage.outs)
        about = (definition.kind, definition.needs, definition.has_metrics) if definition else ()
        nodes[name] = Node(name, needs, outs, name in changed or again or follows, again, *about)
    return list(nodes.values())


def as_graph(nodes: Sequence[Node]) -> Any:
    """Return the stages as a directed graph, whose edges point upstream."""
    return networkx.DiGraph({node.name: node.needs for node in nodes})


def drawn_needs(nodes: Sequence[Node]) -> dict[str, list[str]]:
    """Each stage's needs, but in a large graph not those that its other needs imply.

    Prefect's UI counts many edges several times, and draws none once it has counted 500.
    """
    graph = as_graph(nodes)
    if graph.number_of_edges() > _MOST_EDGES:
        graph = networkx.transitive_reduction(graph)
    return {name: sorted(graph[name]) for name in graph}


def _changed(repo: Any, stages: Sequence[Any]) -> Iterator[str]:
    """Yield the stages that have changed. `repo.status` would parse dvc.lock again for each."""
    for stage in stages:
        yield from stage.status(check_updates=True)
