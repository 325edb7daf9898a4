"""Measures `firenet predict` on generated live streams: alert latency, frame rates with the view open, and memory.

python -m experiments.benchmarks.live [--memory-minutes N]

The video is encoded beforehand and sent over UDP on loopback, so that the sender takes almost no CPU.
"""

import json
import re
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import av
import cv2
import numpy as np
import typer
import urllib3

from experiments.benchmarks.synthetic_inputs import Size
from experiments.benchmarks.utils import FIRENET_COMMAND, format_markdown_table
from firenet_tf.data.synthetic import generate_scene

FRAME_RATE = 30
WARMUP_S = 8
MEASUREMENT_S = 12


class Clip(NamedTuple):
    """One second of H.264 for each scene."""

    size: Size
    clear_packets: list[bytes]
    fire_packets: list[bytes]


class PredictProcess(NamedTuple):
    process: subprocess.Popen[str]
    directory: Path
    fire_start_times: list[float]
    """When each stream sent its first frame with a fire."""


def encode_scene(size: Size, with_fire: bool) -> list[bytes]:
    """Return a second of a panning camera at about 4 Mbit/s for each megapixel."""
    image = cv2.resize(generate_scene(np.random.default_rng(3), with_fire)[0], size)
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height = size
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1, FRAME_RATE)
    encoder.bit_rate = 4 * size[0] * size[1]
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "x264-params": "sliced-threads=0:threads=1"}
    packets = []
    for index in range(FRAME_RATE):
        frame = av.VideoFrame.from_ndarray(np.roll(image, 2 * min(index, FRAME_RATE - index), 1))
        frame.pts = index
        packets += [bytes(packet) for packet in encoder.encode(frame)]
    return packets


def send_clip(url: str, clip: Clip, stopped: threading.Event, fire_start_times: list[float]) -> None:
    """Send the clear scene for `WARMUP_S`, and then the fire until `stopped`."""
    with av.open(f"{url}?pkt_size=1316", "w", "mpegts", {"flush_packets": "1"}) as container:
        stream = container.add_mux_stream("h264", width=clip.size[0], height=clip.size[1])
        start_time = time.monotonic()
        for index in count():
            if stopped.wait(start_time + index / FRAME_RATE - time.monotonic()):
                return
            if index == WARMUP_S * FRAME_RATE:
                fire_start_times.append(time.monotonic())
            packets = clip.fire_packets if index >= WARMUP_S * FRAME_RATE else clip.clear_packets
            packet = av.Packet(packets[index % FRAME_RATE])
            packet.stream = stream
            packet.time_base = Fraction(1, FRAME_RATE)
            packet.pts = packet.dts = index
            container.mux(packet)


def poll_view(url: str, stopped: threading.Event, interval_s: float) -> None:
    """Request `url` as the page does. A browser's own CPU time is not included."""
    while not stopped.wait(interval_s):
        with suppress(urllib3.exceptions.HTTPError):
            urllib3.request("GET", url, retries=False)


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def run_watch(clip: Clip, stream_count: int) -> Iterator[PredictProcess]:
    urls = [f"udp://127.0.0.1:{find_free_port()}" for _ in range(stream_count)]
    stopped = threading.Event()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        command = [*FIRENET_COMMAND, "predict", *urls, "--out", str(directory), "--view", "0"]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.send_signal, signal.SIGINT)
        stack.callback(stopped.set)
        view_url = wait_for_line(process, "Live view").split()[-1]
        watch = PredictProcess(process, directory, [])
        threading.Thread(target=poll_view, args=(f"{view_url}state.json", stopped, 0.3)).start()
        for index, url in enumerate(urls):
            threading.Thread(target=send_clip, args=(url, clip, stopped, watch.fire_start_times)).start()
            threading.Thread(target=poll_view, args=(f"{view_url}frames/{index}.jpg", stopped, 0.005)).start()
        yield watch


def wait_for_line(process: subprocess.Popen[str], prefix: str) -> str:
    return next(line for line in process.stdout or () if line.startswith(prefix))


def count_frames(directory: Path) -> Counter[str]:
    """Return the number of examined frames of each stream."""
    lines = (directory / "detections.jsonl").read_text().split("\n")[:-1]
    return Counter(line["source"] for line in map(json.loads, lines) if "regions" in line)


def measure_frame_rates(directory: Path, duration_s: float) -> str:
    before = count_frames(directory)
    time.sleep(duration_s)
    return ", ".join(f"{frame_count / duration_s:.1f}" for frame_count in (count_frames(directory) - before).values())


def measure_streams(clip: Clip, stream_count: int) -> Sequence[str]:
    with run_watch(clip, stream_count) as watch:
        time.sleep(WARMUP_S / 3)
        clear_rates = measure_frame_rates(watch.directory, WARMUP_S / 2)
        wait_for_line(watch.process, "EVENT")
        latency_s = time.monotonic() - watch.fire_start_times[0]
        fire_rates = measure_frame_rates(watch.directory, MEASUREMENT_S)
    return f"{stream_count} × {clip.size[1]}p", f"{latency_s:.2f}", clear_rates, fire_rates


def measure_memory(clip: Clip, duration_s: float) -> list[tuple[str, str]]:
    """Return the resident memory at ten times during a watch of a fire. It needs Linux."""
    rows = []
    with run_watch(clip, 1) as watch:
        for step in range(1, 11):
            time.sleep(duration_s / 10)
            status = Path(f"/proc/{watch.process.pid}/status").read_text()
            resident_kb = int(re.findall(r"VmRSS:\s+(\d+)", status)[0])
            rows.append((f"{step * duration_s / 600:.1f}", f"{resident_kb / 1000:.0f}"))
    return rows


def main(memory_minutes: float = 0) -> None:
    full_hd, hd = (
        Clip(size, encode_scene(size, False), encode_scene(size, True)) for size in ((1920, 1080), (1280, 720))
    )
    if memory_minutes:
        print(format_markdown_table(("minutes", "resident MB"), measure_memory(hd, 60 * memory_minutes)))
    else:
        header = "streams", "seconds to the alert", "frames a second, no fire", "with a fire"
        print(format_markdown_table(header, [measure_streams(full_hd, 1), measure_streams(hd, 4)]))


if __name__ == "__main__":
    typer.run(main)
