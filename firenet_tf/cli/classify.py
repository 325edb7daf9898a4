"""`firenet classify`."""

import json
from collections import Counter
from typing import Annotated

import typer

from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE
from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.flight.sources import find_sources
from firenet_tf.inference.classifier import Classifier
from firenet_tf.inference.pool import ModelPool
from firenet_tf.utils.console import console, create_progress_bar


def classify(
    inputs: Annotated[list[str], typer.Argument(help="Photos, and directories to search for photos.")],
    model: Annotated[str | None, typer.Option(help=options.MODEL_HELP, show_default="cls_250")] = None,
    threads: options.Threads = None,
    tiles: Annotated[bool, typer.Option(help="Classify a large photo in tiles too, to find small flames.")] = True,
) -> None:
    """Classify each photo as fire (flames or smoke) or no fire, and print one JSON line for each."""
    sources = find_sources(inputs)
    pool = ModelPool(lambda thread_count: Classifier(model, threads=thread_count, tiles=tiles), len(sources), threads)
    results = pool.map_parallel(lambda classifier, source: classifier.classify_file(source.get_visible_path()), sources)
    counts: Counter[str] = Counter()
    with create_progress_bar(prints_results=True) as progress:
        for source, result in progress.track(results, len(sources), description="classifying"):
            record: dict[str, object] = {"source": source.name}
            if isinstance(result, InputError):
                counts["error"] += 1
                prefix = f"{source.name} was not examined: " if isinstance(result, UnusableImageError) else ""
                record["error"] = f"{prefix}{result}"
                console.print(f"error: {record['error']}")
            else:
                counts["positive" if result.fire else "negative"] += 1
                record |= {"fire": result.fire, "score": round(result.score, 4)}
            print(json.dumps(record), flush=True)
    error_summary = f", {counts['error']} NOT EXAMINED" if counts["error"] else ""
    console.print(f"{counts['positive']} with fire or smoke, {counts['negative']} with nothing found{error_summary}")
    if counts["error"]:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
