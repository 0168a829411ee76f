-- Signs an instance in, adds its counts to the fleet's, agrees on the share, and passes on word of a ramp.
-- Its receipt has its name, the number of its last change of the share, and its counts.
local state, members = KEYS[1], KEYS[2]
local id, life = ARGV[1], ARGV[2]
local share, version, change, replaces = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
local name, knownRoster, ramp = ARGV[7], ARGV[8], ARGV[9]

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if type(redis.pcall('HLEN', state)) ~= 'number' or type(redis.pcall('ZCARD', members)) ~= 'number' then
  redis.call('DEL', state, members)
end

local before = receipt(state, id)
if redis.call('ZADD', members, now, id) == 1 or not before[1] then
  redis.call('HSET', state, 'joined', string.format('%.0f', now) .. id)
end
redis.call('ZREMRANGEBYSCORE', members, 0, now - 3000)
redis.call('PEXPIRE', members, 3000)

-- An instance that knows a later version restores it: Redis has lost the setting.
local stored = tonumber(redis.call('HGET', state, 'version') or '0')
local lastChange = tonumber(before[2] or '0')
local changed = change > lastChange
if changed and replaces ~= '-1' then -- only in place of that share
  changed = (redis.call('HGET', state, 'share') or replaces) == replaces
end
if changed then
  version = math.max(now, version + 1, stored + 1)
end
if version > stored then
  redis.call('HSET', state, 'share', share, 'version', string.format('%.0f', version))
end

local setting, count = redis.call('HMGET', state, 'share', 'version', 'joined', 'ramp'), redis.call('ZCARD', members)

-- The field has when its instance last wrote it, that instance's id, and the ramp.
local written, runner, othersRamp = string.match(setting[4] or '', '^(%d+) (%S+) (.*)$')
local live = written and runner ~= id and math.abs(now - tonumber(written)) < 3000
if ramp ~= '' then
  redis.call('HSET', state, 'ramp', string.format('%.0f', now) .. ' ' .. id .. ' ' .. ramp)
elseif setting[4] and not live then
  redis.call('HDEL', state, 'ramp')
end

local roster = count .. ' ' .. (setting[3] or '')
local reply = {count, tonumber(setting[1] or share), tonumber(setting[2] or '0'), roster, '', live and othersRamp or ''}
local after = {name, math.max(change, lastChange)}
for i = 10, #ARGV, 3 do -- a counter's name, the instance's total, and how much of that was acknowledged
  local counted = math.max(tonumber(before[#after + 1] or '0'), tonumber(ARGV[i + 2]))
  local total = math.max(tonumber(ARGV[i + 1]), counted)
  reply[#reply + 1] = redis.call('HINCRBY', state, ARGV[i], string.format('%.0f', total - counted))
  after[#after + 1] = string.format('%.0f', total)
end
sign(state, id, time[1], after)
redis.call('PEXPIRE', state, life)

if roster ~= knownRoster then
  local lines = redis.call('ZRANGEBYSCORE', members, '-inf', '+inf', 'LIMIT', 0, 1024)
  for i, other in ipairs(lines) do
    lines[i] = other .. ' ' .. (receipt(state, other)[1] or '')
  end
  reply[5] = table.concat(lines, '\n')
end
return reply
