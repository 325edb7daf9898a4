"""Connects the parts of one run: its output directory, alerts, recorder, live view and pipeline."""

from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from shapely.geometry.base import BaseGeometry

from firenet_tf.flight.alerts.cot import CotSender
from firenet_tf.flight.alerts.dispatcher import AlertDispatcher
from firenet_tf.flight.alerts.webhook import Webhook
from firenet_tf.flight.live.view import LiveViewServer
from firenet_tf.flight.pipeline import FlightPipeline, PipelineOptions, Shutdown
from firenet_tf.flight.recorder import Listener, ResultRecorder
from firenet_tf.flight.resume.plan import RunPlan
from firenet_tf.flight.writers.directory import OutputDirectory
from firenet_tf.flight.writers.report import ReportOptions
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.pool import ModelPool


@dataclass(frozen=True, kw_only=True)
class RunOutputs:
    directory: Path
    search_area: BaseGeometry | None = None
    report_options: ReportOptions | None = None
    webhook: Webhook | None = None
    cot: CotSender | None = None
    live_view: LiveViewServer | None = None


def run_flight(
    plan: RunPlan,
    pool: ModelPool[Detector],
    options: PipelineOptions,
    outputs: RunOutputs,
    listener: Listener,
    shutdown: Shutdown,
) -> RunResults:
    """Examine the sources of `plan`. The caller holds the lock on `outputs.directory`."""
    checkpoint = plan.checkpoint
    directory = OutputDirectory(
        outputs.directory,
        checkpoint.detections_position,
        {entry.name for entry in plan.manifest.inputs[: checkpoint.completed_count]},
        listener.report_warning,
        outputs.search_area,
        outputs.report_options,
    )
    with closing(directory):
        alerts = AlertDispatcher(plan, directory, outputs.webhook, outputs.cot)
        recorder = ResultRecorder(plan, directory, alerts, listener)
        pipeline = FlightPipeline(plan, pool, recorder, options, shutdown)
        live_view = outputs.live_view.serve_events(recorder.list_events) if outputs.live_view else nullcontext()
        with recorder.record_run(shutdown.is_aborted), live_view:
            pipeline.process_sources()
        # The last save may itself have failed to write a file.
        return replace(recorder.saved_results, write_errors=list(directory.write_errors.values()))
