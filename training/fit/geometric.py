"""The imports from torch-geometric, patched for Python 3.15. Import its classes from here."""

import warnings
from types import SimpleNamespace
from typing import Any, get_type_hints

with warnings.catch_warnings():
    # It applies the deprecated torch.jit.script to two classes that nothing here uses.
    warnings.filterwarnings("ignore", "`torch.jit.script`", FutureWarning)
    from torch_geometric import inspector
    from torch_geometric.data import Data
    from torch_geometric.nn import GCNConv, GraphConv
    from torch_geometric.utils import k_hop_subgraph, to_undirected

__all__ = ["Data", "GCNConv", "GraphConv", "k_hop_subgraph", "to_undirected"]


def _evaluate_annotation(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Resolve the forward references in `annotation`, with the names in `namespace`."""
    owner = SimpleNamespace(__annotations__={"value": annotation})
    return get_type_hints(owner, namespace, include_extras=True)["value"]


# Version 2.8 calls the private typing._eval_type without an argument that Python 3.15 requires,
# so none of its layers can be constructed.
inspector.eval_type = _evaluate_annotation
