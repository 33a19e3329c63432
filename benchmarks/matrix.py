"""Every learner through every interface, beside the fastest peer and the limit."""

import argparse
import logging
import re
import warnings
from itertools import product

from common import print_header, print_row
from interfaces import from_files, from_images, in_python, over_http, over_kafka, peers
from interfaces.cases import SHAPES, Case, generate

from tailrace.daemon.tuning import tune_process
from tailrace.learners import LEARNERS

FAMILIES = in_python, from_files, from_images, over_kafka, over_http
INTERFACES = {name: measure for family in FAMILIES for name, measure in family.INTERFACES.items()}


def report(interface, learner, data, size, result):
    peer = max(result.peers, key=result.peers.get)
    rates = [f"{rate:,.0f}" for rate in (result.ours, result.peers[peer], result.limit)]
    ratio, share = result.ours / result.peers[peer], result.ours / result.limit
    print_row(
        interface,
        f"`{learner}`",
        data,
        size,
        rates[0],
        peer,
        rates[1],
        f"{ratio:,.2f}",
        rates[2],
        f"{share:.0%}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for 'interface learner data size'")
    only = re.compile(parser.parse_args().only)
    print_header(
        "Interface",
        "Learner",
        "Data",
        "Size",
        "Samples/s",
        "Fastest peer",
        "Its samples/s",
        "Ratio",
        "Limit",
        "Of the limit",
    )
    for data, shape in SHAPES.items():
        for learner, size in product(LEARNERS, ("small", "large")):
            case = Case(learner, shape, size == "large")
            for interface, measure in INTERFACES.items():
                if only.search(f"{interface} {learner} {data} {size}") and (result := measure(case)):
                    report(interface, learner, data, size, result)
            peers.taught.cache_clear()
            if case.large:
                over_http.stop_daemon()
        from_files.forget_files()
        over_kafka.stop_brokers()
        generate.cache_clear()


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn's fits are cut short, since only predicting is timed.
    logging.disable()
    tune_process()
    with over_http.peer_server, over_http.daemon:
        main()
