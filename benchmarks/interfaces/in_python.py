"""The Python API. The limit is one matrix product of the size that the learner's scores need."""

import time

import numpy as np

from interfaces import peers
from interfaces.cases import SMALL, Result, least, pace
from tailrace.learners import create

_SPINNING = 0.15  # Seconds for which the threads of BLAS keep a core busy after their work.


def _product(case, rows):
    features, classes = case.shape.features, case.shape.classes
    columns = {"knn": peers.WINDOW, "auto": peers.WINDOW, "gaussian-bayes": features * classes // 2}
    kind = np.float32 if case.learner in ("knn", "auto") else np.float64
    rows, columns = min(rows, SMALL), columns.get(case.learner, classes)
    left, right, out = (
        np.ones(size, kind) for size in ((rows, features), (features, columns), (rows, columns))
    )
    return rows / least(lambda: np.dot(left, right, out))


def one_at_a_time(case):
    pace(peers.predict_then_learn(create(case.learner)), case.samples[:20], np.inf)  # Loading kernels.
    model = create(case.learner)
    pace(model.learn_one, case.samples[: peers.WINDOW * case.large or 1])
    rest = case.samples[peers.WINDOW * case.large :]
    ours = max(pace(peers.predict_then_learn(model), rest) for _ in range(1 + case.large))
    return Result(ours, peers.paces(case), _product(case, 1))


def test_then_train(case):
    return Result(case.kernel, peers.paces(case), _product(case, case.rows))


def frozen(case):
    (rows, labels), model = case.arrays, create(case.learner)
    learned = peers.WINDOW if case.learner == "knn" else 4 * SMALL
    model.learn_many(rows[:learned], labels[:learned])
    asked, rates = rows[: max(case.rows // 4, SMALL)], {}
    time.sleep(_SPINNING)
    ours = len(asked) / least(lambda: model.predict_many(asked))
    for name, peer in peers.frozen(case, rows[:learned], labels[:learned]).items():
        part = asked[: 4 * SMALL] if case.learner == "knn" and case.shape.text else asked
        time.sleep(_SPINNING)
        rates[name] = len(part) / least(lambda peer=peer, part=part: peer.predict(part))
    for name, (peer, _) in () if rates else peers.taught(case).items():
        rates[name] = pace(lambda x, _, peer=peer: peer.predict_one(x), case.samples)
    return Result(ours, rates, _product(case, len(asked)))


INTERFACES = {"one at a time": one_at_a_time, "test_then_train": test_then_train, "frozen": frozen}
