"""The backup and the restore of docs/operations.md."""

import shutil
import subprocess

from tests.support.stack import REDIS_PASSWORD, all_delivered
from tests.support.waiting import until


def test_a_restored_snapshot_pays_for_nothing_again(stack):
    batch, redis = stack.submit_many(4), stack.redis
    cli = shutil.which("redis-cli") or shutil.which("valkey-cli")
    redis.client.config_set("repl-diskless-sync-delay", 0)
    backup = stack.folder / "backup.rdb"
    subprocess.run([cli, "-p", str(redis.port), "--rdb", backup], env={"REDISCLI_AUTH": REDIS_PASSWORD}, check=True)
    stack.sandbox.configure(hold=True)
    worker = stack.add_worker()
    until(lambda: stack.charges == 3)
    worker.freeze()
    redis.kill()

    shutil.rmtree(log := redis.folder / "appendonlydir")
    log.mkdir()
    shutil.copy(backup, log / "base.rdb")
    (log / "appendonly.aof.manifest").write_text("file base.rdb seq 1 type b\n")
    redis.start()
    assert len(stack.client.jobs(status="queued")) == 4
    worker.thaw()
    stack.sandbox.configure(hold=False)

    all_delivered(batch)
    assert (stack.charges, len(list(stack.out.glob("*/document.md")))) == (4, 4)
