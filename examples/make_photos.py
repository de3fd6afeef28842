"""Writes 20 PNG files of coloured waves to a folder, to stand in for your photos: make_photos.py FOLDER."""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def write_png(path: Path, pixels: NDArray[np.uint8]) -> None:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    places = np.moveaxis(np.mgrid[:96, :128], 0, -1)
    for index in range(20):
        waves = np.sin(places @ rng.normal(0, 0.08, (2, 3)) + rng.uniform(0, 6, 3))
        write_png(folder / f"{index:02}.png", (127.5 + 127 * waves).astype(np.uint8))
