-- Stamps a name's token with invalidation ARGV[2] of epoch ARGV[1]. ARGV[3] is
-- the time of a soft one. Stamps only rise, so this may run twice or late.
local token, life = redis.pcall('GET', KEYS[1]), redis.call('PTTL', KEYS[1])
redis.call('DEL', KEYS[1]) -- first, so that a full Redis allows the SET
local id, hard, soft = string.match(type(token) == 'string' and token or '', '^(1 ' .. ARGV[1] .. ' %d+) (%d+)([ %d]*)$')
if not id or life <= 0 then
  return 0
end
if not ARGV[3] and tonumber(ARGV[2]) > tonumber(hard) then
  hard = ARGV[2]
elseif ARGV[3] and tonumber(ARGV[2]) > tonumber(string.match(soft, '(%d+) %d+$') or '0') then
  soft = soft .. ' ' .. ARGV[2] .. ' ' .. ARGV[3]
  if select(2, string.gsub(soft, ' ', ' ')) > 8 then -- merge the oldest two, under the earlier time
    soft = string.gsub(soft, '^ %d+ (%d+) (%d+) %d+', ' %2 %1')
  end
end
redis.call('SET', KEYS[1], id .. ' ' .. hard .. soft, 'PX', life)
return 1
