"""`firenet` with a stub detector, as a process. With KILL_AT_LINE=N it sends itself SIGKILL after writing line N."""

import os
import signal
from itertools import count

from firenet_tf import Detector
from firenet_tf.cli import predict
from firenet_tf.cli.main import app
from firenet_tf.cli.output import ConsoleReporter
from tests.helpers.flight_data import RedChannelRunner

line_numbers = count(1)


class KillingReporter(ConsoleReporter):
    def report_line(self, line):
        if next(line_numbers) == int(os.environ.get("KILL_AT_LINE", 0)):
            signal.raise_signal(signal.SIGKILL)
        super().report_line(line)


if __name__ == "__main__":
    predict.Detector = lambda *_, **__: Detector(RedChannelRunner(), tiles=False)
    predict.ConsoleReporter = KillingReporter
    app()
