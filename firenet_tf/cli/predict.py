"""`firenet predict`."""

import hashlib
import math
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli import camera_options, live_options, map_options, options, report_options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, EXIT_USAGE
from firenet_tf.cli.output import ConsoleReporter, print_line, print_summary, print_warning
from firenet_tf.cli.shutdown import handle_shutdown_signals
from firenet_tf.errors import InputError
from firenet_tf.flight.alerts.cot import CotSender
from firenet_tf.flight.alerts.webhook import Webhook
from firenet_tf.flight.live.view import LiveViewServer
from firenet_tf.flight.live.watch import WatchOptions
from firenet_tf.flight.pairing import order_by_capture
from firenet_tf.flight.pipeline import PipelineOptions
from firenet_tf.flight.resume.plan import plan_run
from firenet_tf.flight.resume.state import compute_fingerprint
from firenet_tf.flight.review.exclusions import add_exclusion_zones
from firenet_tf.flight.runner import RunOutputs, run_flight
from firenet_tf.flight.sources import find_sources
from firenet_tf.flight.view_processor import NO_PALETTE
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.pool import ModelPool
from firenet_tf.mapping.areas import read_search_area
from firenet_tf.presets import resolve_model_path
from firenet_tf.thermal.colormaps import PALETTES
from firenet_tf.utils.console import create_progress_bar
from firenet_tf.utils.files import lock_directory
from firenet_tf.utils.parallel import MAX_THREADS

HotspotThreshold = Annotated[
    float | None,
    typer.Option(
        min=-40,
        max=1500,
        metavar="C",
        help="The temperature in °C above which a pixel is a hot spot. Lower it for mop-up.",
        show_default="by temperature and contrast",
        rich_help_panel="Thermal",
    ),
]
ThermalPalette = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"The palette of thermal video: {', '.join(PALETTES)}; or {NO_PALETTE} for a monochrome camera.",
        show_default="recognized",
        rich_help_panel="Thermal",
    ),
]


