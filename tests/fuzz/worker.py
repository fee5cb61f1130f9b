"""Fuzzes one parser with atheris for some seconds of CPU time: python -m fuzz.worker NAME SECONDS FOLDER"""

import json
import os
import pkgutil
import resource
import sys
import time
import traceback
from pathlib import Path
from random import Random

import atheris
from fuzz import canary, harness

import headwater.kernels

SLOW_SECONDS, MOST_KILOBYTES, MOST_BYTES = 2, 1 << 20, 8192
# A hang or a huge allocation ends the process, and libFuzzer then saves the input. Lesser ones are judged
# here, for each input: a busy machine stretches wall time, and under atheris memory grows with every input.
LIMITS = ["-timeout=120", "-report_slow_units=120", "-rss_limit_mb=5000", f"-max_len={MOST_BYTES}"]


def peak_kilobytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Campaign:
    def __init__(self, target, seconds, folder):
        self.target, self.seconds, self.folder = target, seconds, folder
        self.inputs = self.accepted = self.reported = 0
        self.started, self.smallest = time.process_time(), {}

    def mutate(self, data, most, seed):
        """Kernels give no coverage to steer by, so half the inputs start out freshly generated."""
        chance = Random(seed)
        if fresh := chance.random() < 0.5:
            data = self.target.generate(chance)[:most]
        if chance.random() < 0.2:
            at = chance.randint(0, len(data))
            return (data[:at] + chance.choice(self.target.TOKENS) + data[at + chance.randrange(3) :])[:most]
        return data if fresh and chance.random() < 0.4 else atheris.Mutate(data, most)

    def try_one(self, data):
        before, peak = time.process_time(), peak_kilobytes()
        try:
            self.accepted += bool(self.target.check(data))
            assert time.process_time() - before < SLOW_SECONDS, "too slow"
            assert peak_kilobytes() - peak < MOST_KILOBYTES, "too much memory"
        except Exception as error:
            self.keep(data, error)
        self.inputs += 1
        used = time.process_time() - self.started
        if used >= min(self.reported + 1, self.seconds):
            self.reported = used
            counts = {"seconds": used, "inputs": self.inputs, "accepted": self.accepted}
            (self.folder / "counts.json").write_text(json.dumps(counts))
        if used >= self.seconds:
            os._exit(0)  # libFuzzer's own limit is in wall time.

    def keep(self, data, error):
        """Saves the smallest input for each place that fails, and goes on."""
        place = traceback.extract_tb(error.__traceback__)[-1]
        name = f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
        if len(data) < self.smallest.get(name, MOST_BYTES + 1):
            self.smallest[name] = len(data)
            (self.folder / "findings" / name).write_bytes(data)
            (self.folder / f"{name}.txt").write_text("".join(traceback.format_exception(error)))


def main(name, seconds, folder):
    if canary.unnoticed():
        sys.exit("Kernels do not check their bounds. Start this through run.py.")
    # Numba cannot compile instrumented bytecode.
    kernels = [it.name for it in pkgutil.iter_modules(headwater.kernels.__path__, "headwater.kernels.")]
    with atheris.instrument_imports(include=["headwater", "fuzz"], exclude=kernels):
        target = harness.load(name)
        for number, seed in enumerate(harness.seeds(name)):
            (folder / "corpus" / f"seed-{number}").write_bytes(seed)
            try:  # Imports and compiles before the clock starts.
                target.check(seed)
            except Exception:  # The campaign meets it again.
                traceback.print_exc()
    for path in harness.past_findings(name):
        (folder / "corpus" / path.name).write_bytes(path.read_bytes())
    campaign = Campaign(target, seconds, folder)
    arguments = [name, str(folder / "corpus"), f"-artifact_prefix={folder}/findings/", *LIMITS]
    atheris.Setup(arguments, campaign.try_one, custom_mutator=campaign.mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3]))
