"""Notices that Redis may have forgotten locks, and grants none until their holders are safe.

One key names the primary's replication id. It is gone after a flush or an empty restart, and names
another id after a failover. A first start looks the same as an empty restart, so it pauses too;
the pause then runs from the gateway's start, not from its first write.
"""

# How long a replica that died keeps the others out. Also the pause after Redis lost its data.
LEASE_MILLISECONDS = 10_000
# A failover loses only the latest locks, and their holders take them again within this time.
FAILOVER_PAUSE_MILLISECONDS = 3_000

# The start of a script, which sets `paused`. It takes KEYS[1..2] and ARGV[1..2] from `arguments`.
# Without the right to INFO, only a loss of all data is noticed. It always writes, since a full or
# read-only server answers reads and is still of no use.
CHECK = """
local info = redis.pcall('INFO', 'replication')
local known = redis.call('GET', KEYS[1])
local id = type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or known or ''
if known ~= id then
  local pause = math.max(known and ARGV[2] or ARGV[1], redis.call('PTTL', KEYS[2]))
  redis.call('SET', KEYS[2], '', 'PX', pause)
end
redis.call('SET', KEYS[1], id, 'PX', 7 * 24 * 3600 * 1000)
local paused = redis.call('EXISTS', KEYS[2])
"""


def arguments(prefix: str, keys: tuple[str, ...] = (), *more: str) -> tuple[int, list[str]]:
    """For EVAL: the number of keys, then the keys and the arguments."""
    keys = (f"{prefix}:primary", f"{prefix}:lock-pause", *keys)
    return len(keys), [*keys, str(LEASE_MILLISECONDS), str(FAILOVER_PAUSE_MILLISECONDS), *more]
