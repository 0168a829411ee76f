-- Returns a name's token for epoch ARGV[1], made with id ARGV[2] if there is
-- none, and makes it last ARGV[3] ms. An id with a leading zero belongs to one
-- entry, which its next five digits name, and loses the zero when another takes
-- it. The second result is 1 if the token has just come to be shared.
local token = redis.pcall('GET', KEYS[1])
local id, stamp = string.match(type(token) == 'string' and token or '', '^1 ' .. ARGV[1] .. ' (%d+)( %d[ %d]*)$')
if not id then
  token = '1 ' .. ARGV[1] .. ' ' .. ARGV[2] .. ' 0'
  redis.call('SET', KEYS[1], token, 'PX', ARGV[3])
  return {token, string.sub(ARGV[2], 1, 1) == '0' and '0' or '1'}
end
local life = redis.call('PTTL', KEYS[1])
if string.sub(id, 1, 1) == '0' and string.sub(id, 1, 6) ~= string.sub(ARGV[2], 1, 6) then
  token = '1 ' .. ARGV[1] .. ' ' .. string.sub(id, 2) .. stamp
  redis.call('SET', KEYS[1], token, 'PX', math.max(life, tonumber(ARGV[3])))
  return {token, '1'}
end
if life < tonumber(ARGV[3]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
return {token, '0'}
