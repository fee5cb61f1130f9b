"""Cut connections, 500s and 503s between the command and a store that holds its input and its output."""

import itertools
import re

from servers.proxy import CUT, DROP, INTERNAL_ERROR, UNAVAILABLE

from .bench import LARGE
from .signals import Missed

_CAUSES = {
    CUT: "(the connection failed|the answer kept breaking off)",  # The latter, once its headers came.
    DROP: "the connection failed",
    INTERNAL_ERROR: "the store answered 500",
    UNAVAILABLE: "the store answered 503",
}


def _trial(bench, place, chance, spoils):
    """`spoils(count)` gives the numbers of the requests to spoil, where a clean run makes `count`."""
    bucket, span = place.bucket, LARGE if chance.random() < 0.25 else 1
    command = bench.ingest(place, span, f"{bucket.uri}/fault-input")
    if (key := (bucket.uri, span, "requests")) not in bench.measures:
        for file in (bench.input / str(span)).iterdir():
            bucket.put(f"fault-input/{span}/{file.name}", file.read_bytes())
        bucket.proxy.reset()
        bench.run(*command)
        bench.measures[key] = len(bucket.proxy.requests)
        raise Missed
    fault, spoiled, numbers = chance.choice([*_CAUSES]), spoils(bench.measures[key]), itertools.count()
    bucket.proxy.intercept = lambda _: fault if next(numbers) in spoiled else None
    try:
        done = bench.start(*command).finish()
    finally:
        bucket.proxy.reset()
    found = bench.spans(place)
    if done.status:
        assert re.search(f"Error: Cannot .*{bucket.uri}.*{_CAUSES[fault]}", done.output), done.output
    else:
        assert found == [span]
    bench.recover(place, command, [span], chance)
    return done, ("failed, " if done.status else "") + ("whole" if found else "none")


def transient(bench, place, chance):
    done, outcome = _trial(bench, place, chance, lambda count: chance.sample(range(count), 4))
    assert done.status == 0, done.output
    return outcome


def lasting(bench, place, chance):
    return _trial(bench, place, chance, lambda count: range(chance.randrange(count), 10**9))[1]
