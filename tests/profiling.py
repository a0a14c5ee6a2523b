"""A measure of work that uses no clock, so that scaling tests do not depend on the machine."""

import cProfile


def count_function_calls(operation):
    """Return how many Python and C functions `operation()` calls."""
    with cProfile.Profile() as profile:
        operation()
    return sum(entry.callcount for entry in profile.getstats())
