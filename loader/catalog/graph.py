"""Orders and groups tables by their foreign keys."""

from collections.abc import Container, Hashable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from loader.catalog.model import Table, TableName

Node = TypeVar("Node", bound=Hashable)
Graph = Mapping[Node, Iterable[Node]]


def parents_of(tables: Iterable[Table]) -> dict[TableName, list[TableName]]:
    """Maps each table to the other tables in `tables` that its foreign keys refer to."""
    by_name = {table.name: table for table in tables}
    return {
        name: list(dict.fromkeys(k.parent for k in table.foreign_keys if k.parent in by_name and k.parent != name))
        for name, table in by_name.items()
    }


def reachable(graph: Graph[Node], start: Iterable[Node], within: Container[Node] | None = None) -> list[Node]:
    """Returns the starting nodes, followed by every node that can be reached from them without leaving `within`."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for node in found:
        for other in graph.get(node, ()):
            if other not in seen and (within is None or other in within):
                seen.add(other)
                found.append(other)
    return found


def _children(graph: Graph[Node]) -> dict[Node, list[Node]]:
    children: dict[Node, list[Node]] = {node: [] for node in graph}
    for node, parents in graph.items():
        for parent in parents:
            children[parent].append(node)
    return children


def cycles(graph: Graph[Node]) -> list[list[Node]]:
    """Returns each largest set of two or more nodes that can all reach one another. This is Kosaraju's algorithm."""
    finished: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node in graph]  # Recursion would be too deep for a long chain.
    while stack:
        node, is_finished = stack.pop()
        if is_finished:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((parent, False) for parent in graph[node])]
    children, left, found = _children(graph), set(graph), []
    for node in reversed(finished):
        if node in left:
            found.append(reachable(children, [node], within=left))
            left.difference_update(found[-1])
    return [members for members in found if len(members) > 1]


def parents_first(graph: Graph[Node]) -> list[Node]:
    """Returns the nodes in topological order. A cycle is broken by ignoring one of its edges."""
    edges = {node: list(parents) for node, parents in graph.items()}
    while True:
        try:
            return list(TopologicalSorter(edges).static_order())
        except CycleError as error:
            parent, child = error.args[1][:2]
            edges[child].remove(parent)


def groups(graph: Graph[Node]) -> list[list[Node]]:
    """Returns the graph's connected components, each in topological order."""
    neighbours = {node: [*graph[node], *children] for node, children in _children(graph).items()}
    found: list[list[Node]] = []
    group_of: dict[Node, list[Node]] = {}
    for node in graph:
        if node not in group_of:
            found.append([])
            group_of.update(dict.fromkeys(reachable(neighbours, [node]), found[-1]))
    for node in parents_first(graph):
        group_of[node].append(node)
    return found
