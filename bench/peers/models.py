"""The image models, with weights, in the forms that each engine reads."""

import hashlib
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .options import CACHE, ROOT, Options, SkipError
from .race import Array

# By folder: the title, and the input's usual shape. A folder named *_graph has no weights.
PUBLISHED = {
    "mtcnn_pnet": ("MTCNN P-Net", "1x3x12x12"),
    "mtcnn_onet": ("MTCNN O-Net", "1x3x48x48"),
    "blazeface": ("BlazeFace", "1x3x128x128"),
    "gesture_mobilenet": ("MobileNetV2 for gestures", "1x3x224x224"),
    "ppocr_v2_cls": ("PP-OCRv2 classifier", "1x3x48x192"),
    "ppocr_v2_rec_french": ("PP-OCRv2 recogniser", "1x3x32x100"),
    "ppocr_v3_det": ("PP-OCRv3 detector", "1x3x320x320"),
    "ppocr_v4_rec_graph": ("PP-OCRv4 recogniser *", "1x3x48x320"),
    "ppocr_v5_det_graph": ("PP-OCRv5 detector *", "1x3x320x320"),
    "ppocr_v5_rec_graph": ("PP-OCRv5 recogniser *", "1x3x48x320"),
    "slanet_graph": ("SLANet, old format *", "1x3x488x488"),
    "slanet_pir_graph": ("SLANet, PIR *", "1x3x488x488"),
    "resnet50_graph": ("ResNet-50 *", "1x3x224x224"),
    "bisenet_graph": ("BiSeNet *", "1x3x512x512"),
    "mobilefacenet_graph": ("MobileFaceNet *", "1x3x112x112"),
    "se_resnext50_graph": ("SE-ResNeXt-50 *", "1x3x224x224"),
    "slim_int8_mobilenet_v1_graph": ("MobileNetV1 from PaddleSlim *", "1x3x224x224"),
    "uvdoc_graph": ("UVDoc *", "1x3x712x488"),
    "watermeter_seg_graph": ("DeepLab for water meters *", "1x3x512x512"),
    "red_cells_det_graph": ("YOLOv3 *", "1x3x608x608"),
    "pptsm_graph": ("PP-TSM *", "1x8x3x224x224"),
    "smoke3d_graph": ("SMOKE *", "1x3x384x1280"),
    "sketch2wireframe_graph": ("Faster R-CNN *", "1x3x320x480"),
}
# The inputs that some models take beside the image.
OTHER_INPUTS = {
    "im_size": np.full((1, 2), 608, np.int32),
    "down_ratios": np.full((1, 2), 4, np.float32),
    "trans_cam_to_img": np.array([[[700, 0, 600], [0, 700, 180], [0, 0, 1]]], np.float32),
    "im_info": np.array([[320, 480, 1]], np.float32),
    "im_shape": np.array([[320, 480, 1]], np.float32),
}
# Paddle2ONNX 1, beside Paddle 2, reads the old format itself. Version 2 reads PIR.
PYTHONS = {".pdmodel": CACHE / "oracle-paddle2" / "bin" / "python", ".json": Path(sys.executable)}


@dataclass(frozen=True)
class ImageModel:
    title: str
    folder: Path
    shape: str

    def image(self) -> Array:
        shape = [int(n) for n in self.shape.split("x")]
        if self.folder.name == "uvdoc_graph":
            # It resamples its input, so that noise would magnify the last bits of its coordinates.
            return np.asarray(np.sin(np.indices(shape).sum(axis=0) / 9), "f4")
        return np.random.default_rng(0).uniform(-1, 1, shape).astype("f4")

    def feeds(self, names: list[str]) -> dict[str, Array]:
        return {name: OTHER_INPUTS[name] if name in OTHER_INPUTS else self.image() for name in names}

    def files(self) -> tuple[Path, Path]:
        """The program and its combined weights, copied under the names that every peer expects."""
        files = sorted(self.folder.iterdir())
        programs = [f for f in files if f.suffix in (".pdmodel", ".json") or f.name == "__model__"]
        if not programs:
            sys.exit(f"{self.folder} holds no Paddle model")
        weights = [f for f in files if f.suffix == ".pdiparams" or f.name == "params"] or [
            f for f in files if f != programs[0] and f.name != "runs.npz" and not f.name.startswith("made-")
        ]
        stamp = hashlib.sha256(
            repr([(f, f.stat().st_mtime) for f in programs + weights]).encode()
        ).hexdigest()
        cache = CACHE / "peer-models" / f"{self.folder.name}-{stamp[:12]}"
        program, combined = cache / f"model{programs[0].suffix or '.pdmodel'}", cache / "model.pdiparams"
        if not program.exists():
            cache.mkdir(parents=True, exist_ok=True)
            combined.write_bytes(b"".join(file.read_bytes() for file in weights))
            shutil.copyfile(programs[0], program)
            if self.folder.name == "slim_int8_mobilenet_v1_graph":
                subprocess.run(
                    [PYTHONS[".pdmodel"], Path(__file__).with_name("unfuse.py"), program], check=True
                )
        return program, combined

    def onnx(self) -> Path | None:
        """None if Paddle2ONNX cannot convert the model."""
        program, weights = self.files()
        converted, log = program.with_name(f"{self.shape}.onnx"), program.with_name(f"{self.shape}.log")
        if not converted.exists():
            command = [PYTHONS[program.suffix], Path(__file__).with_name("convert.py"), program, weights]
            with log.open("w") as file:
                subprocess.run([*command, converted, self.shape], stdout=file, stderr=file, check=False)
        if converted.exists() and converted.stat().st_size:
            return converted
        print(f"{self.title}: Paddle2ONNX failed; see {log}", file=sys.stderr)
        return None


def published(name: str, options: Options) -> ImageModel:
    """A model without weights gets those that the oracle generates."""
    if name not in PUBLISHED:
        sys.exit(f"there is no image model {name}; there are: {' '.join(PUBLISHED)}")
    folder = options.models / name
    if not folder.is_dir():
        raise SkipError(f"there is no {folder}")
    if name.endswith("_graph"):
        form = "pir" if any(folder.glob("*.json")) else "legacy"
        folder = CACHE / "paddle-cases" / "published" / form / name
        if not (folder / "runs.npz").exists():
            oracle: list[str | Path] = [sys.executable, ROOT / "tests" / "oracle" / "paddle_models.py", name]
            where: list[str | Path] = ["--bin", options.bin, "--models", options.models]
            subprocess.run([*oracle, "--suite", "published", *where], stdout=sys.stderr, check=True)
    title, shape = PUBLISHED[name]
    return ImageModel(title, folder, shape)
