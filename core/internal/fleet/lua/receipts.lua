-- A client may send a script twice, or late. So one that must count only once
-- leaves a receipt for its caller: some words in a field of its hash.
local function receipt(hash, caller)
  local words = {}
  for word in string.gmatch(redis.call('HGET', hash, '@' .. caller) or '', ' (%S+)') do
    words[#words + 1] = word
  end
  return words
end

-- A caller's first receipt clears away those that are over an hour old.
local function sign(hash, caller, second, words)
  if redis.call('HSET', hash, '@' .. caller, second .. ' ' .. table.concat(words, ' ')) == 1 then
    local fields = redis.call('HGETALL', hash)
    for i = 1, #fields, 2 do
      if string.sub(fields[i], 1, 1) == '@' and tonumber(string.match(fields[i + 1], '^%d+') or 0) < second - 3600 then
        redis.call('HDEL', hash, fields[i])
      end
    end
  end
end

-- A script that starts with a delete may write to a full Redis. This one deletes
-- nothing, and needs no key that is absent, which would fail while the slot migrates.
redis.pcall('HDEL', KEYS[1], '')
