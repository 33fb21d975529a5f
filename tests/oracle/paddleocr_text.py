"""PyPI's paddleocr 2, with our `inference` in place of Paddle's, must read what it reads with Paddle's."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pirogue"
LINES = ["Bonjour tout le monde", "La pirogue descend le fleuve", "Facture 2048", "Total : 31,50 euros"]


def pictures() -> list[Any]:
    """Level, slanted and upside down, which the classifier must turn."""
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", (640, 320), "white")
    for index, line in enumerate(LINES):
        ImageDraw.Draw(picture).text((30, 25 + 70 * index), line, "black", ImageFont.load_default(36))
    return [np.array(picture.rotate(angle, expand=True, fillcolor="white")) for angle in (0, 7, 180)]


def read(engine: str, options: argparse.Namespace) -> None:
    import paddle

    if engine == "pirogue":
        sys.path.append(str(options.bin.parent / "python"))
        import pirogue

        paddle.inference = pirogue.inference  # which is what `from paddle import inference` then gives
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import asks PyPI for news
    from paddleocr import PaddleOCR

    models = {"det": "ppocr_v3_det", "rec": "ppocr_v2_rec_french", "cls": "ppocr_v2_cls"}
    reader = PaddleOCR(
        **{f"{kind}_model_dir": str(options.models / name) for kind, name in models.items()},
        rec_char_dict_path=str(options.models / "french_dict.txt"),
        ocr_version="PP-OCR",
        use_angle_cls=True,
        use_gpu=False,
        show_log=False,
    )
    if not type(reader.text_detector.predictor).__module__.startswith(engine):
        sys.exit(f"paddleocr does not run on {engine}")
    print(json.dumps([reader.ocr(picture)[0] for picture in pictures()]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin")
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared" / "models")
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.engine:
        read(options.engine, options)
        return 0
    if not (options.models / "french_dict.txt").exists():
        print(f"SKIPPED: there is no {options.models / 'french_dict.txt'}")
        return 0
    command = [str(CACHE / "oracle-paddle2" / "bin" / "python"), __file__, *sys.argv[1:], "--engine"]
    theirs, ours = (
        json.loads(subprocess.check_output([*command, engine]).splitlines()[-1])
        for engine in ("paddle", "pirogue")
    )
    faults = 0
    for wanted, found in zip(theirs, ours, strict=True):
        for (box, (text, score)), (our_box, (our_text, our_score)) in zip(wanted, found, strict=True):
            agrees = box == our_box and text == our_text and abs(score - our_score) < 1e-4
            faults += not agrees
            print(f"{'ok' if agrees else 'DIFFERS'}: {text!r} {score:.5f}, ours {our_text!r} {our_score:.5f}")
    return 1 if faults or sum(map(len, theirs)) != 3 * len(LINES) else 0


if __name__ == "__main__":
    sys.exit(main())
