"""Events, errors, settings, days, retries, paths and JIT compilation. It imports no other layer."""
