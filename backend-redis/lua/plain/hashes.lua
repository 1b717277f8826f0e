-- The operations on one field of a hash, and how a changed hash is stored.
--
-- A hash is a table of the fields that the batch has written. If it is among `additions`, it adds
-- to the hash in Redis, and otherwise it replaces whatever is there.

local additions = {}

-- How many fields each hash has, where that is known.
local sizes = {}

-- The table of the live hash at `key`.
local function hash_at(key)
  local hash = values[key]
  if not hash or hash == OPAQUE then
    hash = {}
    values[key], additions[hash] = hash, true
  end
  return hash
end

do
  local HASH_INCR, HASH_PUT, HASH_GET = 4, 5, 6
  local try, next = redis.pcall, next

  -- The field's value and the deadline of its hash. Each is false if there is none.
  local function load_field(key, field)
    local deadline = deadline_of(key)
    if not deadline then
      return false, false
    end
    local hash, value = values[key], nil
    if not hash or hash == OPAQUE then
      -- If HGET answers, the key's type needs no command of its own. An error is a table.
      value = try('HGET', KEYS[key], field)
      if value and value.err then
        error(call('TYPE', KEYS[key]).ok == 'hash' and value.err or NOT_A_HASH, 0)
      end
    elseif type(load(key)) == 'table' then
      value = hash[field] or additions[hash] and call('HGET', KEYS[key], field)
    else
      error(NOT_A_HASH, 0)
    end
    if value then
      bytes_left = bytes_left - #value
    end
    return value, deadline
  end

  local function put_field(key, field, value, old, deadline, asked)
    local MAX_FIELDS = 100000
    local new_deadline = gained(deadline, asked)
    local hash = deadline and hash_at(key) or {}
    if not old then
      local size = deadline and (sizes[hash] or call('HLEN', KEYS[key])) or 0
      if size >= MAX_FIELDS then
        error(TOO_MANY_FIELDS, 0)
      end
      journal_entry(sizes, hash)
      sizes[hash] = size + 1
    end
    if undoable then
      journal_entry(hash, field)
    end
    hash[field] = value
    put(key, hash, new_deadline)
  end

  operations[HASH_INCR] = function(key, by, field, expiry)
    local FIELD_COUNTER = 4
    local asked = expiry > 0 and now + expiry or fixed_deadline(expiry)
    local old, deadline = load_field(key, field)
    local sum = old and add_to_counter(old, by) or by
    put_field(key, field, format('%d', sum), old, deadline, asked)
    return pack('<Bi8', FIELD_COUNTER, sum)
  end

  operations[HASH_PUT] = function(key, value, field, expiry)
    local ADDED, REPLACED = '\5', '\6'
    local asked = expiry > 0 and now + expiry or fixed_deadline(expiry)
    local old, deadline = load_field(key, field)
    put_field(key, field, value, old, deadline, asked)
    return old and REPLACED or ADDED
  end

  -- Answers with the value, set aside.
  operations[HASH_GET] = function(key, field)
    return aside((load_field(key, field)))
  end

  -- A command for each field would repeat the key's name in the AOF and to replicas. `unpack` fails
  -- on some 8,000 items, and just below that it crashes Redis 6.2.
  local function write_in_chunks(command, name, arguments)
    for first = 1, #arguments, 1000 do
      call(command, name, unpack(arguments, first, math.min(first + 999, #arguments)))
    end
  end

  local function write_fields(name, hash)
    local only, its_value = next(hash)
    if only and not next(hash, only) then
      return call('HSET', name, only, its_value)
    end
    local arguments = {}
    for field, value in next, hash do
      arguments[#arguments + 1] = field
      arguments[#arguments + 1] = value
    end
    write_in_chunks('HSET', name, arguments)
  end

  function commit_hash(key, hash, deadline)
    local name = KEYS[key]
    if additions[hash] and not deadline then
      return write_fields(name, hash)
    end
    local old_type = not additions[hash] and call('TYPE', name).ok
    if old_type and old_type ~= 'hash' and old_type ~= 'none' then
      -- A full server refuses the SET. It would allow the DEL, and after it anything.
      call('SET', name, '')
      call('DEL', name)
    end
    write_fields(name, hash)
    if old_type == 'hash' then
      -- Not DEL: a key that vanishes from a migrating slot cannot be written again.
      local stale = {}
      for _, field in ipairs(call('HKEYS', name)) do
        stale[#stale + 1] = not hash[field] and field or nil
      end
      write_in_chunks('HDEL', name, stale)
    end
    if deadline == NEVER and old_type == 'hash' then
      call('PERSIST', name)
    elseif deadline and deadline ~= NEVER then
      call('PEXPIREAT', name, format('%d', deadline))
    end
  end
end
