-- Takes lock KEYS[1] for ARGV[2] ms with token ARGV[1], also from a holder
-- whose token starts with ARGV[3]. A trailing '+' says that someone waits.
-- Returns 0 if it is held, 1 if taken, and 2 if entry KEYS[2] no longer
-- starts with the header ARGV[4].
local held = redis.pcall('GET', KEYS[1])
if type(held) ~= 'string' or redis.call('PTTL', KEYS[1]) < 0 then
  held = nil
end
local wanted = held and string.sub(held, -1) == '+'
if held and string.sub(held, 1, #ARGV[3]) ~= ARGV[3] then
  if not wanted then
    redis.call('APPEND', KEYS[1], '+')
  end
  return 0
end
redis.call('SET', KEYS[1], ARGV[1] .. (wanted and '+' or ''), 'PX', ARGV[2])
local header = redis.pcall('GETRANGE', KEYS[2], 0, ARGV[5])
return (type(header) == 'string' and header ~= ARGV[4]) and 2 or 1
