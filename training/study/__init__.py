"""The paper's study: cross-validation within each finished incident."""
