"""Converts one input on threads and on a Dask cluster that loses a worker, and prints what came of each.

Usage: scripts/loopback.py python several_hosts.py FOLDER
"""

import hashlib
import json
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from distributed import Client
from servers.hosts import OWN_ADDRESS, address_of, host, make_bridge
from servers.minio import minio_bucket

import headwater
from headwater import storage

WORKERS, ROWS = 3, 200_000
SCHEDULER = f"tcp://{address_of(0)}:8786"
OPTIONS = {"shards": 4, "distinct": True}


def digests(dataset):
    paths = sorted(set(storage.listing(dataset.uri)) - {"manifest.json"})
    return {it: hashlib.sha256(storage.read_whole(f"{dataset.uri}/{it}")).hexdigest() for it in paths}


def main(folder):
    make_bridge()
    with ExitStack() as stack:
        bucket = stack.enter_context(minio_bucket(folder, OWN_ADDRESS))
        log = stack.enter_context((folder / "hosts.log").open("w"))

        def start(number, program, *arguments):
            own = ["--host", address_of(number), "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", f"distributed.cli.{program}", *arguments, *own]
            return stack.enter_context(host(number, command, folder, log))

        start(0, "dask_scheduler")
        workers = {
            address_of(it): start(it, "dask_worker", SCHEDULER, "--nthreads=1", "--no-nanny")
            for it in range(1, WORKERS + 1)
        }
        # Quoted line breaks, repeated rows, and a type that widens where no sample looks.
        lines = (f'{n % 190_000},"a,b\nc,{n % 19}",{1.5 if n == 111_111 else n % 10}\n' for n in range(ROWS))
        bucket.put("in/data.csv", ("n,text,late\n" + "".join(lines)).encode())
        source, output = f"{bucket.uri}/in", f"{bucket.uri}/out"
        expected = headwater.ingest(source, str(folder / "threads"), **OPTIONS)
        with Client(SCHEDULER, timeout=60) as client:
            client.wait_for_workers(WORKERS, timeout=60)

        writers, killed, lock = [], [], threading.Lock()

        def kill_midway(request):
            """The victim has done tasks of the first pass, and is storing the result of a later one."""
            is_result = (
                request.method == "PUT" and "/.work/" in request.path and "/progress/" not in request.path
            )
            if is_result and request.client in workers:
                with lock:
                    writers.append(request.client)
                    if not killed and len(writers) > 10 and writers.count(request.client) > 1:
                        workers[request.client].kill()
                        killed.append(len(writers))

        bucket.proxy.intercept = kill_midway
        arguments = ["--runner=DaskRunner", f"--dask_client_address={SCHEDULER}"]
        dataset = headwater.ingest(source, output, beam_args=arguments, **OPTIONS)
        return {
            "threads": [expected.id, digests(expected)],
            "cluster": [dataset.id, digests(dataset)],
            "rows": sum(dataset.rows.values()),
            "hosts that wrote": len(set(writers)),
            "hosts that died": sum(it.poll() is not None for it in workers.values()),
            "files after the kill": len(writers) - killed[0],
        }


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
