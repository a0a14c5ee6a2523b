"""Finds likely rumour spreaders while a breaking-news incident is still unfolding."""

from importlib import import_module
from typing import Any

_MODULE_BY_PUBLIC_NAME = {
    "Alert": "spreadwatch.core.events",
    "ClaimUpdate": "spreadwatch.core.events",
    "Delete": "spreadwatch.core.events",
    "Engine": "spreadwatch.engine.engine",
    "Erase": "spreadwatch.core.events",
    "FactCheck": "spreadwatch.core.events",
    "Model": "spreadwatch.model.model",
    "Policy": "spreadwatch.core.policy",
    "Post": "spreadwatch.core.events",
    "Review": "spreadwatch.core.events",
    "SpreadwatchError": "spreadwatch.core.errors",
    "Trust": "spreadwatch.core.events",
    "Verdict": "spreadwatch.core.events",
    "decode_event": "spreadwatch.engine.event_kinds.decoding",
    "cv": "spreadwatch.api.studies",
    "evaluate": "spreadwatch.api.studies",
    "load_model": "spreadwatch.app.model_selector",
    "open_source": "spreadwatch.api.running",
    "run": "spreadwatch.api.running",
    "train": "spreadwatch.api.studies",
}
__all__ = list(_MODULE_BY_PUBLIC_NAME)


def __getattr__(name: str) -> Any:
    """Return the public object `name`, imported on first use so that the CLI starts quickly."""
    if name not in _MODULE_BY_PUBLIC_NAME:
        raise AttributeError(f"module 'spreadwatch' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_PUBLIC_NAME[name]), name)
