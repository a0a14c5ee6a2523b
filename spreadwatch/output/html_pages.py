"""Renders the templates of self-contained HTML pages."""

from collections.abc import Callable, Mapping
from importlib.resources import files

import jinja2
from markupsafe import Markup

from spreadwatch.core.text import remove_bidi_controls


def render_template(
    package: str, file_name: str, filters: Mapping[str, Callable], **values: object
) -> str:
    """Render the template `file_name` of `package` with `values`, which are escaped.

    Besides `filters`, it has `isolate` for users' text.
    """
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, extensions=["jinja2.ext.do"]
    )
    environment.filters |= {"isolate": _render_isolated, **filters}
    return environment.from_string((files(package) / file_name).read_text("utf-8")).render(values)


def _render_isolated(text: str) -> Markup:
    """Return `text` as HTML whose writing direction cannot reorder the text around it."""
    return Markup("<bdi>{}</bdi>").format(remove_bidi_controls(text))
