-- Adds pairs of score and member to the sorted set KEYS[1], and makes it last
-- ARGV[2] ms. Scores only rise, so this may run twice or late. It drops some
-- members that score up to ARGV[1], and returns 1 if there may be more.
local set, most = KEYS[1], 1000
if type(redis.pcall('ZCARD', set)) ~= 'number' then
  redis.call('DEL', set)
end
for i = 3, #ARGV, 2 do
  redis.pcall('ZADD', set, 'GT', ARGV[i], ARGV[i + 1]) -- a full Redis refuses it
end
if #ARGV > 2 and redis.call('PTTL', set) < tonumber(ARGV[2]) then
  redis.call('PEXPIRE', set, ARGV[2])
end
local expired = redis.call('ZRANGEBYSCORE', set, '-inf', ARGV[1], 'LIMIT', 0, most)
if #expired > 0 then
  redis.call('ZREM', set, unpack(expired))
end
return #expired == most and 1 or 0
