"""The layout of the ego-network picture."""

from collections.abc import Iterable, Sequence

import networkx as nx

from spreadwatch.console.schemas import Drawing


def compute_ego_layout(
    user_id: str, neighbour_ids: Sequence[str], neighbour_links: Iterable[tuple[str, str, int]]
) -> Drawing:
    """Position `user_id` at the origin and `neighbour_ids` on the unit circle.

    The circle is in depth-first order of `neighbour_links`, so linked neighbours are adjacent.
    """
    graph = nx.Graph()
    graph.add_nodes_from(neighbour_ids)
    graph.add_weighted_edges_from(neighbour_links)
    circle = nx.shell_layout(graph, [list(nx.dfs_preorder_nodes(graph))], rotate=0.0)
    positions = {node_id: (float(x), float(y)) for node_id, (x, y) in circle.items()}
    if len(positions) == 1:
        positions = dict.fromkeys(positions, (1.0, 0.0))
    ego_edges = [(user_id, neighbour_id) for neighbour_id in neighbour_ids]
    return Drawing(positions | {user_id: (0, 0)}, [*ego_edges, *graph.edges])
