"""The application layer: combines sources, models, stores and workers into the commands' jobs."""
