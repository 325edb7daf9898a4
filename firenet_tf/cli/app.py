"""`firenet app`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli import options
from firenet_tf.errors import InputError
from firenet_tf.presets import resolve_model_path
from firenet_tf.utils.console import console


def app(
    model: options.Model = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", file_okay=False, help="Write the app here as a static site, and exit.")
    ] = None,
    flight_directory: Annotated[
        Path | None,
        typer.Option("--flight", exists=True, file_okay=False, help="Serve the --out of firenet predict, by QR code."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on; 0 selects a free one.")] = 8000,
    certificate_path: Annotated[
        Path | None, typer.Option("--cert", exists=True, dir_okay=False, help="A PEM certificate, for HTTPS.")
    ] = None,
    key_path: Annotated[
        Path | None, typer.Option("--key", exists=True, dir_okay=False, help="The private key of --cert.")
    ] = None,
) -> None:
    """Serve the ground app, which detects fire in a phone's browser."""
    import segno

    from firenet_tf.app.bundle import add_flight, build_bundle, write_bundle
    from firenet_tf.app.server import create_server
    from firenet_tf.flight.results import load_results
    from firenet_tf.flight.review.crew import encode_flight_file

    if key_path and not certificate_path:
        raise InputError("--key requires --cert")
    if flight_directory and output_directory:
        raise InputError("--flight cannot be used with --out; firenet review --export-flight writes a flight file")
    bundle = build_bundle(resolve_model_path(model))
    if output_directory:
        write_bundle(bundle, output_directory)
        print(f"The site is in {output_directory}. Serve it over HTTPS.")
        return
    fragment = ""
    if flight_directory:
        fragment = add_flight(bundle, encode_flight_file(flight_directory, load_results(flight_directory)))
    with create_server(bundle, host, port, certificate_path, key_path) as server, suppress(KeyboardInterrupt):
        scheme = "https" if certificate_path else "http"
        url = f"{scheme}://{host}:{server.server_port}/{fragment}"
        print(url, flush=True)
        if flight_directory:
            segno.make_qr(url).terminal(sys.stderr, compact=True)
        if not certificate_path and host not in ("127.0.0.1", "localhost"):
            console.print("Without --cert, a phone allows no camera, no location and no offline use")
        server.serve_forever()
