"""Private PostgreSQL and Redis servers on free loopback ports."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.harness.waiting import free_port, listening, until


class Missing(Exception):
    """A program that the server needs is not installed."""


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if found := (debian[-1] if debian else shutil.which(name)):
        return str(found)
    raise Missing(f"{name} is not installed")


class Server:
    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(self.sudden_end)
            self.process.wait()


class Postgres(Server):
    sudden_end = signal.SIGQUIT  # its "immediate" shutdown: the next start is a crash recovery

    def __init__(self, fsync=False):
        initdb = program("initdb")
        self.fsync = fsync
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="replyq-pg-"))
        self.names = (f"db{number}" for number in itertools.count())
        # PostgreSQL refuses to run as root.
        self.owner = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
        if self.owner:
            shutil.chown(self.folder, "postgres")
        command = [initdb, "-D", self.folder, "-U", "replyq", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*command, "--locale=C.UTF-8"], check=True, capture_output=True, **self.owner)

    def start(self):
        options = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if self.fsync else "off",
            "max_connections": 300,
        }
        command = [program("postgres"), "-D", self.folder, *(f"--{k}={v}" for k, v in options.items())]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.owner)
        until(self.ready)

    def ready(self):
        try:
            return self.sql("select 1")
        except psycopg.OperationalError:
            return False

    def url(self, database="postgres"):
        return f"postgresql://replyq@127.0.0.1:{self.port}/{database}"

    def sql(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = next(self.names)
        self.sql(f"create database {name}")
        return self.url(name)


class Redis(Server):
    sudden_end = signal.SIGKILL

    def __init__(self):
        self.program = program("redis-server")
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="replyq-redis-"))
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        until(lambda: listening(self.port))
