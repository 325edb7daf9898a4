"""Thermal images: readers, palette recognition and hot-spot detection."""

from firenet_tf.thermal.detector import HotspotDetector
from firenet_tf.thermal.frame import ThermalFrame
from firenet_tf.thermal.io import read_thermal

__all__ = ["HotspotDetector", "ThermalFrame", "read_thermal"]
