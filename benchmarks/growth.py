"""Time and peak memory of `test_then_train` at ten times the rows, features, classes and window."""

import tracemalloc

from common import print_header, print_row
from interfaces.cases import Shape, as_arrays, generate, least

from tailrace.learners import LEARNERS, create

BASE = Shape(features=30, classes=5, most_rows=10_000)
TENFOLD = {
    name: BASE._replace(**{name: 10 * getattr(BASE, name)}) for name in ("most_rows", "features", "classes")
}


def cost(spec, shape):
    rows, labels = as_arrays(generate(shape, whole=spec == "categorical-nb"))
    create(spec).test_then_train(rows[:100], labels[:100])
    seconds = least(lambda: create(spec).test_then_train(rows, labels))
    tracemalloc.start()
    create(spec).test_then_train(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def growth(before, after):
    return f"{after[0] / before[0]:.1f}x, {after[1] / before[1]:.1f}x"


if __name__ == "__main__":
    print_header("Learner", "Seconds, MB", "10x rows", "10x features", "10x classes")
    for learner in sorted(LEARNERS):
        base = cost(learner, BASE)
        grown = (growth(base, cost(learner, shape)) for shape in TENFOLD.values())
        print_row(f"`{learner}`", f"{base[0]:.3f}, {base[1] / 1e6:.1f}", *grown)
    long = TENFOLD["most_rows"]
    print(f"\n`knn`, 10x the window: {growth(cost('knn', long), cost('knn:window=10000', long))}")