def predict(
    inputs: Annotated[list[str], typer.Argument(help="Photos, videos, directories of them, or live streams' URLs.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The directory for the report and all other results.")],
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the interrupted run in --out, and examine any new files.")
    ] = False,
    model: options.Model = None,
    overlays: Annotated[bool, typer.Option(help="Write each photo with its regions outlined.")] = True,
    video: Annotated[bool, typer.Option("--video", help="Write each video with its regions outlined.")] = False,
    coco: Annotated[bool, typer.Option("--coco", help="Write the outlines as COCO, to correct and train on.")] = False,
    fps: Annotated[
        float | None,
        typer.Option(min=0.01, max=1000, help="Frames to analyze a second.", show_default="30, or what keeps up"),
    ] = None,
    tiles: options.Tiles = True,
    threads: options.Threads = None,
    hotspot_threshold: HotspotThreshold = None,
    thermal_palette: ThermalPalette = None,
    search_area: map_options.SearchArea = None,
    basemap: report_options.Basemap = None,
    exclude: report_options.Exclude = None,
    webhook: live_options.WebhookUrl = None,
    cot: live_options.CotUrl = None,
    cot_certificate: live_options.CotCertificate = None,
    telemetry: live_options.Telemetry = None,
    video_lag: live_options.VideoLag = None,
    view_port: live_options.ViewPort = None,
    listen: live_options.Listen = False,
    duration: live_options.Duration = None,
    reconnect_timeout_s: live_options.ReconnectTimeout = math.inf,
    ca_file: live_options.CaFile = None,
    height: camera_options.Height = None,
    pitch: camera_options.Pitch = None,
    yaw: camera_options.Yaw = None,
    fov: camera_options.FieldOfView = None,
    gps_order: camera_options.Order = None,
    terrain: camera_options.TerrainFile = None,
    takeoff_elevation: camera_options.Takeoff = None,
) -> None:
    """Detect flames, smoke and hot spots, confirm them as events, and put them on a map."""
    if math.isnan(hotspot_threshold or 0) or math.isnan(video_lag or 0):
        raise InputError("--hotspot-threshold and --video-lag must be numbers")
    if thermal_palette not in (None, NO_PALETTE, *PALETTES):
        raise InputError(f"--thermal-palette must be {NO_PALETTE} or one of {', '.join(PALETTES)}")
    sources = order_by_capture(find_sources(inputs))
    streams = [source for source in sources if source.kind == "stream"]
    telemetry_urls = telemetry or []
    live_options.check_streams(streams, telemetry_urls, listen, has_view=view_port is not None)
    urls = [*(stream.url for stream in streams), *telemetry_urls, cot or ""]
    live_options.check_tls_options(urls, ca_file, cot_certificate)
    exclusion_zones = report_options.read_exclusion_zones(exclude)
    image_count = MAX_THREADS if any(source.kind == "video" for source in sources) else len(sources)
    pool = ModelPool(lambda thread_count: Detector(model, threads=thread_count, tiles=tiles), image_count, threads)
    settings = {
        "the FireNet version": version("firenet-tf"),
        "the SHA-256 of --model": hashlib.sha256(resolve_model_path(model).read_bytes()).hexdigest()[:16],
        "--overlays": overlays,
        "--video": video,
        "--coco": coco,
        "--fps": fps,
        "--tiles": tiles,
        "--hotspot-threshold": hotspot_threshold,
        "--thermal-palette": thermal_palette,
        "--video-lag": video_lag,
        "--height": height,
        "--pitch": pitch,
        "--yaw": yaw,
        "--fov": fov,
        "--gps-order": gps_order,
        "--terrain": terrain and compute_fingerprint(terrain),
        "--takeoff-elevation": takeoff_elevation,
    }
    with ExitStack() as stack:
        watch_options = WatchOptions(
            duration_s=duration,
            reconnect_timeout_s=reconnect_timeout_s,
            ca_file=ca_file,
            accepts_push=listen,
            telemetry=live_options.open_telemetry(telemetry_urls, video_lag, ca_file, stack),
        )
        pipeline_options = PipelineOptions(
            overlays=overlays,
            video=video,
            coco=coco,
            fps=fps,
            max_lag_s=video_lag,
            thermal_palette=thermal_palette,
            watch=watch_options,
            gps_order=gps_order,
            hotspot_threshold_c=hotspot_threshold,
            pose_defaults=camera_options.build_pose_defaults(height, pitch, yaw, fov),
            ground=camera_options.build_ground(terrain, takeoff_elevation),
        )
        outputs = RunOutputs(
            directory=out,
            search_area=read_search_area(search_area) if search_area else None,
            report_options=report_options.build_report_options(basemap),
            webhook=Webhook(webhook, print_warning) if webhook else None,
            cot=CotSender(cot, ca_file, cot_certificate, print_warning) if cot else None,
            live_view=None
            if view_port is None
            else stack.enter_context(LiveViewServer(view_port, watch_options.states)),
        )
        stack.enter_context(lock_directory(out))
        shutdown = stack.enter_context(handle_shutdown_signals())
        plan = plan_run(out, sources, settings, has_webhook=bool(webhook), resume=resume, warn=print_warning)
        if exclusion_zones:
            add_exclusion_zones(out, exclusion_zones)
        if outputs.live_view:
            print_line(f"Live view: {outputs.live_view.url}")
        with create_progress_bar(prints_results=bool(streams)) as bar:
            task = bar.add_task("examining", total=len(plan.manifest.inputs))
            reporter = ConsoleReporter(lambda completed_count: bar.update(task, completed=completed_count))
            results = run_flight(plan, pool, pipeline_options, outputs, reporter, shutdown)
        print_summary(results, out)
        if shutdown.is_stopped() and results.not_examined and not streams:
            print_warning("To continue, run the same command with --resume")
    if results.write_errors:
        raise typer.Exit(EXIT_USAGE)
    if results.not_examined or results.undelivered_alerts:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
