-- Deletes KEYS[1] if it still starts with ARGV[1], and returns 1 if it did. The
-- variant index KEYS[2] goes too, unless it leads to a variant that lives longer.
if redis.pcall('GETRANGE', KEYS[1], 0, #ARGV[1] - 1) ~= ARGV[1] then
  return 0
end
if KEYS[2] and redis.call('PTTL', KEYS[2]) <= redis.call('PTTL', KEYS[1]) + 500 then
  redis.call('DEL', KEYS[2])
end
return redis.call('DEL', KEYS[1])
