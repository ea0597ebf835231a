"""Where a secret or a name could have been left."""


def names_and_logs(stack):
    """Every Redis key, every path, and what each process has logged."""
    keys = repr(stack.redis.client.keys())
    return "\n".join([keys, *map(str, stack.folder.rglob("*")), *(process.logs() for process in stack.processes)])


def records(stack):
    redis = stack.redis.client
    readers = {"string": redis.get, "hash": redis.hgetall, "list": lambda key: redis.lrange(key, 0, -1)}
    kinds = {key: redis.execute_command("TYPE", key) for key in redis.scan_iter()}
    kinds = {key: kind.decode() if isinstance(kind, bytes) else kind for key, kind in kinds.items()}
    return repr([readers[kind](key) for key, kind in kinds.items() if kind in readers])
