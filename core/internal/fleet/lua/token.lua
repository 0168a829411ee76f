-- Returns a name's token for epoch ARGV[1], made from ARGV[2] if there is
-- none, and makes it last ARGV[3] ms.
local token = redis.pcall('GET', KEYS[1])
if type(token) ~= 'string' or not string.match(token, '^1 ' .. ARGV[1] .. ' %d+ %d[ %d]*$') then
  token = '1 ' .. ARGV[1] .. ' ' .. ARGV[2] .. ' 0'
  redis.call('SET', KEYS[1], token, 'PX', ARGV[3])
elseif redis.call('PTTL', KEYS[1]) < tonumber(ARGV[3]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
return token
