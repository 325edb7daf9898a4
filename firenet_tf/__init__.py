"""FireNet: wildfire detection for drones. Importing this package loads no TensorFlow."""

from firenet_tf.detections import Detections, Region
from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.imaging.modality import read_visible_image as read_picture
from firenet_tf.inference.classifier import Classifier, Verdict
from firenet_tf.inference.detector import Detector
from firenet_tf.thermal import HotspotDetector, read_thermal

__all__ = [
    "Classifier",
    "Detections",
    "Detector",
    "HotspotDetector",
    "InputError",
    "Region",
    "UnusableImageError",
    "Verdict",
    "read_picture",
    "read_thermal",
]
