-- Reads a cached value on the shard of its lock, where a proxy would split MGET by key.
--
--   KEYS  the lock key, the freshness marker and the value key
return redis.call("MGET", KEYS[2], KEYS[3])
