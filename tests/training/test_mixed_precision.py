import pytest
import tensorflow as tf

from firenet_tf.training import mixed_precision as mixed_precision_module
from firenet_tf.training.mixed_precision import use_mixed_precision


def list_enabled_rewrites():
    options = tf.config.optimizer.get_experimental_options()
    return [name for name, is_enabled in options.items() if is_enabled and "mixed_precision" in name]


@pytest.mark.parametrize(
    ("enabled", "has_gpu", "cpu_flags", "expected_rewrites"),
    [
        (True, True, "avx2", ["auto_mixed_precision"]),
        (True, False, "avx2 avx512_bf16", ["auto_mixed_precision_onednn_bfloat16"]),
        (True, False, "avx2", []),
        (False, True, "avx512_bf16", []),
        (False, False, "avx512_bf16", []),
    ],
)
def test_mixed_precision_selects_rewrite_for_hardware_within_block(
    monkeypatch, tmp_path, enabled, has_gpu, cpu_flags, expected_rewrites
):
    (tmp_path / "cpuinfo").write_text(f"flags: {cpu_flags}")
    monkeypatch.setattr(mixed_precision_module, "CPU_INFO_PATH", tmp_path / "cpuinfo")
    monkeypatch.setattr(mixed_precision_module, "has_gpu", lambda: has_gpu)
    with use_mixed_precision(enabled):
        assert list_enabled_rewrites() == expected_rewrites
    assert list_enabled_rewrites() == []
