"""Settings in, Cluster and Job out."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bootstrap.errors import InputError
from bootstrap.events import Listener, Notice
from bootstrap.plan.apps import tensorboard_app, warn_if_exposed
from bootstrap.plan.draft import Draft, RoleDraft, flag_draft
from bootstrap.plan.names import ROLES, TRAINING_ROLES
from bootstrap.plan.payload.scripts import interpreter_of, source_of
from bootstrap.plan.settings import Settings
from bootstrap.plan.settings.conflicts import in_project, is_on_volume
from bootstrap.plan.specs import Cluster, Job, Program, Role, Success
from bootstrap.plan.templates import blank_template, gpus_of, main_container, pod_template

OUTSIDE_REQUIREMENTS = "bootstrap-requirements.txt"
USUAL_PYTHON, ANY_PYTHON = r"(/usr(/local)?/bin/|/bin/)?python3?", r".*python[\d.]*(\.exe)?"
SHELL_OPERATORS = {"&&", "||", "|", ">", ">>", "<", "2>&1"}


@dataclass(frozen=True)
class Plan:
    """The pods to make, with what they were made from, for planning the job."""

    settings: Settings
    """The user's, completed with what the TFJob file says."""
    draft: Draft
    cluster: Cluster


def make_plan(settings: Settings, on_event: Listener) -> Plan:
    if settings.file:
        from bootstrap.plan.tfjob import read_tfjob

        draft = read_tfjob(Path(settings.file), on_event)
    else:
        draft = flag_draft()
    unset = {
        name: value for name, value in draft.settings.items() if getattr(settings, name) is None
    }
    settings = replace(settings, **unset)
    draft = replace(draft, roles=resized(draft.roles, settings))
    roles = {
        name: Role(role.replicas, pod_template(name, role.template, settings), role.port)
        for name, role in draft.roles.items()
    }
    size = settings.create_volume
    claim = (settings.volume[0].partition(":")[0], size) if size and settings.volume else None
    apps = {}
    if draft.tensorboard:
        apps["tensorboard"] = tensorboard_app(draft.tensorboard, settings)
        warn_if_exposed(draft.tensorboard.service_type, on_event)
    return Plan(settings, draft, Cluster(settings.cluster_name, roles, claim, apps))


def resized(roles: dict[str, RoleDraft], settings: Settings) -> dict[str, RoleDraft]:
    leading = "master" if "master" in roles else "chief"
    counts = {
        "ps": settings.ps,
        leading: settings.chief,
        "worker": settings.workers,
        "evaluator": settings.evaluator,
    }
    trainer = next((roles[name] for name in reversed(TRAINING_ROLES) if name in roles), None)
    result = {}
    for name in ROLES:
        role = roles.get(name) or replace(trainer or RoleDraft(0, blank_template()), replicas=0)
        count = counts.get(name)
        if replicas := role.replicas if count is None else int(count):
            result[name] = replace(role, replicas=replicas)
    if not result.keys() & set(TRAINING_ROLES):
        raise InputError("The job has no worker, chief or master.", "Give it at least one.")
    return result


def make_job(plan: Plan, on_event: Listener) -> Job:
    settings = plan.settings
    programs = {name: program(name, role, settings) for name, role in plan.draft.roles.items()}
    for warning in dict.fromkeys(doubts(plan)):
        on_event(Notice(warning))
    check_train_dir(plan)
    requirements = settings.requirements and in_project(settings, settings.requirements)
    is_bundled = settings.uses_bundled_trainer
    has_gpus = any(each.gpus for each in programs.values())
    preload = is_bundled and not has_gpus if settings.preload is None else settings.preload
    data_dir = settings.data if settings.data and is_on_volume(settings, settings.data) else None
    return Job(
        programs,
        success=success_policy(plan),
        grace=settings.grace or Job.grace,
        max_restarts=Job.max_restarts if settings.max_restarts is None else settings.max_restarts,
        deadline=settings.deadline,
        stall_timeout=settings.stall_timeout,
        start_timeout=settings.start_timeout,
        silence_timeout=settings.silence_timeout or Job.silence_timeout,
        has_code=bool(is_bundled or settings.script or settings.code),
        needs_tensorflow=not requirements and (is_bundled or imports_tensorflow(settings)),
        requirements=requirements_name(settings),
        requirements_digest=digest(requirements) if requirements else "",
        prepare=shlex.split(settings.prepare or ""),
        prepares_each_chief=prepares_each_chief(plan, data_dir),
        data_dir=data_dir,
        train_root=settings.train_dir,
        preload=preload and not settings.local,
        total_steps=total_steps(programs, is_bundled),
        omit_lone_config=bool(settings.file),
    )


