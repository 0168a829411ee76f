-- Tries each command that seawall's scripts and reads use, on key KEYS[1] and
-- channel ARGV[1]. Returns the name and the error of each that fails.
local key, failures = KEYS[1], {}
local function try(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then
    failures[#failures + 1] = command
    failures[#failures + 1] = reply.err
    return false
  end
  return true
end

try('SET', key, 0, 'PX', 1000) -- first: after a delete, a full Redis would not refuse it
try('TIME')
try('PUBLISH', ARGV[1], '')
if not try('DEL', key) then
  return failures -- the others would leave the key behind
end
for _, commands in ipairs({
  {{'INCRBY', 1}, {'APPEND', 0}, {'GET'}, {'GETRANGE', 0, 0}, {'PEXPIRE', 1000}, {'PTTL'}},
  {{'HSET', 'a', 0}, {'HINCRBY', 'a', 1}, {'HGET', 'a'}, {'HMGET', 'a'}, {'HGETALL'}, {'HLEN'}, {'HDEL', 'a'}},
  {{'RPUSH', 0}, {'LLEN'}, {'LINDEX', 0}, {'LRANGE', 0, 0}, {'LTRIM', 0, 0}},
  {{'ZADD', 0, 'a'}, {'ZCARD'}, {'ZRANDMEMBER'}, {'ZRANGEBYSCORE', 0, 0}, {'ZREM', 'a'}, {'ZREMRANGEBYSCORE', 0, 0}},
}) do
  for _, command in ipairs(commands) do
    try(command[1], key, unpack(command, 2))
  end
  redis.call('DEL', key)
end
return failures
