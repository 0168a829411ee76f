-- Deletes KEYS[1] if it still starts with ARGV[1], and returns 1 if it did. Its
-- variant index KEYS[2] goes too, unless an entry, which has a charge, has taken that key.
if redis.pcall('GETRANGE', KEYS[1], 0, #ARGV[1] - 1) ~= ARGV[1] then
  return 0
end
if KEYS[2] and redis.pcall('GETRANGE', KEYS[2], 4, 7) == '\0\0\0\0' then
  redis.call('DEL', KEYS[2])
end
return redis.call('DEL', KEYS[1])
