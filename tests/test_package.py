"""The package's declared dependencies, and the side effects of importing it."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]
SOURCE_PATHS = list((PROJECT_ROOT / "spreadwatch").rglob("*.py", recurse_symlinks=True))


def parse_distribution_name(requirement):
    """Return the normalised distribution name at the start of `requirement`."""
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_package_is_declared():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["encoder"]
    declared, imported = set(map(parse_distribution_name, requirements)), set()
    for node in (node for path in SOURCE_PATHS for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module] if hasattr(node, "module") else [alias.name for alias in node.names]
            )
            imported |= {name.partition(".")[0] for name in names}
    providers = packages_distributions()
    third_party = imported - sys.stdlib_module_names - {"spreadwatch"}
    assert {
        name
        for name in third_party
        if declared.isdisjoint(map(parse_distribution_name, providers[name]))
    } == set()


def test_importing_creates_no_cache_directory(tmp_path):
    paths = (
        path.relative_to(PROJECT_ROOT).with_suffix("")
        for path in SOURCE_PATHS
        if path.stem[0] != "_"
    )
    code = "import " + ", ".join(".".join(path.parts) for path in paths)
    env = os.environ | {"SPREADWATCH_CACHE": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)
    assert not (tmp_path / "cache").exists()


def test_user_modules_can_share_names_with_subpackages(tmp_path):
    for name in "training", "stream", "replay", "scoring":
        (tmp_path / f"{name}.py").write_text("raise ImportError('the module of the user')")
    code = "import spreadwatch; print(len(spreadwatch.run('generated:3000').scores))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert int(output) == 3000


def test_user_queries_do_not_import_numba():
    code = """
import sys
from spreadwatch.output import accounts, summary
from spreadwatch.queries import cross_incident
from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.stream.store.memory import MemoryStore
IncidentQueries(MemoryStore(), "flood").users.find_id_by_handle("ann")
print(*sys.modules)
"""
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numba" not in module_names
