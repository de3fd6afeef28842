"""Folders, images and iterables as data, and integer buffers in a pipeline."""

import subprocess

import numpy as np
import onnx
import onnxfit as library
import pytest
from onnx import numpy_helper
from support import save_model

SCALED = "--image-mean", "10,20,30", "--image-scale", "2,4,8"
WRITE_IMAGES = """
import cv2, numpy as np
y, x = np.mgrid[:32, :64]
bgr = np.stack([3 * x, 7 * y, 2 * x + 3 * y], -1).astype("u1")
cv2.imwrite("a.png", bgr)
cv2.imwrite("a.jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 98])
shrink = lambda image, size: cv2.resize(image, size, interpolation=cv2.INTER_AREA)
box = cv2.copyMakeBorder(shrink(bgr, (16, 8)), 4, 4, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
np.savez("expected.npz", stretch=shrink(bgr, (16, 16)), crop=shrink(bgr[:, 16:48], (16, 16)), letterbox=box)
"""


def passing(onnxfit, folder, shape):
    """A plan that negates its input."""
    onnxfit("fit", save_model(folder / "m.onnx", f"(float{shape} x) => (float{shape} y) {{ y = Neg(x) }}"), "-o", "out")


@pytest.fixture
def pictures(tmp_path, opencv_python):
    subprocess.run([opencv_python, "-I", "-c", WRITE_IMAGES], cwd=tmp_path, check=True)
    return np.load(tmp_path / "expected.npz")


def test_images_become_what_opencv_makes_of_them(onnxfit, tmp_path, pictures):
    passing(onnxfit, tmp_path, [1, 3, 16, 16])
    for file, mode in ("a.png", "stretch"), ("a.png", "letterbox"), ("a.jpg", "crop"):
        onnxfit("run", "out", "-i", file, "--image-resize", mode, *SCALED, "-o", "y.npy")
        pixels = -np.load(tmp_path / "y.npy")[0].transpose(1, 2, 0) * [2, 4, 8] + [10, 20, 30]
        np.testing.assert_allclose(pixels, pictures[mode][..., ::-1], atol=5)
    onnxfit("verify", "m.onnx", "out", "-i", "a.png", "--image-resize", "crop", *SCALED)

    passing(onnxfit, tmp_path, [1, 16, 16, 3])
    onnxfit("run", "out", "-i", "a.png", "--image-resize", "crop", "--image-scale", "1", "--image-bgr", "-o", "y.npy")
    np.testing.assert_allclose(-np.load(tmp_path / "y.npy")[0], pictures["crop"], atol=5)


def test_bad_images_name_their_cause(onnxfit, tmp_path, pictures):
    passing(onnxfit, tmp_path, [1, 3, 16, 16])
    assert "--image-scale" in onnxfit("run", "out", "-i", "a.png", status=2).stderr
    assert "--image-resize" in onnxfit("run", "out", "-i", "a.png", *SCALED, status=2).stderr
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "good.png").write_bytes((tmp_path / "a.png").read_bytes())
    (tmp_path / "photos" / "torn.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    assert (
        "torn.png"
        in onnxfit("fit", "m.onnx", "-i", "photos", "--image-resize", "crop", *SCALED, "-o", "o", status=2).stderr
    )


@pytest.mark.parametrize("kind", ["npy", "npz", "pb", "sets"])
def test_a_folder_holds_a_sample_in_each_entry(onnxfit, tmp_path, kind):
    # They straddle the pieces in which a large tensor is read.
    samples = np.random.default_rng(0).normal(size=(3, 2, 50_001)).astype("f4")
    passing(onnxfit, tmp_path, [2, 50_001])
    for index, sample in enumerate(samples):
        path = tmp_path / "data" / (f"test_data_set_{index}/input_0.pb" if kind == "sets" else f"s{index}.{kind}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".pb":
            onnx.save_tensor(numpy_helper.from_array(sample), path)
        else:
            np.save(path, sample) if kind == "npy" else np.savez(path, x=sample)
    onnxfit("run", "out", "-i", "data", "-o", "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), -samples)
    np.save(tmp_path / "data" / "zz.npy", samples[0, :1])
    assert "zz.npy" in onnxfit("run", "out", "-i", "data", status=2).stderr


def test_a_generator_calibrates_like_an_array(tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[1,8] x, float[8,4] W) => (float[1,4] y) { y = MatMul(x, W) }")
    samples = np.random.default_rng(0).normal(size=(20, 1, 8)).astype("f4")
    whole, streamed = (
        library.fit(model, target="webnn", precision="int8", inputs=data)
        for data in ({"x": samples}, ({"x": sample} for sample in samples))
    )
    assert streamed.quantization == whole.quantization and streamed.quantization.calibration_samples == 16
    with pytest.raises(library.Error, match="no samples"):
        library.fit(model, target="webnn", precision="int8", inputs=iter([]))


def test_a_replaced_stage_may_take_and_give_integers(onnxfit, tmp_path):
    def device(buffers):
        np.testing.assert_array_equal(buffers["x"], np.array([0, 96, 103, 255], "u1"), strict=True)
        return {"y": np.array([-128, 0, 3, 127], "i1")}

    passing(onnxfit, tmp_path, [4])
    pipeline, x = library.Pipeline(tmp_path / "out"), {"x": np.array([-99, -2, 1.4, 99], "f4")}
    pipeline.replace(0, device, {"x": library.Encoding("uint8", 0.5, 100), "y": library.Encoding("int8", 0.25, -1)})
    np.testing.assert_array_equal(pipeline.run(x)["y"], np.array([-31.75, 0.25, 1, 32], "f4"), strict=True)
    pipeline.replace(0, device, {"x": library.Encoding("uint8", 0.5, 100), "y": library.Encoding("uint8", 1)})
    with pytest.raises(library.Error, match="gave 'y' as int8"):
        pipeline.run(x)
    with pytest.raises(library.Error, match="no float input or output 'z'"):
        pipeline.replace(0, device, {"z": library.Encoding("uint8", 1)})
