-- Appends records to the log, and returns those after the caller's position.
local head, log = KEYS[1], KEYS[2]
local known, position, last = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local page, capacity, life = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local channel, message = ARGV[7], ARGV[8]
local clears, expires = tonumber(ARGV[9]), tonumber(ARGV[10]) -- which records name everything
local caller, batch, count = ARGV[12], ARGV[13], #ARGV - 13

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local state = redis.pcall('HMGET', head, 'epoch', 'seq')
local epoch, seq = tonumber(state[1] or ''), tonumber(state[2] or '')
local length = redis.pcall('LLEN', log)

-- The log is broken if part of it is gone, or if the caller has seen more than it holds.
local broken = not epoch or not seq or type(length) ~= 'number' or length ~= math.min(seq, capacity) or epoch < known
if not broken and epoch == known then
  broken = position > seq or (position > seq - length and redis.call('LINDEX', log, position - seq - 1) ~= last)
end
if broken then
  epoch, seq = math.max(now, known + 1, (epoch or 0) + 1), 0
  redis.call('DEL', head, log)
  redis.call('HSET', head, 'epoch', string.format('%.0f', epoch), 'seq', 0)
end
if epoch ~= known then
  position = 0
end

-- An empty list is no key, so a log starts with a record that tells nothing.
local begun = seq == 0
if begun then
  redis.call('RPUSH', log, '\1M' .. string.rep('\0', 24))
  seq = redis.call('HINCRBY', head, 'seq', 1)
end

local appended = 0
if count > 0 then
  local before = receipt(head, caller)
  if tonumber(before[1] or '0') >= tonumber(batch) then
    count, appended = 0, tonumber(before[2])
  end
end
if count > 0 then
  redis.call('RPUSH', log, unpack(ARGV, 14))
  redis.call('LTRIM', log, -capacity, -1)
  if clears > 0 then
    redis.call('HSET', head, 'cleared', seq + clears)
  end
  if expires > 0 then
    local soft = (redis.call('HGET', head, 'expired') or '') .. string.format(' %.0f ', seq + expires) .. ARGV[11]
    if select(2, string.gsub(soft, ' ', ' ')) > 8 then -- as in stamp.lua
      soft = string.gsub(soft, '^ %d+ (%d+) (%d+) %d+', ' %2 %1')
    end
    redis.call('HSET', head, 'expired', soft)
  end
  seq = redis.call('HINCRBY', head, 'seq', count)
  appended = seq
  sign(head, caller, time[1], {batch, string.format('%.0f', seq)})
end
if count > 0 or broken then
  redis.pcall('PUBLISH', channel, message)
end
if count > 0 or begun or redis.call('PTTL', head) < life / 2 then
  redis.call('PEXPIRE', head, life)
  redis.call('PEXPIRE', log, life)
end

local from, records = math.max(position, seq - capacity), {}
if from < seq then
  records = redis.call('LRANGE', log, from - seq, math.min(from - seq + page - 1, -1))
end
local all = redis.call('HMGET', head, 'cleared', 'expired')
local reply = {}
for i, n in ipairs({epoch, seq, from, appended, now}) do
  reply[i] = string.format('%.0f', n)
end
reply[6] = (all[1] or '0') .. (all[2] or '')
for i, record in ipairs(records) do
  reply[6 + i] = record
end
return reply
