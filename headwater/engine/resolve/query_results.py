"""Runs a request's queries, whose results are then a job's inputs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from headwater import storage
from headwater.dataset.manifest import QueryRecord
from headwater.engine.resolve.job import Job, QueryRequest, Request
from headwater.errors import DataError
from headwater.sources.queries.base import connect
from headwater.storage.staging import temporary_folder


@contextmanager
def as_job(request: Request, scratch: str | None = None) -> Iterator[Job]:
    """`scratch` holds results that have to be spooled. By default it is a local temporary folder."""
    if isinstance(request, Job):
        yield request
        return
    assert isinstance(request, QueryRequest)
    service = connect(request.config)
    with ExitStack() as stack:
        folder = scratch or stack.enter_context(temporary_folder())
        stack.callback(storage.store_for(folder).remove_folder, folder)
        results = [
            stack.enter_context(service.run(query, storage.join(folder, query.split or "query")))
            for query in request.queries
        ]
        records = tuple(
            QueryRecord(
                split=query.split,
                text=query.text,
                parameters=request.config.parameters,
                ids=it.ids,
                tables=it.tables,
            )
            for query, it in zip(request.queries, results, strict=True)
        )
        inputs = tuple(file for result in results for file in result.files)
        try:
            yield Job(
                request.config,
                request.spans,
                None,
                service.format,
                inputs,
                schema_kinds=request.schema_kinds,
                inherited=request.inherited,
                queries_run=records,
            )
        except DataError as error:
            raise DataError(str(error).replace(f"{folder}/", "the result of ")) from error
