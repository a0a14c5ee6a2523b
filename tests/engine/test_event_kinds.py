import subprocess
import sys

from spreadwatch.core.events import NonPost
from spreadwatch.engine.event_kinds.table import EVENT_KINDS, HANDLERS
from spreadwatch.log.schema import PostKind


def test_the_table_lists_every_type_of_event():
    assert {kind.event_type for kind in EVENT_KINDS} == set(NonPost.__subclasses__())


def test_no_two_row_kinds_share_a_code():
    codes = [*PostKind, *(code for handler in HANDLERS.values() for code in handler.row_kinds)]
    assert len(set(codes)) == len(codes)


def test_importing_the_table_does_not_import_the_compiler():
    code = "import sys, spreadwatch.engine.event_kinds.table; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
