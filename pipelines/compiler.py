"""Compiles a pipeline into the spec that Kubeflow Pipelines v2 and Vertex take."""

import re

from kfp.pipeline_spec import pipeline_spec_pb2
from tfx.orchestration.data_types import RuntimeParameter
from tfx.orchestration.kubeflow.v2.kubeflow_v2_dag_runner import (
    KubeflowV2DagRunner,
    KubeflowV2DagRunnerConfig,
)
from tfx.orchestration.pipeline import Pipeline

from headwater import storage
from headwater.components.arguments import LATEST, RUN_OUTPUT, RUN_SPAN
from headwater.components.base_example_gen import ExampleGen
from headwater.components.compat import UncachedOnClusters
from headwater.components.step import COMMAND
from headwater.components.window import SpanWindow
from headwater.errors import UsageError
from headwater.pipelines import kubeflow
from headwater.pipelines.builder import Extension, steps_of
from headwater.pipelines.config import PipelineConfig
from headwater.pipelines.environment import as_list, platform_spec
from headwater.pipelines.spec_files import PIPELINE, PLATFORM, Spec
from headwater.pipelines.upgrade import upgraded_history


def compile_config(
    config: PipelineConfig, *, target: str = "vertex", version: str = "2.1", extend: Extension | None = None
) -> Spec:
    """Compiles a config's pipeline, with the runtime parameters `input`, `span` and, on Vertex, `output`.

    Args:
        config: The pipeline's config.
        target: "vertex" or "kubeflow".
        version: The spec's version, "2.0" or "2.1". Kubeflow needs 2.1.
        extend: A function that takes `AcceptedData` and returns further components. They run only on an
            accepted span.

    Returns:
        The spec. With `secrets`, it is a `pipeline_spec` beside a `platform_spec`, as Kubeflow's API takes
        them.

    Raises:
        UsageError: The config has no image, or has a setting that the target cannot serve.
    """
    image = config.step_image
    if image is None:
        raise UsageError("Name the image that the steps run in: --image, or image in the config.")
    if config.ingest.backfill is not None:
        raise UsageError("A compiled pipeline takes no backfill. Submit it once for each span, with --span.")
    if config.ingest.beam_args:
        raise UsageError("A spec cannot keep ingest.beam_args secret. Make them beam_pipeline_args.")
    if target == "vertex" and config.secrets:
        raise UsageError(
            "Vertex has no Kubernetes secrets. Leave secrets out, and use password_file or token_file."
        )
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", config.name):
        raise UsageError(f"name: a cluster takes only lower-case letters, digits and -, not {config.name}.")

    compute, trainer_job, dataflow = config.compute, None, []
    if compute:
        if not (config.project and config.region):
            raise UsageError("compute needs project and region. Set them in the config, or with their flags.")
        if config.root_scheme == "s3" and (config.training or compute.dataflow):
            raise UsageError("compute starts machines in Google Cloud, which need a gs:// root.")
        place = (config.project, config.region, image)
        dataflow = compute.dataflow_args(*place, storage.join(config.root, "dataflow"))
        trainer_job = compute.trainer_custom_config(*place, config.env) if config.training else None
    span = config.ingest.dump().get("span")
    if config.ingest.service and span is None:
        # A query's @span_ placeholders need some span now. Each run's own takes its place.
        config = config.model_copy(update={"ingest": config.ingest.model_copy(update={"span": 0})})
    steps = steps_of(
        config,
        upgraded_history(config),
        extend,
        on_cluster=True,
        ingest_beam_args=dataflow,
        trainer_job=trainer_job,
    )
    pipeline = Pipeline(
        pipeline_name=config.name,
        pipeline_root=config.store_root,
        components=steps,
        beam_pipeline_args=config.beam_pipeline_args,
        enable_cache=config.cache,
    )

    ingest = next(it for it in pipeline.components if isinstance(it, ExampleGen))
    if config.resources:
        container = pipeline_spec_pb2.PipelineDeploymentConfig.PipelineContainerSpec
        ingest.with_platform_config(
            container.ResourceSpec(cpu_limit=config.resources.cpu, memory_limit=config.resources.memory_gb)
        )
    parameters = {
        "input_base": ("input", config.ingest.input),
        RUN_SPAN: ("span", LATEST if span is None else str(span)),
    }
    if target == "vertex":  # Kubeflow's launcher refuses an output that has moved.
        parameters[RUN_OUTPUT] = ("output", storage.join(config.root, "datasets"))
    ingest.exec_properties.pop("project", None)  # It is part of the input, and would override it.
    for key, (name, default) in parameters.items():
        for step in (ingest, *(it for it in steps if isinstance(it, SpanWindow))):
            step.exec_properties[key] = RuntimeParameter(name, ptype=str, default=default)

    spec = compile_pipeline(pipeline, image, version, target=target)
    spec["defaultPipelineRoot"] = config.root
    for name, default in parameters.values():
        spec["root"]["inputDefinitions"]["parameters"][name]["defaultValue"] = default
    executors = spec["deploymentSpec"]["executors"]
    containers = {label: it["container"] for label, it in executors.items() if "container" in it}
    for container in containers.values() if config.env else ():
        container["env"] = container.get("env", []) + as_list(config.env)
    return {PIPELINE: spec, PLATFORM: platform_spec(config.secrets, containers)} if config.secrets else spec


def compile_pipeline(pipeline: Pipeline, image: str, version: str = "2.1", *, target: str = "vertex") -> Spec:
    """Compiles any TFX pipeline. Steps that read what the service's cache cannot see are never cached.

    Args:
        pipeline: The TFX pipeline.
        image: The container image that its steps run in.
        version: The spec's version, "2.0" or "2.1". Kubeflow needs 2.1.
        target: "vertex" or "kubeflow".

    Returns:
        The spec, as a dict.

    Raises:
        UsageError: The target is unknown, or it is Kubeflow and the pipeline has a Resolver.
    """
    if target not in ("vertex", "kubeflow"):
        raise UsageError(f"target is vertex or kubeflow, not {target!r}.")
    if target == "kubeflow" and version != "2.1":
        raise UsageError("Kubeflow Pipelines v2 takes spec 2.1. Leave --spec-version out.")
    settings = KubeflowV2DagRunnerConfig(
        default_image=image, default_commands=COMMAND, use_pipeline_spec_2_1=version == "2.1"
    )
    spec = KubeflowV2DagRunner(settings).run(pipeline, write_out=False)["pipelineSpec"]
    uncached = {it.id for it in pipeline.components if isinstance(it, UncachedOnClusters)}
    for name, task in spec["root"]["dag"]["tasks"].items():
        is_resolver = (
            "resolver" in spec["deploymentSpec"]["executors"][spec["components"][name]["executorLabel"]]
        )
        task["cachingOptions"] = {
            "enableCache": bool(pipeline.enable_cache) and not is_resolver and name not in uncached
        }
    spec["defaultPipelineRoot"] = pipeline.pipeline_info.pipeline_root
    if target == "kubeflow":
        kubeflow.adapt(spec)
    return spec
