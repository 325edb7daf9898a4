"""What the top of the report says. It is an all-clear only if the run finished and examined everything."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from firenet_tf.classes import LABELS_BY_SEVERITY
from firenet_tf.flight.review.decisions import is_active
from firenet_tf.flight.writers.report.formatting import format_count
from firenet_tf.flight.writers.summary import RunResults


class Headline(NamedTuple):
    tone: Literal["alarm", "warning", "neutral"]
    text: str


def counts_as_fire(event: Mapping[str, Any]) -> bool:
    """Whether `event` is active and, in a comparison of two flights, not gone."""
    return is_active(event) and event.get("change") != "gone"


def rank_events(events: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `events` with the worst first. Doubtful ones follow the others, and inactive ones come last."""
    return sorted(events, key=_compute_rank)


def compose_headline(results: RunResults) -> Headline:
    active = [event for event in results.events if counts_as_fire(event)]
    unconfirmed_count = len(results.unconfirmed) + results.unconfirmed_omitted_count
    unconfirmed = format_count(unconfirmed_count, "unconfirmed detection")
    caveats = results.list_coverage_caveats()
    inactive = _describe_inactive_events(results)
    if active:
        doubtful_count = sum(bool(event.get("doubtful")) for event in active)
        doubtful = doubtful_count and f"Doubtful, as a thermal image shows no heat there: {doubtful_count:,}."
        sentences = [
            _describe_active_events(active),
            doubtful,
            unconfirmed_count and f"Also {unconfirmed}.",
            inactive,
            *caveats,
        ]
        return Headline("alarm", _join_sentences(sentences))
    if unconfirmed_count:
        return Headline("warning", _join_sentences([f"Possible fire: {unconfirmed}.", inactive, *caveats]))
    if not results.examined_count:
        return Headline("warning", "Nothing was examined.")
    if caveats:
        finding = f"What was examined has no {'other ' if inactive else ''}event."
        return Headline("warning", _join_sentences(["Incomplete.", *caveats, inactive, finding]))
    pictures = f"{format_count(results.examined_count, 'picture')} that {_choose_verb(results.examined_count)} examined"
    if inactive:
        return Headline("neutral", f"{inactive} There is no other event in the {pictures}.")
    return Headline("neutral", f"No fire was confirmed in the {pictures}.")


def _compute_rank(event: Mapping[str, Any]) -> tuple[float, ...]:
    return (
        not counts_as_fire(event),
        bool(event.get("doubtful")) and event.get("review") != "confirmed",
        -event["level"],
        LABELS_BY_SEVERITY.index(event["label"]),
        -(event["area_m2"] or 0),
        -(event.get("max_temperature_c") or 0),
        event["id"],
    )


def _describe_active_events(events: list[dict[str, Any]]) -> str:
    counts = Counter(event["label"] for event in events)
    parts = {
        "fire": f"{counts['fire']:,} with flames",
        "hotspot": format_count(counts["hotspot"], "hot spot"),
        "smoke": f"{counts['smoke']:,} with smoke alone",
    }
    if len(counts) == 1:
        (label,) = counts
        qualifier = "with flames" if label == "fire" else "with smoke alone"
        return f"{parts[label]}." if label == "hotspot" else f"{format_count(len(events), 'event')} {qualifier}."
    return f"{format_count(len(events), 'event')}: {', '.join(parts[label] for label in parts if counts[label])}."


def _describe_inactive_events(results: RunResults) -> str | None:
    counts = Counter(_describe_state(event) for event in results.events if not counts_as_fire(event))
    parts = [f"{format_count(count, 'event')} {_choose_verb(count)} {state}" for state, count in sorted(counts.items())]
    return f"{', and '.join(parts)}." if parts else None


def _describe_state(event: Mapping[str, Any]) -> str:
    if event.get("review") == "dismissed":
        return "dismissed in review"
    return "in an exclusion zone" if event.get("excluded_by") else "not seen again"


def _choose_verb(count: int) -> str:
    return "was" if count == 1 else "were"


def _join_sentences(sentences: Iterable[object]) -> str:
    return " ".join(str(sentence) for sentence in sentences if sentence)
