"""The optional dependency gensim, which only the paper's text features and its study need."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from spreadwatch.core.errors import SpreadwatchError

INSTALL_ADVICE = (
    "in a clone of Spreadwatch, run `make word2vec`, or for another environment"
    " `make wheels && pip install --find-links wheels '.[word2vec]'`"
)


def is_gensim_installed() -> bool:
    return find_spec("gensim") is not None


def import_gensim() -> ModuleType:
    """Import gensim, or raise a `SpreadwatchError` that says how to install it."""
    if not is_gensim_installed():
        raise SpreadwatchError(f"the paper's Word2Vec features need gensim; {INSTALL_ADVICE}")
    return import_module("gensim")
