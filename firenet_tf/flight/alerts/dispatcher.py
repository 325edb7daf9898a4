"""Builds each alert for the webhook and for CoT, and keeps it on disk until it is delivered."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from firenet_tf.flight.alerts.cot import CotSender, build_cot_message
from firenet_tf.flight.alerts.outbox import Outbox
from firenet_tf.flight.alerts.webhook import Alert, Webhook
from firenet_tf.flight.resume.plan import RunPlan
from firenet_tf.flight.resume.state import DELIVERIES_FILE
from firenet_tf.flight.writers.directory import STATE_DIRECTORY, OutputDirectory
from firenet_tf.flight.writers.formatting import serialize_gap
from firenet_tf.flight.writers.gis import build_feature
from firenet_tf.flight.writers.json_lines import JsonLinesWriter, rewrite_json_lines
from firenet_tf.video.frame import Gap

DELIVERY_FIELDS = ("id", "label", "source", "last_source", "first_time_s")
START_TOLERANCE_S = 2.0
"""A video that is examined again may be sampled at other frames, which shifts an event's `first_time_s`."""


class AlertDispatcher:
    """Sends what earlier runs left in the outbox, and never repeats what an interrupted `plan` has delivered.

    If `plan` had a webhook and is resumed without one, its alerts count as undelivered.
    """

    def __init__(
        self, plan: RunPlan, directory: OutputDirectory, webhook: Webhook | None, cot: CotSender | None
    ) -> None:
        self._uid_prefix = f"firenet-{plan.manifest.run_id}-"
        self._directory = directory
        self._webhook = webhook
        self._cot = cot
        self._webhook_outbox = Outbox(directory, "webhook")
        self._cot_outbox = Outbox(directory, "cot")
        self._is_webhook_required = plan.manifest.has_webhook
        self._unsent: list[Alert] = []
        self._is_located_by_id: dict[int, bool] = {}
        """Whether each alerted event had a position, by event ID."""
        self._delivered_starts_s: dict[tuple[int, str, str], list[float]] = defaultdict(list)
        for event in plan.deliveries:
            self._delivered_starts_s[event["id"], event["label"], event["source"]].append(event["first_time_s"])
        self._log: JsonLinesWriter | None = None
        with directory.catch_write_errors(STATE_DIRECTORY):
            self._log = rewrite_json_lines(directory.path / STATE_DIRECTORY / DELIVERIES_FILE, plan.deliveries)
        if webhook:
            webhook.start(self._complete_alert)
            for uid, payload in self._webhook_outbox.load_messages().items():
                if not uid.startswith(self._uid_prefix):  # A resumed run raises its own again.
                    webhook.send(Alert(payload, f"event {payload['id']} of an earlier run", None, uid))
        if cot:
            cot.start(self._cot_outbox.remove_message)
            for message in self._cot_outbox.load_messages().values():
                cot.send(message)

    def send_event(self, event: dict[str, Any]) -> None:
        """Alert on every channel for an event that is new, or has a more severe label."""
        self._is_located_by_id[event["id"]] = event["lat"] is not None
        self._send_cot(event)
        starts_s = self._delivered_starts_s.get((event["id"], event["label"], event["source"]), [])
        if all(abs(start_s - event["first_time_s"]) > START_TOLERANCE_S for start_s in starts_s):
            self._send_feature(event)

    def update_events(self, events: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Update CoT. Alert again for, and return, the `events` whose alert had no position and which have one now."""
        located = []
        for event in events:
            if event["id"] in self._is_located_by_id:
                self._send_cot(event)
                if event["lat"] is not None and not self._is_located_by_id[event["id"]]:
                    self._is_located_by_id[event["id"]] = True
                    self._send_feature(event)
                    located.append(event)
        return located

    def send_stream_status(self, source_name: str, gap: Gap) -> None:
        """The payload has none of a feature's members, so a receiver of features cannot take it for a fire."""
        status = "lost" if gap.to_s is None else "recovered"
        payload = {
            "type": "StreamStatus",
            "status": status,
            "source": source_name,
            "cause": gap.cause,
            "gap": serialize_gap(gap),
            "time": datetime.now().astimezone().isoformat(timespec="seconds"),
        }
        time_s = gap.from_s if gap.to_s is None else gap.to_s
        self._send_to_webhook(Alert(payload, f"stream {status} at {time_s:.1f} s", None, source_name))

    def list_undelivered(self) -> list[dict[str, Any]]:
        alerts = self._webhook.list_undelivered() if self._webhook else self._unsent
        entries = [
            {"alert": alert.description, "event": alert.event_id, "reason": alert.failure_reason} for alert in alerts
        ]
        return entries + (self._cot.list_undelivered() if self._cot else [])

    def close(self, is_aborted: Callable[[], bool]) -> None:
        for channel in self._webhook, self._cot:
            if channel:
                channel.close(is_aborted)
        if self._log:
            self._log.close()

    def _send_cot(self, event: dict[str, Any]) -> None:
        if self._cot and event["lat"] is not None:
            message = build_cot_message(f"{self._uid_prefix}{event['id']}", event)
            self._cot.send(message, partial(self._cot_outbox.put_message, message["uid"], message))

    def _send_feature(self, event: dict[str, Any]) -> None:
        if self._webhook or self._is_webhook_required:
            uid = f"{self._uid_prefix}{event['id']}"
            payload = build_feature(event) | {"uid": uid, "image": self._encode_image(event["picture"])}
            alert = Alert(payload, f"event {event['id']} ({event['label']})", event["id"], uid)
            self._send_to_webhook(alert, partial(self._webhook_outbox.put_message, uid, payload))

    def _encode_image(self, path: str | None) -> str | None:
        with suppress(OSError):
            if path:
                return f"data:image/jpeg;base64,{base64.b64encode((self._directory.path / path).read_bytes()).decode()}"
        return None

    def _send_to_webhook(self, alert: Alert, on_queued: Callable[[], None] = lambda: None) -> None:
        if self._webhook:
            self._webhook.send(alert, on_queued)
        elif self._is_webhook_required:
            alert.failure_reason = "the run was resumed without --webhook"
            self._unsent.append(alert)

    def _complete_alert(self, alert: Alert, is_delivered: bool, is_latest: bool) -> None:
        """Called once `alert` is delivered or finally rejected."""
        if is_latest and "uid" in alert.payload:
            self._webhook_outbox.remove_message(alert.subject)
        if is_delivered and self._log and alert.event_id is not None:
            with self._directory.catch_write_errors(STATE_DIRECTORY):
                self._log.append({name: alert.payload["properties"][name] for name in DELIVERY_FIELDS})
                self._log.sync()
