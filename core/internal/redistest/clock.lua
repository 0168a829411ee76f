-- This goes before each script, and hides the server's clock from it. The last
-- argument is the bubble's time in microseconds, the one before it is the same
-- instant as a scriptClock's tick, and the one before that is the stretch. It
-- calls only what the script does, so that an ACL refuses the same commands.
local redis = (function(real, now, tick, stretch)
  local units = {PX = 1, EX = 1000, PEXPIRE = 1, EXPIRE = 1000, PTTL = 1, TTL = 1000}
  local function life(n, unit)
    return string.format('%.0f', (tick + n * unit) * stretch)
  end
  local function through(call)
    return function(name, ...)
      name = string.upper(name)
      if name == 'TIME' then
        local reply = call('TIME')
        return reply.err and reply or {string.format('%.0f', math.floor(now / 1e6)), string.format('%.0f', now % 1e6)}
      elseif name == 'PTTL' or name == 'TTL' then
        local left = call('PTTL', ...)
        return (type(left) ~= 'number' or left < 0) and left or math.ceil((math.ceil(left / stretch) - tick) / units[name])
      elseif name == 'PEXPIRE' or name == 'EXPIRE' then
        local key, n = ...
        return call('PEXPIRE', key, life(n, units[name]), select(3, ...))
      elseif name == 'SET' then
        local args = {...}
        for i = 3, #args - 1 do
          local unit = units[string.upper(args[i])]
          if unit then
            args[i], args[i + 1] = 'PX', life(args[i + 1], unit)
          end
        end
        return call(name, unpack(args))
      end
      return call(name, ...)
    end
  end
  return setmetatable({call = through(real.call), pcall = through(real.pcall)}, {__index = real})
end)(redis, tonumber(table.remove(ARGV)), tonumber(table.remove(ARGV)), tonumber(table.remove(ARGV)));
