import numpy as np
import pytest
from PIL import Image

from firenet_tf.imaging.contact_sheet import write_contact_sheet

BLACK_IMAGE = np.zeros((30, 40, 3), np.uint8)


@pytest.mark.parametrize("line_count", [1, 2])
def test_write_contact_sheet_draws_each_caption_line(tmp_path, line_count):
    captions = ["\n".join(["TEXT"] * line_count), *[""] * 8]
    write_contact_sheet(tmp_path / "sheet.png", [(BLACK_IMAGE, caption) for caption in captions])
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert sheet.shape == (2 * (180 + 16 * line_count), 8 * 242, 3)
    for line_index in range(line_count):
        assert sheet[180 + 16 * line_index :][:16].any()


def test_write_contact_sheet_writes_nothing_without_images(tmp_path):
    write_contact_sheet(tmp_path / "sheet.png", [])
    assert not (tmp_path / "sheet.png").exists()
