"""The Mask R-CNN head: a region proposal network (RPN), ROIAlign, and the box and mask heads."""
