"""Keeps a video's timestamps increasing when its clock restarts, as in concatenated recordings."""

from typing import Any

MAX_FORWARD_JUMP_S = 3600
"""FFmpeg takes some MPEG-TS restarts for a 33-bit wraparound, and reports a jump of about a day."""


class Timeline:
    """Rebases the packets of one stream. All timestamps are in the stream's time base."""

    def __init__(self) -> None:
        self.has_restarted = False
        self.last_dts: int | None = None
        self.dts_step = 0
        """The interval before `last_dts`, or 0 at a restart."""
        self._offset = 0
        self._end_pts = 0

    def rebase_packet(self, packet: Any) -> None:
        """Shift the timestamps of a PyAV packet in place, so that a restarted clock continues the previous one."""
        if packet.dts is None:
            return
        pts = packet.dts if packet.pts is None else packet.pts
        self.dts_step = 0 if self.last_dts is None else packet.dts - self.last_dts
        if self.dts_step < 0 or self.dts_step * packet.time_base > MAX_FORWARD_JUMP_S:
            self.has_restarted = True
            self.dts_step = 0
            self._offset = self._end_pts - pts
        end_pts = pts + self._offset + (packet.duration or self.dts_step or 1)
        self._end_pts = end_pts if self.last_dts is None else max(self._end_pts, end_pts)
        self.last_dts = packet.dts
        packet.dts += self._offset
        if packet.pts is not None:
            packet.pts += self._offset
