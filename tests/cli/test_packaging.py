"""The wheel, `celery -A tasks`, and compose.yaml."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import httpx
import yaml
from dotenv import dotenv_values
from redis import Redis

from tests.conftest import absent
from tests.harness.waiting import free_port, listening, until

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def test_the_wheel_holds_every_source_file_and_answers_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    for package in tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
        "root_packages"
    ]:
        for path in (ROOT / package).rglob("*.*"):
            assert "__pycache__" in path.parts or (site / path.relative_to(ROOT)).exists()
    script = "import core, replyq.cli; print(core.__file__); replyq.cli.main(['ask', 'hello'])"
    environment = {"PYTHONPATH": str(site)}
    asked = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert asked.stdout == f"{site}/core/__init__.py\nhello\n"


def test_celerys_own_command_runs_the_worker_beat_and_a_guarded_flower(deploy_scaled):
    app = deploy_scaled(flower={"port": (port := free_port())})
    app.start("gateway")
    request = app.send("hi")
    roles = [
        subprocess.Popen([BIN / "celery", "-A", "tasks", role], cwd=app.folder)
        for role in ("worker", "beat", "flower")
    ]
    try:
        assert app.wait(request, seconds=60)["reply"] == "hi"
        until(lambda: listening(port) and app.sql("select 1 from leases where role = 'beat'"), 60)
        password = (app.folder / ".replyq" / "flower_password").read_text().strip()
        assert httpx.get(f"http://127.0.0.1:{port}/").status_code == 401
        assert httpx.get(f"http://127.0.0.1:{port}/", auth=("admin", password)).status_code == 200
    finally:
        for role in roles:
            role.terminate()
    assert [role.wait(30) for role in roles] == [0, 0, 0]


def compose_command():
    cached = (
        Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        / "replyq-tests/compose/bin/docker-compose"
    )
    if (
        shutil.which("docker")
        and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0
    ):
        return ["docker", "compose"]
    return [cached] if cached.exists() else absent("Docker Compose is not installed")


def test_compose_has_no_default_password_and_its_commands_work_natively(deploy, postgres, redis):
    app = deploy()
    shutil.copy(ROOT / "compose.yaml", app.folder)
    config = [*compose_command(), "config"]
    assert "set it in .env" in subprocess.run(config, cwd=app.folder, capture_output=True, text=True).stderr
    assert app.cli("init", "--compose", "--force").code == 0
    services = yaml.safe_load(subprocess.run(config, cwd=app.folder, capture_output=True, check=True).stdout)[
        "services"
    ]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]

    # The containers' addresses become loopback ones; everything else is as Compose resolved it.
    secrets, flower_port = dotenv_values(app.folder / ".env"), free_port()
    Redis.from_url(redis.url).config_set("requirepass", services["redis"]["command"][-1])
    local = {
        "postgresql://replyq@postgres:5432/replyq": postgres.new_database(),
        "@redis:6379": f"@127.0.0.1:{redis.port}",
        "/etc/replyq.toml": str(app.folder / "replyq.toml"),
        "0.0.0.0": "127.0.0.1",
        ":8700": f":{app.port}",
        ":5555": f":{flower_port}",
    }

    def localised(text):
        return re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], text)

    def environment(name):
        ports = {"REPLYQ_SERVER__PORT": str(app.port), "REPLYQ_FLOWER__PORT": str(flower_port)}
        return {key: localised(value) for key, value in services[name]["environment"].items()} | ports

    def healthy(name):
        _, program, *arguments = services[name]["healthcheck"]["test"]
        command = [BIN / program, *map(localised, arguments)]
        return (
            subprocess.run(command, env=environment(name), cwd=app.folder, capture_output=True).returncode == 0
        )

    assert app.cli(*services["migrate"]["command"][1:], env=environment("migrate")).code == 0
    assert not healthy("worker")
    roles = ("gateway", "worker", "beat", "flower")
    for name in roles:
        app.start(*services[name]["command"][1:], env=environment(name))
    app.api.headers["Authorization"] = f"Bearer {secrets['REPLYQ_API_TOKEN']}"
    assert app.wait(app.send("hi"))["reply"] == "hi"
    for name in roles:
        until(lambda: healthy(name), 60, app.logs)  # noqa: B023
