"""The cascade's first stage: segments the full image and its tiles, and merges the probability maps into candidates."""

import math

import cv2
import numpy as np

from firenet_tf.classes import LABELS, Label
from firenet_tf.inference.postprocessing import Candidate, Component, find_components
from firenet_tf.inference.runtime import QUANTIZATION_SCALE, ModelRunner, quantize_probabilities, quantize_threshold
from firenet_tf.inference.tiling import Tile, TileGrid
from firenet_tf.utils.typing import ImageArray

MAX_SMALL_FIRE_FRACTION = 0.015
"""If fire covers less than this fraction of the image, the tiles' masks replace those of the full-image pass."""
MIN_TILE_PEAK_RATIO = 0.9
"""A mask is replaced only if the tiles' peak is at least this fraction of its own."""


class FirstStageMaps:
    """The uint8 probability maps of one image: a global map from the full-image pass, and one map per tile.

    Args:
        runner: The segmenter.
        image: uint8 RGB (H, W, 3).
        model_input: `image` resized to the segmenter's input size.
        use_tiles: Whether to segment the tiles of a large image too.
    """

    def __init__(self, runner: ModelRunner, image: ImageArray, model_input: ImageArray, use_tiles: bool) -> None:
        self._image_size = image.shape[1], image.shape[0]
        self._global_map = quantize_probabilities(runner(model_input))
        self._grid = TileGrid(image, runner.metadata.input_px)
        tiles = self._grid.generate_tiles() if use_tiles else ()
        self._tile_maps = [(tile, quantize_probabilities(runner(tile.image))) for tile in tiles]
        self.pass_count = 1 + len(self._tile_maps)

    def find_candidates(self, label: Label, mask_threshold: float, min_peak: float) -> list[Candidate]:
        """Return the components of class `label` above `mask_threshold` whose peak probability reaches `min_peak`."""
        global_map = np.ascontiguousarray(self._global_map[..., LABELS.index(label)])
        merged_map = global_map
        if self._tile_maps:
            grid_size = self._grid.map_width, self._grid.map_height
            global_map = cv2.resize(global_map, grid_size, interpolation=cv2.INTER_LINEAR)
            merged_map = self._merge_tile_maps(global_map, label, mask_threshold, min_peak)
        map_size = merged_map.shape[1], merged_map.shape[0]
        candidates = []
        for component in find_components(merged_map, mask_threshold, min_peak):
            tile_exposure = self._compute_tile_exposure(global_map, component, mask_threshold)
            candidates.append(Candidate(label, component, map_size, self._image_size, tile_exposure))
        return candidates

    def _compute_tile_exposure(self, global_map: ImageArray, component: Component, mask_threshold: float) -> float:
        """Return `Candidate.tile_exposure` for a `component` of the merged map, which has the size of `global_map`."""
        if not self._tile_maps:
            return 0.0
        is_member = component.probability_map > quantize_threshold(mask_threshold)
        global_peak = int(global_map[component.rows, component.columns][is_member].max()) / QUANTIZATION_SCALE
        return math.log(len(self._tile_maps)) * (1 - global_peak)

    def _merge_tile_maps(
        self, global_map: ImageArray, label: Label, mask_threshold: float, min_peak: float
    ) -> ImageArray:
        """Return the pixelwise maximum of the tiles' components and of `global_map`, which has the grid's size."""
        stitched_map = np.zeros_like(global_map)
        for tile, tile_map in self._tile_maps:
            for component in find_components(tile_map[..., LABELS.index(label)], mask_threshold, min_peak):
                # Within one tile, the interior of a plume looks like fog or water, so the global map decides.
                if label == "smoke" and _touches_interior_edge(component, tile, len(tile_map)):
                    continue
                target = stitched_map[tile.top :, tile.left :][component.rows, component.columns]
                np.maximum(target, component.probability_map, out=target)
        if label == "fire":
            fire_area = np.count_nonzero(global_map > QUANTIZATION_SCALE // 2)
            if fire_area < MAX_SMALL_FIRE_FRACTION * global_map.size:
                global_map = _remove_superseded_components(global_map, stitched_map, mask_threshold)
        return np.maximum(global_map, stitched_map)


def _remove_superseded_components(
    global_map: ImageArray, stitched_map: ImageArray, mask_threshold: float
) -> ImageArray:
    """Return a copy of `global_map` without the components that the tiles' `stitched_map` also detects."""
    remaining_map = global_map.copy()
    for rows, columns, component_map, quantized_peak in find_components(global_map, mask_threshold, mask_threshold):
        is_member = component_map > quantize_threshold(mask_threshold)
        if stitched_map[rows, columns][is_member].max() >= MIN_TILE_PEAK_RATIO * quantized_peak:
            remaining_map[rows, columns][is_member] = 0
    return remaining_map


def _touches_interior_edge(component: Component, tile: Tile, map_size: int) -> bool:
    """Return whether `component`, of the `map_size` × `map_size` map of `tile`, reaches a neighboring tile."""
    rows, columns, _, _ = component
    touched_edges = rows.start == 0, rows.stop == map_size, columns.start == 0, columns.stop == map_size
    edges = zip(tile.interior_edges, touched_edges, strict=True)
    return any(is_interior and is_touched for is_interior, is_touched in edges)
