-- Releases a lock, wakes its waiters, and stores an entry if one is given.
-- Returns the header of the value that it replaced, or nil if it stored none,
-- or '=' if this call has stored it before.
local lock, entry, index = KEYS[1], KEYS[2], KEYS[3]
local token, channel, message = ARGV[1], ARGV[2], ARGV[3]
local value, life, onlyIfWanted, indexValue, headerEnd = ARGV[4], ARGV[5], ARGV[6] == '1', ARGV[7], ARGV[8]

local held = redis.pcall('GET', lock)
local wanted = held == token .. '+'
local replaced = false
-- Storing comes first: after a delete, a full Redis would not refuse it.
local header = value and redis.pcall('GETRANGE', entry, 0, headerEnd)
if value and header == string.sub(value, 1, headerEnd + 1) and redis.call('GET', entry) == value then
  replaced = '='
elseif value and (wanted or not onlyIfWanted) then
  local result = redis.pcall('SET', entry, value, 'PX', life)
  if type(result) == 'table' and result.ok then
    replaced = type(header) == 'string' and header or ''
    if index then
      redis.call('SET', index, indexValue, 'PX', math.max(tonumber(life), redis.call('PTTL', index)))
    end
  end
end
if wanted or held == token then
  redis.call('DEL', lock)
end
if wanted then
  redis.pcall('PUBLISH', channel, message)
end
return replaced
