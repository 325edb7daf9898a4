"""Writes the same generated annotations in the export layout of each annotation tool."""

import json
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from firenet_tf.data.synthetic import FIRE_VALUE, HEIGHT, SMOKE_VALUE, WIDTH, generate_scene

CLASS_NAMES = {FIRE_VALUE: "fire", SMOKE_VALUE: "smoke"}
CLASS_COLORS = np.uint8([[0, 0, 0], [250, 50, 83], [51, 221, 255]])
COCO_CATEGORY_IDS = {FIRE_VALUE: 89, SMOKE_VALUE: 88}
YOLO_CLASS_IDS = {FIRE_VALUE: 1, SMOKE_VALUE: 0}

# The path and content of each label map.
DEFAULT_LABEL_MAP = ("classes.txt", "background\nfire\nsmoke")
CVAT_LABEL_MAP = (
    "labelmap.txt",
    "# label:color_rgb:parts:actions\nbackground:0,0,0::\nfire:250,50,83::\nsmoke:51,221,255::\n",
)
ROBOFLOW_LABEL_MAP = ("valid/_classes.csv", "Pixel Value, Class\n0, background\n1, fire\n2, smoke")


class Scene(NamedTuple):
    name: str
    image: np.ndarray
    class_map: np.ndarray


def generate_scenes(count=4):
    """Return scenes named p0, p1, ... All but the first have fire and smoke."""
    rng = np.random.default_rng(5)
    return [Scene(f"p{index}", *generate_scene(rng, index > 0)) for index in range(count)]


def write_file(path, content):
    """Write an array or a Pillow image as an image, a string as text, and anything else as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path, quality=95)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def extract_polygons(class_map):
    """Yield the class value and the vertices (N, 2) of each contour."""
    for value in CLASS_NAMES:
        contours, _ = cv2.findContours((class_map == value).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        for contour in contours:
            if len(contour) > 2:
                yield value, contour[:, 0] + 0.5


def encode_palette_mask(class_map):
    image = Image.fromarray(class_map).convert("P")
    image.putpalette(CLASS_COLORS.tobytes())
    return image


def encode_color_mask(class_map):
    return CLASS_COLORS[class_map]


def encode_rle(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def write_masks(
    root,
    scenes,
    label_map=DEFAULT_LABEL_MAP,
    image_template="images/{}.jpg",
    mask_template="masks/{}.png",
    encode_mask=np.asarray,
):
    label_map_path, label_map_text = label_map
    write_file(root / label_map_path, label_map_text)
    for name, image, class_map in scenes:
        write_file(root / image_template.format(name), image)
        write_file(root / mask_template.format(name), encode_mask(class_map))


def write_coco(root, scenes, label_path, image_directory, use_rle=False):
    images = []
    annotations = []
    for image_id, (name, image, class_map) in enumerate(scenes):
        write_file(root / image_directory / f"{name}.jpg", image)
        images.append({"id": image_id, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT})
        if use_rle:
            instances = [(value, encode_rle(class_map == value)) for value in CLASS_NAMES]
        else:
            instances = [(value, [vertices.ravel().tolist()]) for value, vertices in extract_polygons(class_map)]
        annotations += [
            {"image_id": image_id, "category_id": COCO_CATEGORY_IDS[value], "segmentation": segmentation}
            for value, segmentation in instances
        ]
    categories = [{"id": COCO_CATEGORY_IDS[value], "name": name.title()} for value, name in CLASS_NAMES.items()]
    write_file(root / label_path, {"categories": categories, "images": images, "annotations": annotations})


def write_yolo(root, scenes, config, directory_template):
    write_file(root / "data.yaml", config)
    for name, image, class_map in scenes:
        write_file(root / directory_template.format("images") / f"{name}.jpg", image)
        lines = []
        for value, vertices in extract_polygons(class_map):
            coordinates = (vertices / (WIDTH, HEIGHT)).ravel().round(6)
            lines.append(" ".join(map(str, [YOLO_CLASS_IDS[value], *coordinates])))
        write_file(root / directory_template.format("labels") / f"{name}.txt", "\n".join(lines))


def write_labelme(root, scenes):
    for name, image, class_map in scenes:
        write_file(root / f"photos/{name}.jpg", image)
        shapes = [
            {"label": CLASS_NAMES[value], "points": vertices.tolist(), "shape_type": "polygon"}
            for value, vertices in extract_polygons(class_map)
        ]
        content = {"shapes": shapes, "imagePath": f"..\\photos\\{name}.jpg", "imageWidth": WIDTH, "imageHeight": HEIGHT}
        write_file(root / f"json/{name}.json", content)


# Each writer takes the root directory and the scenes.
LOSSLESS_WRITERS = {
    "values": write_masks,
    "palette": partial(write_masks, encode_mask=encode_palette_mask),
    "cvat_colors": partial(
        write_masks,
        label_map=CVAT_LABEL_MAP,
        image_template="JPEGImages/{}.jpg",
        mask_template="SegmentationClass/{}.png",
        encode_mask=encode_color_mask,
    ),
    "roboflow_masks": partial(
        write_masks, label_map=ROBOFLOW_LABEL_MAP, image_template="valid/{}.jpg", mask_template="valid/{}_mask.png"
    ),
    "cvat_rle": partial(
        write_coco, label_path="annotations/instances_default.json", image_directory="images/default", use_rle=True
    ),
}
POLYGON_WRITERS = {
    "coco": partial(write_coco, label_path="annotations.json", image_directory="images"),
    "roboflow_coco": partial(write_coco, label_path="valid/_annotations.coco.json", image_directory="valid"),
    "roboflow_yolo": partial(
        write_yolo, config="val: ../valid/images\nnames: ['smoke', 'fire']", directory_template="valid/{}"
    ),
    "ultralytics": partial(
        write_yolo, config="path: D:\\x\ntest: images/day2\nnames:\n  0: smoke\n  1: fire", directory_template="{}/day2"
    ),
    "labelme": write_labelme,
}
