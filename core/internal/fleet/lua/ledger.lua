-- Books bytes under the second in which they leave Redis, and returns the
-- totals. A field is a class, 'p' or 'n', and that second; or a class's total.
local ledger, life, caller, batch = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

local now = redis.call('TIME')[1]
if type(redis.pcall('HLEN', ledger)) ~= 'number' then
  redis.call('DEL', ledger)
end
if #ARGV > 3 and tonumber(receipt(ledger, caller)[1] or '0') < tonumber(batch) then
  for i = 4, #ARGV, 2 do
    redis.call('HINCRBY', ledger, ARGV[i], ARGV[i + 1])
    redis.call('HINCRBY', ledger, string.sub(ARGV[i], 1, 1), ARGV[i + 1])
  end
  sign(ledger, caller, now, {batch})
end

if redis.call('HGET', ledger, 'swept') ~= now then
  local fields, totals = redis.call('HGETALL', ledger), {p = 0, n = 0}
  for i = 1, #fields, 2 do
    local class, second = string.match(fields[i], '^([pn])(%d+)$')
    if class and tonumber(second) <= tonumber(now) then
      redis.call('HDEL', ledger, fields[i])
    elseif class then
      totals[class] = totals[class] + math.max(tonumber(fields[i + 1]), 0)
    end
  end
  redis.call('HSET', ledger, 'swept', now, 'p', string.format('%.0f', totals.p), 'n', string.format('%.0f', totals.n))
  redis.call('PEXPIRE', ledger, life)
end
local totals = redis.call('HMGET', ledger, 'p', 'n')
return {tonumber(totals[1]), tonumber(totals[2])}
