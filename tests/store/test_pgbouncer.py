"""replyq behind a real PgBouncer in transaction mode, with fewer server connections than it has itself."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import absent
from tests.harness.waiting import free_port, listening, until

UNPACKED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "replyq-tests/pgbouncer"


@pytest.fixture
def pooled_url(postgres, tmp_path):
    program = shutil.which("pgbouncer", path=UNPACKED / "usr/sbin") or shutil.which("pgbouncer")
    if not program:
        absent("pgbouncer is not installed; run .ci/install-pgbouncer")
    port, database = free_port(), postgres.new_database().rpartition("/")[2]
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\npooled = host=127.0.0.1 port={postgres.port} dbname={database} user=replyq\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )
    unprivileged = ["--user", "nobody"] if os.geteuid() == 0 else []
    libraries = {"LD_LIBRARY_PATH": ":".join(map(str, UNPACKED.glob("usr/lib/*-linux-*")))}
    with subprocess.Popen([program, *unprivileged, tmp_path / "pgbouncer.ini"], env=libraries) as pooler:
        try:
            until(lambda: listening(port))
            yield f"postgresql://replyq@127.0.0.1:{port}/pooled"
        finally:
            pooler.kill()


def test_messages_are_answered_in_order_through_a_transaction_pooler(pooled_url, redis, deploy):
    app = deploy(database_url=pooled_url, broker_url=redis.url, prepared_statements=False)
    app.start_scaled(workers=2)
    sent = [app.send(f"message {number}", conversation=f"chat{number % 5}") for number in range(40)]
    answered = [app.wait(request_id) for request_id in sent]
    for number, request in enumerate(answered):
        assert f"message {number}" in request["reply"]
        assert len(request["attempts"]) == 1
    for chat in range(5):
        ends = [request["ended_at"] for request in answered[chat::5]]
        assert ends == sorted(ends)
    assert "prepared statement" not in app.logs()
