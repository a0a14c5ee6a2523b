"""The command that runs the benchmarks, and prints their results as a Markdown table."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import claims, commands, engine, fortnight, pipeline, readers, scaling, services
from benchmarks.inputs import BenchmarkInputs

BENCHMARKS = {
    "engine": engine.measure_engine,
    "claims": claims.measure_claims,
    "encoder": engine.measure_encoder,
    "throughput": pipeline.measure_throughput,
    "latency": pipeline.measure_latency,
    "spread": pipeline.measure_load_distribution,
    "million": pipeline.measure_large_incident,
    "paced-restore": pipeline.measure_paced_restore,
    "console": pipeline.measure_console_load,
    "commands": commands.measure_commands,
    "python": commands.measure_python_api,
    "clocks": commands.measure_interleaved_clocks,
    "scaling": scaling.measure_scaling,
    "status": services.measure_status,
    "delivery": services.measure_delivery,
    "feed": services.measure_live_feed,
    "readers": readers.measure_reader_speed,
    "reader-memory": readers.measure_reader_memory,
    "fortnight": fortnight.measure_memory_growth,
}


@click.command()
@click.argument("pheme")
@click.option("--only", multiple=True, type=click.Choice(list(BENCHMARKS)))
def main(pheme: str, only: tuple[str, ...]) -> None:
    """Print the speed table. PHEME is the dataset's archive or folder, or the word pheme."""
    print("| what | measured |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cleanup:
        inputs = BenchmarkInputs(pheme, Path(directory), cleanup)
        for name in only or BENCHMARKS:
            for row in BENCHMARKS[name](inputs):
                print(f"| {row.description} | {row.measurement} |", flush=True)


main()
