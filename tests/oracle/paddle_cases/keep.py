"""Copies a case into the tests, which check it with neither Paddle nor Python."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np

DTYPES = {"float32": "F32", "float64": "F64", "int32": "I32", "int64": "I64", "bool": "BOOL"}


def keep(folder: Path, prefix: Path) -> None:
    """Writes the model under `prefix`, and beside it the runs as a .safetensors file with the same keys."""
    prefix.parent.mkdir(exist_ok=True)
    for file in folder.glob("model.*"):
        shutil.copyfile(file, f"{prefix}{file.suffix}")
    header, data = {}, b""
    with np.load(folder / "runs.npz") as arrays:
        for key, array in arrays.items():
            offsets = [len(data), len(data) + array.nbytes]
            header[key] = {"dtype": DTYPES[str(array.dtype)], "shape": array.shape, "data_offsets": offsets}
            data += array.tobytes()
    text = json.dumps(header, separators=(",", ":")).encode()
    Path(f"{prefix}.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
