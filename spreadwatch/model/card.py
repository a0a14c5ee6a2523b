"""A model's metadata, and its serialised form."""

from msgspec import Struct

MODEL_FORMAT = 1


class ModelCard(Struct, omit_defaults=True):
    """A model's metadata. The field names are the keys of `model.json`."""

    format: int
    version: str  # a digest of the weights and of the rest of the card
    trained_on: list[str]
    groups: list[str]  # the feature groups that its GCN uses
    encoder: str = "words"  # the key in `ENCODERS` of its encoder of root posts
    encoder_source: str = ""  # the name of the pretrained model that it needs, if any
    figures: dict[str, float] = {}  # evaluation metrics, by name
    # These two are set only in a refreshed model.
    base: str | None = None  # the version of its base model
    rows: int = 0  # training cut-off: it used the verdicts in this many first rows of its incident

    def format_metrics(self) -> str:
        """Format `figures` as text. For a refresh, give each changed part's before and after."""
        metrics = self.figures
        if not self.base:
            return "AUC {auc:.3f}, log loss {log_loss:.3f}".format(**metrics) if metrics else ""
        gains = [
            f"{part} AUC {metrics[f'{prefix}auc_before']:.3f} to {metrics[f'{prefix}auc']:.3f},"
            f" log loss {metrics[f'{prefix}log_loss_before']:.3f}"
            f" to {metrics[f'{prefix}log_loss']:.3f}"
            for part, prefix in (("claims", "claims_"), ("GCN", ""))
            if f"{prefix}auc_before" in metrics
        ]
        validation_suffix = (
            f" on {metrics['checked']:.0f} new verdicts" if "checked" in metrics else ""
        )
        return (
            "; ".join(gains) + validation_suffix if metrics else "carried over from the day before"
        )


class SerializedModel(Struct, array_like=True):
    """A serialised model: its card, and its tensors in the safetensors format."""

    card: ModelCard
    weights: bytes
