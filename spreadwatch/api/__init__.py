"""The public Python API, for notebooks and scripts. It accepts and returns pandas frames."""