def program(name: str, role: RoleDraft, settings: Settings) -> Program:
    def as_typed(words: Sequence[str]) -> list[str]:
        """Only the file's own words follow Kubernetes' rules for `$`."""
        return [word.replace("$", "$$") if settings.file else word for word in words]

    container, args = main_container(role.template), as_typed(settings.args)
    variables = [entry["name"] for entry in container.get("env", [])]
    if "envFrom" in container:
        variables.append("*")
    if settings.file:
        variables += ["TF_CONFIG", "DATA_DIR", "TRAIN_DIR"]
    base = Program(
        "bundled",
        args=[*role.args, *args],
        host_flags=not settings.file if settings.host_flags is None else settings.host_flags,
        gpus=gpus_of(name, role.template, settings),
        retry="errors" if settings.retry_errors else role.retry,
        variables=variables,
    )
    if role.is_stock_server:
        return replace(base, kind="server", args=[], host_flags=False)
    if settings.uses_bundled_trainer:
        return base
    if role.args_are_command and (settings.script or settings.command):
        base = replace(base, args=args)
    if settings.script:
        script = project_name(settings, settings.script)
        return replace(
            base,
            kind="script",
            command=as_typed([script]),
            interpreter=as_typed(interpreter(settings)),
        )
    if settings.command:
        return replace(base, kind="command", command=as_typed(shlex.split(settings.command)))
    if role.command or role.args_are_command:
        # The classic flags follow the file's own words, which may start with a script's name.
        return replace(base, kind="command", command=[*role.command, *role.args], args=args)
    raise InputError(
        f"{settings.file} leaves the {name}'s command to its image's entry point, "
        "which cannot be seen from outside.",
        "Give it with --command 'python train.py'. `docker inspect IMAGE` shows it.",
    )


def interpreter(settings: Settings) -> list[str]:
    words = interpreter_of(script_source(settings))
    if words and re.fullmatch(ANY_PYTHON if settings.local else USUAL_PYTHON, words[0]):
        return ["python", *words[1:]]
    return words


def script_source(settings: Settings) -> bytes:
    return source_of(in_project(settings, settings.script)) if settings.script else b""


def doubts(plan: Plan) -> list[str]:
    settings, found = plan.settings, []
    for flag, text in ("--command", settings.command), ("--prepare", settings.prepare):
        if operators := sorted(SHELL_OPERATORS & set(shlex.split(text or ""))):
            found.append(
                f"{flag} runs with no shell, so {operators[0]} is a plain argument. "
                "For a shell, write it as: sh -c '...'"
            )
    overridden = settings.command or settings.script or settings.host_flags is not None
    if not overridden and any(role.args_are_command for role in plan.draft.roles.values()):
        found.append(
            f"{settings.file} gives its command in `args` alone, and that is what runs. If the "
            "image's entry point added --ps_hosts and the other classic flags, pass --host-flags: "
            "without them every pod trains alone."
        )
    return found


def check_train_dir(plan: Plan) -> None:
    train_dir = plan.settings.train_dir
    for name, role in plan.cluster.roles.items():
        mounts = [mount["mountPath"] for mount in main_container(role.template)["volumeMounts"]]
        if train_dir and not any(f"{train_dir}/".startswith(f"{m.rstrip('/')}/") for m in mounts):
            raise InputError(
                f"--train-dir {train_dir} is not on a volume of the {name} pods.",
                "Mount one there in every role, with --volume CLAIM:PATH.",
            )


def prepares_each_chief(plan: Plan, data_dir: str | None) -> bool:
    """With a claim, --prepare is taken to write there, unless it names the pod's own DATA_DIR."""
    pods = [role.template["spec"] for role in plan.cluster.roles.values()]
    if not any("persistentVolumeClaim" in volume for pod in pods for volume in pod["volumes"]):
        return True
    return not data_dir and "data_dir" in (plan.settings.prepare or "").lower()


def success_policy(plan: Plan) -> Success:
    has_chief = bool(plan.draft.roles.keys() & {"chief", "master"})
    if plan.settings.success:
        return "chief" if plan.settings.success == "chief" else "workers"
    if plan.settings.uses_bundled_trainer:
        return "workers-or-grace"  # its workers all end by themselves, with the chief
    return "chief" if has_chief else "workers-or-grace"


def project_name(settings: Settings, name: str) -> str:
    """A file's path inside the uploaded project."""
    path = in_project(settings, name)
    if not settings.code:
        return path.name
    return (path.parent.resolve() / path.name).relative_to(Path(settings.code).resolve()).as_posix()


def requirements_name(settings: Settings) -> str | None:
    if not settings.requirements:
        return None
    try:
        return project_name(settings, settings.requirements)
    except ValueError:
        return OUTSIDE_REQUIREMENTS


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def imports_tensorflow(settings: Settings) -> bool:
    if interpreter(settings)[:1] not in ([], ["python"]):
        return False  # only the usual Python is examined
    return bool(re.search(rb"(?m)^(import|from) +tensorflow\b", script_source(settings)))


def total_steps(programs: dict[str, Program], is_bundled: bool) -> int | None:
    """The end of the progress bar, where the arguments tell it."""
    words = " ".join(word for each in programs.values() for word in [*each.command, *each.args])
    totals = re.findall(r"--(?:train|max)[_-]steps[= ]([0-9]{1,15})\b", words)
    return int(totals[-1]) if totals else 200 if is_bundled else None
