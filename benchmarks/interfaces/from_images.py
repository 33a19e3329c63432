"""A folder of 32x32 colour JPEGs to a file of predictions. The limit is Pillow alone, in two processes."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image

from interfaces import peers, programs
from interfaces.cases import SHAPES, Result, Shape, in_series
from interfaces.programs import SCRATCH

PIXELS = Shape(32 * 32 * 3, 10, 2000)
DECODE = """
import sys, time
from PIL import Image
paths = sys.stdin.read().split()
Image.open(paths[0]).tobytes()
started = time.perf_counter()
for path in paths:
    Image.open(path).tobytes()
print(time.perf_counter() - started)
"""


@cache
def _folder(count):
    """Also the pace of decoding it with one process and with two."""
    random, folder = np.random.default_rng(7), SCRATCH / f"images{count}"
    looks = random.integers(64, 192, (PIXELS.classes, 8, 8, 3))
    for index, label in enumerate(random.integers(PIXELS.classes, size=count)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        coarse = (looks[label] + random.integers(-64, 64, looks[0].shape)).astype(np.uint8)
        Image.fromarray(coarse).resize((32, 32)).save(folder / str(label) / f"{index}.jpg")
    paths = list(map(str, folder.glob("*/*")))
    return folder, _decoding(paths, 1), max(_decoding(paths, 2) for _ in range(2))


def _decoding(paths, count):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", DECODE], **pipes) for _ in range(count)]
    for place, process in enumerate(processes):
        process.stdin.write("\n".join(paths[place::count]))
    for process in processes:
        process.stdin.close()
    return len(paths) / max(float(process.stdout.read()) for process in processes)


def images(case):
    """Full covariances of 3,072 pixels would take 400 MB, so that learner gets 16x16 grey ones."""
    if case.shape != SHAPES["wide"]:
        return None
    folder, alone, together = _folder(16_000 if case.large else 1000)
    shape, options = PIXELS, {"limit": 2000 if case.learner == "categorical-nb" else None}
    if case.learner == "gaussian-bayes":
        shape, options = PIXELS._replace(features=256), {"image": "gray", "resize": (16, 16)}
    ours = programs.tailrace(folder, case.learner, SCRATCH / "out.csv", **options)
    paces = peers.paces(replace(case, shape=shape))
    return Result(ours, {name: in_series(rate, alone) for name, rate in paces.items()}, together)


INTERFACES = {"images": images}
