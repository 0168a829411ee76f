-- Makes lock KEYS[1] last ARGV[2] ms more, if token ARGV[1] holds it.
local held = redis.pcall('GET', KEYS[1])
if held == ARGV[1] or held == ARGV[1] .. '+' then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
return 0
