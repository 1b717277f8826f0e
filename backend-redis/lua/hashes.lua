-- The operations on one field of a hash, and how a changed hash is stored.

do
  local HASH_INCR, HASH_PUT, HASH_GET = 4, 5, 6
  local FIELD_COUNTER, ADDED, REPLACED, NO_FIELD, FIELD = 4, '\5', '\6', '\131', 132
  local MAX_FIELDS = 100000

  -- The field's value, or false, and the live hash, or false.
  local function load_field(key, field)
    if values[key] == UNREAD then
      -- If HGET answers, the key's type needs no command of its own.
      local value = try('HGET', KEYS[key], field)
      if type(value) ~= 'table' then
        local hash = {}
        values[key], old_values[key] = hash, hash
        return value, hash
      end
    end
    local hash = load(key)
    if not hash then
      return false, false
    elseif type(hash) ~= 'table' then
      error(NOT_A_HASH, 0)
    end
    return hash[field] or hash == old_values[key] and call('HGET', KEYS[key], field), hash
  end

  local function put_field(key, hash, field, value, is_new, asked)
    if is_new then
      local size = hash and (sizes[hash] or call('HLEN', KEYS[key])) or 0
      if size >= MAX_FIELDS then
        error(TOO_MANY_FIELDS, 0)
      end
      hash = hash or {}
      assign(sizes, hash, size + 1)
    end
    if undoable then
      assign(hash, field, value)
    else
      hash[field] = value
    end
    put(key, hash, kept_deadline(key, asked))
  end

  operations[HASH_INCR] = function(key, at)
    local field, by, expiry, after = scan('<I4c0dd', input, at)
    local asked = deadline_of(expiry)
    local old, hash = load_field(key, field)
    local sum = add_to_counter(old, by)
    put_field(key, hash, field, format('%d', sum), not old, asked)
    return pack('<Bi8', FIELD_COUNTER, sum), after
  end

  operations[HASH_PUT] = function(key, at)
    local field, value, expiry, after = scan('<I4c0I4c0d', input, at)
    local asked = deadline_of(expiry)
    local old, hash = load_field(key, field)
    put_field(key, hash, field, value, not old, asked)
    return old and REPLACED or ADDED, after
  end

  operations[HASH_GET] = function(key, at)
    local field, after = scan('<I4c0', input, at)
    local value = load_field(key, field)
    return value and pack('<BI4c0', FIELD, #value, value) or NO_FIELD, after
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

  function commit_hash(key, hash, deadline, keeps_deadline)
    local name, is_new = KEYS[key], hash ~= old_values[key]
    local replaces = is_new and stored_deadlines[key] ~= NO_KEY
    local old_fields = replaces and call('TYPE', name).ok == 'hash' and call('HKEYS', name)
    if replaces and not old_fields then
      -- A full server refuses the SET. It would allow the DEL, and after it anything.
      call('SET', name, '')
      call('DEL', name)
    end
    write_fields(name, hash)
    if old_fields then
      -- Not DEL: a key that vanishes from a migrating slot cannot be written again.
      local stale = {}
      for _, field in ipairs(old_fields) do
        stale[#stale + 1] = not hash[field] and field or nil
      end
      write_in_chunks('HDEL', name, stale)
    end
    if deadline == NEVER then
      if replaces then
        call('PERSIST', name)
      end
    elseif is_new or not keeps_deadline then
      call('PEXPIREAT', name, format('%d', deadline))
    end
  end
end
