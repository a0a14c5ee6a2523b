"""The commands that train and manage models: train, train-stance and models."""

from pathlib import Path

import click

from spreadwatch.app.connection_settings import ConnectionSettings
from spreadwatch.app.input_options import SourceSettings
from spreadwatch.cli import options
from spreadwatch.cli.options import option
from spreadwatch.core.errors import SpreadwatchError


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@option("--out", type=options.OUTPUT_DIRECTORY, required=True, help="The model folder to write.")
@option("--exclude", multiple=True, metavar="INCIDENT", help="Hold this out (repeatable).")
@option(
    "--features",
    metavar="GROUP,...",
    help="Feature groups, such as risk,intensity,activity; or all; or paper, which is"
    " profile,importance,text.  [default: those that earn their place in the ablation]",
)
@options.encoder_option
@options.claim_labels_option
@options.source_options
@options.stored_source_options
@options.seed_option
@options.json_flag
def train(
    sources: tuple[str, ...],
    out: Path,
    exclude: tuple[str, ...],
    features: str | None,
    encoder: str | None,
    filed: Path | None,
    source_settings: SourceSettings,
    seed: int,
    as_json: bool,
) -> None:
    """Fit a model on labelled incidents."""
    from spreadwatch.app.feed import read_incidents
    from spreadwatch.output.terminal import print_json, print_line, show_progress_bars
    from spreadwatch.training.fit.model_cache import select_training_incidents

    with show_progress_bars() as progress:
        source_settings.read_options.progress = progress
        incidents_by_name = read_incidents(
            sources, source_settings.read_options, [*source_settings.incident_names, *exclude]
        )
        training_incidents = select_training_incidents(
            incidents_by_name, source_settings.incident_names, exclude
        )

        from spreadwatch.training.fit import base_model
        from spreadwatch.training.fit.grouping import fit_grouping, read_claim_labels

        groups, claim_labels = (
            base_model.parse_feature_groups(features),
            read_claim_labels(filed) if filed else None,
        )
        model = base_model.train_base_model(
            training_incidents, exclude, seed, progress, groups, encoder
        )
        if claim_labels is not None:
            model = fit_grouping(model, training_incidents, claim_labels)
    model.save(out)
    if as_json:
        print_json(model.card)
    else:
        print_line(
            f"Wrote model {model.version} to {out}, trained on {', '.join(model.card.trained_on)}."
        )


@click.command("train-stance")
@click.argument("archive", type=options.INPUT_FILE)
@option("--out", type=options.OUTPUT_FILE, help="Write the weights here.")
@options.json_flag
def train_stance(archive: Path, out: Path | None, as_json: bool) -> None:
    """Learn challenges from RumourEval 2019, and measure each of its incidents held out."""
    from statistics import mean

    import safetensors.numpy

    from spreadwatch.core.paths import atomic_write
    from spreadwatch.output.terminal import print_json, print_table
    from spreadwatch.training.fit.stance import fit_stance, read_rumoureval

    options.check_output_paths(out)
    variants, aucs = fit_stance(read_rumoureval(archive)[0])
    if out:
        with atomic_write(out) as temporary_path:
            temporary_path.write_bytes(safetensors.numpy.save(variants))
    aucs["mean"] = mean(aucs.values())
    if as_json:
        print_json(aucs)
    else:
        print_table(None, ["held out", "AUC", "guessing"], ((*row, 0.5) for row in aucs.items()), 3)


@click.command()
@click.argument("action", type=click.Choice(["list", "publish", "rollback"]), default="list")
@click.argument("model_directory", metavar="[DIR]", required=False)
@option("--incident", metavar="NAME", help="Act on this incident alone.")
@option("--force", is_flag=True, help="Publish although its encoder does not load on this machine.")
@options.connection_options
@options.json_flag
def models(
    action: str,
    model_directory: str | None,
    incident: str | None,
    force: bool,
    services: ConnectionSettings,
    as_json: bool,
) -> None:
    """List the models in Redis, publish the one in DIR, or roll back.

    Without --incident, publish and rollback change the base model. With it, publish pins a base
    model to that incident, and rollback withdraws its latest refresh.
    """
    from spreadwatch.output.terminal import (
        format_training_names,
        print_diagnostic,
        print_json,
        print_table,
    )
    from spreadwatch.stream.store.model_registry import ModelRegistry

    if (action == "publish") != bool(model_directory):
        raise SpreadwatchError("DIR goes with publish, and only with publish")
    with services.open_store() as store:
        registry = ModelRegistry(store)
        if model_directory:
            from spreadwatch.app.model_selector import load_model

            loaded_model = load_model(model_directory)
            try:
                if not force:
                    loaded_model.load_encoder()
            except SpreadwatchError as error:
                raise SpreadwatchError(
                    f"{error}. Nothing was published; if the workers have the encoder, use --force"
                ) from None
            serialised_model = loaded_model.serialize()
            registry.pin_base(incident, serialised_model) if incident else registry.publish_base(
                serialised_model
            )
            print_diagnostic(f"Published {serialised_model.card.version}.")
        elif action == "rollback" and incident:
            version = registry.roll_back_refreshed(incident, store.require_metadata(incident))
            print_diagnostic(f"{incident} goes back to {version or 'its base model'}.")
        elif action == "rollback":
            print_diagnostic(f"The base model goes back to {registry.roll_back_base()}.")
        listings = registry.list_models([incident] if incident else store.list_incidents())
    if as_json:
        print_json(listings)
        return
    rows = (
        (
            listing.version,
            listing.published,
            listing.use,
            format_training_names(listing.trained_on),
            listing.measured,
        )
        for listing in listings
    )
    print_table(None, ["version", "published", "use", "trained on", "measured"], rows)


COMMANDS = train, train_stance, models
