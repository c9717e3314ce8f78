"""Places where a secret must not turn up."""


def everything_in(redis_server) -> bytes:
    """Every key and value, whatever its type."""
    with redis_server.client() as client:
        readers = {
            b"string": lambda key: [client.get(key) or b""],
            b"hash": lambda key: [part for pair in client.hgetall(key).items() for part in pair],
            b"zset": lambda key: client.zrange(key, 0, -1),
            b"list": lambda key: client.lrange(key, 0, -1),
            b"set": client.smembers,
            b"none": lambda _: [],
        }
        keys = client.keys()
        return b"\n".join([*keys, *(v for key in keys for v in readers[client.type(key)](key))])
