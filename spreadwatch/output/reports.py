"""The output files of a report or a study."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from spreadwatch.output.exports import (
    format_csv_lines,
    format_graphml_lines,
    iterate_reply_edges,
    write_lines_atomically,
)
from spreadwatch.output.files import make_file_stem

if TYPE_CHECKING:
    from spreadwatch.training.report import Report
    from spreadwatch.training.study.study import Study

PathCheck = Callable[..., None]  # called with the output paths before they are written
_NODE_FIELDS = {"role": str, "posts": int, "degree": int, "intensity": float, "spreader": bool}


def save_report(
    report: Report, output_directory: Path, check_paths: PathCheck = lambda *paths: None
) -> None:
    """Write `report` to `output_directory`, as `report.html` and one CSV file per table."""
    tables_by_path = {output_directory / f"{table.name}.csv": table for table in report.tables}
    check_paths(output_directory / "report.html", *tables_by_path)
    output_directory.mkdir(parents=True, exist_ok=True)
    write_lines_atomically(output_directory / "report.html", [report.render_html()])
    for path, table in tables_by_path.items():
        write_lines_atomically(
            path, format_csv_lines(list(table.rows[0]), (row.values() for row in table.rows))
        )


def export_study(
    study: Study, output_directory: Path, directed: bool, check_paths: PathCheck
) -> None:
    """Write each incident's GraphML graph, and a CSV of users' features, folds and predictions."""
    for incident, users in study.users.items():
        stem = output_directory / make_file_stem(incident)
        check_paths(csv_path := Path(f"{stem}-users.csv"), graph_path := Path(f"{stem}.graphml"))
        predictions = study.build_prediction_frame(incident)
        node_frame = predictions[["user_id", *_NODE_FIELDS]]
        user_frame = node_frame.join(users.build_feature_frame()).join(
            predictions.drop(columns=list(node_frame))
        )
        cells = user_frame.astype(object).where(user_frame.notna(), None)
        write_lines_atomically(
            csv_path, format_csv_lines(list(user_frame.columns), cells.itertuples(index=False))
        )
        nodes = (
            (user_id, values)
            for user_id, *values in cells[list(node_frame)].itertuples(index=False)
        )
        user_ids = set(users.ids)
        edges = (
            (
                edge
                for edge in iterate_reply_edges(users.replies)
                if edge[0] in user_ids and edge[1] in user_ids
            )
            if directed
            else (
                (users.ids[source_index], users.ids[target_index], weight)
                for source_index, target_index, weight in users.edges.tolist()
            )
        )
        write_lines_atomically(
            graph_path, format_graphml_lines(_NODE_FIELDS, nodes, edges, directed)
        )
